//! Examples of which step is lent the spare CPUs.

use std::time::Duration;

use super::support::{START, id};
use crate::model::{Loan, Moment, PacedLoan};
use crate::policy::LoanChange::{self, GiveBack, Keep, Take};
use crate::policy::{Borrowing, Standing, rebalance};

/// Returns a step's loan. The lower its `age_rank`, the older the step.
fn loan(age_rank: u64, lent: u32, wants_more: bool) -> Loan {
    let since = Moment::from_nanos(age_rank);
    Loan {
        ticket: id(0),
        label: String::new(),
        lent,
        since,
        heartbeat: START.moment,
        wants_more,
        paced: None,
    }
}

/// Rebalances a step of age rank 5 that has been lent 3 of 8 CPUs, after `adjust` has changed its state.
fn change(others: &[Loan], adjust: impl FnOnce(&mut Borrowing)) -> LoanChange {
    let now = START.moment;
    let own = loan(5, 3, true);
    let standing = &Standing::default();
    let mut borrowing =
        Borrowing { now, cpus: 8, own: &own, others, standing, unused: 0, unused_before: 0, asks_from: now };
    adjust(&mut borrowing);
    rebalance(borrowing)
}

#[test]
fn what_is_free_goes_to_the_oldest_that_wants_more() {
    assert_eq!(change(&[loan(9, 1, true)], |_| {}), Take(2));
    assert_eq!(change(&[loan(5, 1, true)], |_| {}), Take(2));
    assert_eq!(change(&[loan(1, 1, false)], |_| {}), Take(2));
    assert_eq!(change(&[loan(1, 1, true)], |_| {}), Take(0));
}

#[test]
fn a_step_asks_for_nothing_while_it_has_unused_tokens_or_has_just_given_some_back() {
    assert_eq!(change(&[], |own| own.unused = 1), Keep);
    assert_eq!(change(&[], |own| own.asks_from = own.now + Duration::from_millis(1)), Keep);
}

#[test]
fn tokens_that_lay_unused_twice_go_back_if_another_has_no_other_way_to_get_them() {
    let unused = |own: &mut Borrowing| (own.unused, own.unused_before) = (3, 2);
    assert_eq!(change(&[loan(9, 3, true)], unused), GiveBack(2));
    assert_eq!(change(&[loan(9, 3, false)], unused), Keep);
    assert_eq!(change(&[loan(9, 2, true)], unused), Keep);
}

#[test]
fn what_is_lent_beyond_the_cpus_goes_back_as_far_as_it_is_unused() {
    assert_eq!(change(&[loan(9, 5, false)], |own| own.unused = 3), GiveBack(2));
    assert_eq!(change(&[loan(9, 5, false)], |own| own.unused = 1), GiveBack(1));
}

#[test]
fn a_suspended_step_uses_and_wants_nothing() {
    let after = |milliseconds| {
        change(&[loan(1, 3, true)], |own| own.now = own.now + Duration::from_millis(milliseconds))
    };
    assert_eq!((after(1999), after(2000)), (Take(0), Take(4)));
}

#[test]
fn a_paced_step_leaves_cpus_only_to_those_ahead_of_it_and_keeps_its_share() {
    let paced = |in_use| Loan { paced: Some(PacedLoan { in_use }), ..loan(1, 3, true) };
    let change = |behind: &[usize], share, other: Loan| {
        let now = START.moment;
        let standing = &Standing { behind: behind.iter().copied().map(id).collect(), share };
        let (own, others) = (&paced(2), &[other]);
        rebalance(Borrowing {
            now,
            cpus: 8,
            own,
            others,
            standing,
            unused: 3,
            unused_before: 3,
            asks_from: now,
        })
    };
    assert_eq!(change(&[0], 0, paced(8)), Take(4));
    assert_eq!(change(&[], 0, paced(0)), Take(4));
    assert_eq!(change(&[], 0, paced(8)), GiveBack(3));
    assert_eq!(change(&[], 2, paced(8)), GiveBack(2));
    assert_eq!(change(&[], 0, loan(9, 2, true)), Take(1));
}
