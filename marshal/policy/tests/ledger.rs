//! Examples of how the ledger charges, settles and forgets.

use std::time::Duration;

use jiff::Timestamp;

use super::support::{id, ticket};
use crate::model::{Need, TicketStage, Window};
use crate::pick::Amount;
use crate::policy::{Ledger, RunEnd, TicketProbe};

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

fn window(seconds: u64) -> Window {
    Window::new(10, Duration::from_secs(seconds))
}

/// Returns a ledger in which ticket 1 was debited 4 at second 1000, in a window of a minute, and that need.
fn debited() -> (Ledger, Need) {
    let need = Need::new("api").amount(4).window(window(60));
    let mut ledger = Ledger::default();
    ledger.debit(&ticket(1, std::slice::from_ref(&need)), at(1000));
    (ledger, need)
}

fn charge(ledger: &mut Ledger, need: &Need, amount: u32, second: i64) {
    ledger.charge(&need.resource, &need.limits, amount.into(), at(second));
}

fn spent(ledger: &Ledger, need: &Need, second: i64) -> Vec<f64> {
    ledger.usages(&need.resource, &need.limits, at(second)).iter().map(|used| used.spent.to_f64()).collect()
}

#[test]
fn a_window_opens_at_its_first_debit_and_closes_at_its_end() {
    let (ledger, need) = debited();
    let resets = |second| ledger.usages(&need.resource, &need.limits, at(second))[0].resets;
    assert_eq!((spent(&ledger, &need, 1059), resets(1059)), (vec![4.0], Some(at(1060))));
    assert_eq!((spent(&ledger, &need, 1060), resets(1060)), (vec![0.0], None));
}

#[test]
fn each_resource_and_period_is_charged_once_and_separately() {
    let (mut ledger, api) = debited();
    let more_windows = api.clone().window(window(600)).window(Window::new(99, Duration::from_secs(60)));
    let other = Need::new("other").window(window(60));
    charge(&mut ledger, &more_windows, 1, 1001);
    charge(&mut ledger, &other, 2, 1002);
    assert_eq!(
        (spent(&ledger, &more_windows, 1002), spent(&ledger, &other, 1002)),
        (vec![5.0, 1.0, 5.0], vec![2.0])
    );
}

#[test]
fn reports_add_up_for_the_nearest_run_that_has_the_budget() {
    let (mut ledger, need) = debited();
    ledger.debit(&ticket(2, &[Need::new("other").window(window(60))]), at(1000));
    ledger.debit(&ticket(3, std::slice::from_ref(&need)), at(1000));
    let mut report = |name| ledger.report(&[id(2), id(3), id(1)], name, 1.into());
    assert_eq!([report("api"), report("api"), report("none")], [Some(1.into()), Some(2.into()), None]);

    let costs = [1, 3].map(|run| ledger.settle(id(run), RunEnd::Ran, at(1001))[0].actual);
    assert_eq!(costs, [4, 2].map(Amount::from));
    assert_eq!((spent(&ledger, &need, 1001), ledger.unsettled()), (vec![6.0], vec![id(2)]));
}

#[test]
fn a_run_that_never_started_is_refunded_without_a_warning() {
    let (mut ledger, need) = debited();
    assert!(!ledger.settle(id(1), RunEnd::NeverStarted, at(1001))[0].beyond_tolerance);
    assert_eq!(spent(&ledger, &need, 1001), [0.0]);
}

#[test]
fn a_refund_never_reaches_a_later_window_or_another_resource() {
    let (mut ledger, need) = debited();
    let other = Need::new("other").window(window(60));
    charge(&mut ledger, &other, 5, 1000);
    charge(&mut ledger, &need, 5, 1070);
    ledger.report(&[id(1)], "api", 1.into());
    ledger.settle(id(1), RunEnd::Ran, at(1075));
    assert_eq!((spent(&ledger, &need, 1075), spent(&ledger, &other, 1000)), (vec![5.0], vec![5.0]));
}

