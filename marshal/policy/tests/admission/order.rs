//! Examples of the order of the waiters and of their checks, and of what is reserved for whom.

use std::time::Duration;

use crate::model::{Need, Window};
use crate::policy::UnitLimit;
use crate::policy::tests::support::*;

#[test]
fn checks_run_gates_budgets_exclusive_and_then_by_rising_capacity() {
    let needs = [counted("wide", 3, 3), counted("narrow", 2, 2), db(), budget(6, 10), single("gated")];
    let mut machine = Machine::new();
    for (holder, need) in needs.iter().enumerate() {
        machine.hold(holder, std::slice::from_ref(need));
    }
    machine.close("gated", Some(MINUTE)).leave(4);
    machine.wait(9, &needs);
    assert_eq!(machine.reason(9), "not-ready gated");
    assert_eq!(machine.pass(MINUTE, &[]).reason(9), "budget-exhausted api");
    assert_eq!(machine.pass(HOUR, &[]).reason(9), "resource-held db 2");
    for (holder, reason) in [(2, "no-capacity narrow 1"), (1, "no-capacity wide 0")] {
        machine.leave(holder);
        assert_eq!(machine.reason(9), reason);
    }
}

#[test]
fn what_is_needed_up_to_the_first_shortfall_is_reserved_and_the_rest_is_not() {
    let mut machine = Machine::new();
    machine.hold(0, &[counted("two", 1, 2)]);
    machine.wait(1, &[counted("five", 5, 5), counted("two", 2, 2), db(), budget(6, 10)]);
    machine.wait(2, &[db()]).wait(3, &[budget(5, 10)]).wait(4, &[counted("two", 1, 2)]);
    assert_eq!(
        [2, 3, 4].map(|waiter| machine.reason(waiter)),
        ["behind db 1", "behind api 1", "behind two 1"]
    );
    assert!(machine.wait(5, &[counted("five", 5, 5)]).is_ready(5));
}

#[test]
fn a_waiter_reserves_no_units_while_its_budget_is_short_and_nothing_while_its_gate_is_closed() {
    let slot = |amount| single("api").amount(amount).window(Window::new(10, HOUR));
    let mut machine = Machine::new();
    machine.hold(0, &[budget(6, 10)]).leave(0);
    assert!(machine.wait(1, &[slot(5)]).wait(2, &[single("api")]).is_ready(2));

    let mut machine = Machine::new();
    machine.close("gated", None).wait(1, &[single("gated"), db(), budget(6, 10)]);
    assert!(machine.wait(2, &[db(), budget(6, 10)]).is_ready(2));
}

#[test]
fn what_ready_waiters_will_take_is_reserved() {
    let mut machine = Machine::new();
    for waiter in 0..4 {
        machine.wait(waiter, &[counted("r", 1, 2)]);
    }
    assert_eq!([2, 3].map(|waiter| machine.reason(waiter)), ["behind r 0", "behind r 2"]);
    assert_eq!((machine.admit_to_lanes(1), machine.admit_to_lanes(0)), (vec![1], vec![0]));
    machine.wait(4, &[budget(6, 10)]).wait(5, &[budget(4, 10)]).wait(6, &[budget(1, 10)]);
    assert!(machine.is_ready(5));
    assert_eq!(machine.reason(6), "behind api 4");
}

#[test]
fn each_waiter_of_one_shape_reserves_for_the_checks_that_it_passes() {
    let mut machine = Machine::new();
    let needs = [counted("two", 1, 2), counted("five", 5, 5)];
    machine.hold(0, &[counted("five", 1, 5)]).wait(1, &needs).wait(2, &needs).wait(3, &needs[..1]);
    assert_eq!(machine.reason(3), "behind two 1");
}

#[test]
fn the_strictest_limit_of_the_holders_and_the_waiters_ahead_governs() {
    let mut machine = Machine::new();
    machine.hold(0, &[counted("r", 1, 5)]).wait(1, &[counted("r", 1, 2)]).admit(1);
    assert_eq!(machine.wait(2, &[counted("r", 1, 5)]).reason(2), "no-capacity r 0 1");

    let mut machine = Machine::new();
    machine.hold(0, &[Need::new("db")]).wait(1, &[db()]).wait(2, &[Need::new("db")]);
    assert_eq!([1, 2].map(|waiter| machine.reason(waiter)), ["resource-held db 0", "behind db 1"]);

    let shown = |needs: &[Need]| UnitLimit::displayed_capacity(&needs.iter().collect::<Vec<_>>());
    assert_eq!(shown(&[counted("r", 1, 5), counted("r", 2, 3).exclusive(), Need::new("r")]), Some(3));
    assert_eq!((shown(&[counted("db", 1, 5), db()]), shown(&[Need::new("r")])), (Some(1), None));
}

/// Processes of different releases share a queue and must agree on its order, so this cannot change.
#[test]
fn rank_grows_by_whole_minutes_and_ties_go_to_the_oldest() {
    let mut urgent = ticket(1, &[]);
    urgent.name.priority = 1;
    let mut machine = Machine::new();
    machine.wait(3, &[]).wait(2, &[]).pass(MINUTE / 2, &[]).arrive(urgent);
    let orders = [29, 1, 29, 1].map(|seconds| machine.pass(Duration::from_secs(seconds), &[]).order());
    assert_eq!(orders, [[1, 2, 3], [2, 3, 1], [2, 3, 1], [1, 2, 3]]);
}
