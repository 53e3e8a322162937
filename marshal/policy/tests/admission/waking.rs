//! Examples of whom a waiter watches, and whom each change to the queue wakes.

use crate::model::Resource;
use crate::policy::tests::support::*;
use crate::policy::{self, Answer, WaiterState};

#[test]
fn the_first_waiter_watches_all_in_its_way_and_each_other_the_live_waiter_before_it() {
    let r = |units| [counted("r", units, 3)];
    let mut machine = Machine::new();
    machine
        .hold(0, &r(1))
        .hold(1, &[db()])
        .hold(2, &[counted("s", 1, 9)])
        .wait(3, &r(1))
        .wait(4, &[single("t")]);
    machine.wait(5, &[counted("r", 1, 3), counted("s", 9, 9)]).wait(6, &[db()]);
    for waiter in 7..11 {
        machine.wait(waiter, &r(1));
    }
    *machine.state_of(9) = WaiterState::Gone;
    let watched =
        |waiter| (numbers(&machine.instructions(waiter).watch), machine.instructions(waiter).wait.position);
    assert_eq!([7, 8, 10].map(watched), [(vec![0, 3, 5], 2), (vec![7], 3), (vec![8], 4)]);

    let mut machine = Machine::new();
    assert_eq!(numbers(&machine.wait(1, &[db()]).wait(2, &[db()]).instructions(2).watch), [1]);
}

#[test]
fn leaving_wakes_those_that_can_go() {
    let mut machine = Machine::new();
    machine.hold(0, &[counted("r", 2, 2)]);
    for waiter in 1..5 {
        machine.wait(waiter, &[counted("r", 1, 2)]);
    }
    machine.pass(MINUTE, &[1]);
    assert_eq!(machine.leave_and_wake(0, false), [2, 3]);
}

#[test]
fn a_grant_or_a_new_obstacle_wakes_the_next_waiter_for_each_resource() {
    let mut machine = Machine::new();
    machine
        .hold(0, &[single("other")])
        .wait(1, &[db()])
        .wait(2, &[single("other")])
        .wait(3, &[db()])
        .wait(4, &[db()]);
    assert_eq!(numbers(&machine.admit(1).wake), [3]);

    machine.wait(5, &[db(), single("other")]);
    let woken = |before: &str| match machine.answer_with(3, None, Some(&Resource::machine_wide(before))) {
        Answer::Wait(instructions) => numbers(&instructions.wake),
        other => panic!("{other:?}"),
    };
    assert_eq!((woken("db"), woken("elsewhere")), (vec![], vec![4]));
}

#[test]
fn a_debit_or_an_overrun_wakes_those_whose_amount_no_longer_fits() {
    let mut machine = Machine::new();
    machine.hold(0, &[db()]).wait(1, &[budget(4, 10)]);
    machine.wait(2, &[budget(1, 99), db()]).wait(3, &[budget(6, 11), db()]).wait(4, &[budget(7, 10), db()]);
    machine.wait(5, &[budget(7, 10)]).wait(6, &[db()]);
    assert_eq!(numbers(&machine.admit(1).wake), [4, 5]);
    assert!(machine.leave_and_wake(5, false).is_empty());
    machine.0.ledger.as_mut().unwrap().report(&[id(1)], "api", 6.into());
    assert_eq!(machine.leave_and_wake(1, true), [3, 4]);
}

#[test]
fn a_change_to_a_gate_or_a_budget_wakes_those_that_may_need_the_resource() {
    let line = [ticket(1, &[db()]), ticket(2, &[single("r")]), ticket(3, &[single("r"), db()])];
    assert_eq!(numbers(&policy::waiters_for(&db().resource, line.iter().map(|ticket| ticket.name))), [1, 3]);
}