#[test]
fn an_overrun_reaches_the_current_window() {
    let (mut ledger, need) = debited();
    ledger.report(&[id(1)], "api", 7.into());
    assert!(ledger.settle(id(1), RunEnd::Ran, at(1075))[0].beyond_tolerance);
    assert_eq!(spent(&ledger, &need, 1075), [3.0]);
}

#[test]
fn a_run_that_cost_its_estimate_opens_no_window() {
    let (mut ledger, need) = debited();
    assert!(!ledger.settle(id(1), RunEnd::Ran, at(1075))[0].beyond_tolerance);
    assert_eq!(ledger.usages(&need.resource, &need.limits, at(1075))[0].resets, None);
}

#[test]
fn a_dead_run_is_refunded_only_if_its_ticket_still_waits() {
    let file = |run, stage, is_live| TicketProbe { id: id(run), stage, is_live };
    for (files, is_settled, cost) in [
        (vec![file(1, TicketStage::Held, true)], false, 4.0),
        (vec![file(1, TicketStage::Waiting, true)], false, 4.0),
        (vec![file(1, TicketStage::Waiting, false), file(2, TicketStage::Held, true)], true, 0.0),
        (vec![file(1, TicketStage::Held, false), file(2, TicketStage::Waiting, false)], true, 4.0),
        (vec![], true, 4.0),
    ] {
        let (mut ledger, need) = debited();
        assert_eq!(ledger.settle_dead(&files, at(1001)), is_settled, "{files:?}");
        assert_eq!((spent(&ledger, &need, 1001), ledger.unsettled().is_empty()), (vec![cost], is_settled));
    }
}

#[test]
fn a_clock_set_back_creates_no_allowance() {
    let (mut ledger, need) = debited();
    charge(&mut ledger, &need, 1, 10);
    assert_eq!(spent(&ledger, &need, 10), [5.0]);
}

#[test]
fn a_window_from_the_future_moves_to_the_present_with_its_debits_and_back() {
    let (mut ledger, need) = debited();
    let resets = |ledger: &Ledger, second| ledger.usages(&need.resource, &need.limits, at(second))[0].resets;
    assert!(!ledger.adjust_to_clock(at(1000)));
    assert!(ledger.adjust_to_clock(at(10)));
    assert_eq!((spent(&ledger, &need, 10), resets(&ledger, 10)), (vec![4.0], Some(at(70))));

    let mut refunded = ledger.clone();
    refunded.settle(id(1), RunEnd::NeverStarted, at(11));
    assert_eq!(spent(&refunded, &need, 11), [0.0]);

    assert!(ledger.adjust_to_clock(at(1001)));
    assert_eq!((spent(&ledger, &need, 1001), resets(&ledger, 1001)), (vec![4.0], Some(at(1060))));
}

#[test]
fn what_was_spent_in_another_zone_counts_toward_a_local_window_alone() {
    let daily =
        |from, is_local| Need::new("api").window(Window { is_local, ..window(86_400).anchored(at(from)) });
    let mut ledger = Ledger::default();
    charge(&mut ledger, &daily(9 * 3600, false), 3, 100_000);
    charge(&mut ledger, &daily(0, true), 1, 100_000);
    assert_eq!(spent(&ledger, &daily(0, true), 100_000), [4.0]);
    assert_eq!(spent(&ledger, &daily(0, false), 100_000), [1.0]);
    assert_eq!(spent(&ledger, &daily(1, true), 100_000), [0.0]);
}

#[test]
fn a_window_is_forgotten_30_days_after_its_end() {
    let (mut ledger, need) = debited();
    for (second, remembered) in [(1059, 4.0), (1060, 0.0)] {
        ledger.forget_old_windows(at(second + 30 * 86_400));
        assert_eq!(spent(&ledger, &need, 1000), [remembered]);
    }
}

#[test]
fn an_anchored_window_keeps_to_its_grid_on_both_sides_of_the_anchor() {
    let need = Need::new("api").window(window(60).anchored(at(605)));
    let resets = |second| Ledger::default().usages(&need.resource, &need.limits, at(second))[0].resets;
    assert_eq!((resets(1000), resets(100)), (Some(at(1025)), Some(at(125))));
}
