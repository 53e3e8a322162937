//! Examples of the team's queue, whose waiters may also be blocked on their own machines.

use crate::model::WaitReason;
use crate::policy::tests::support::*;

#[test]
fn a_waiter_that_is_blocked_locally_has_a_reservation_unless_a_gate_or_a_budget_blocks_it() {
    let exhausted = WaitReason::BudgetExhausted { resource: "here".into(), resets: START.wall + HOUR };
    for (obstacle, is_reserved) in [
        (WaitReason::full("here", Vec::new()), true),
        (WaitReason::Closed { resource: "here".into(), until: None, reason: None }, false),
        (exhausted, false),
    ] {
        let mut machine = Machine::new();
        machine.hold(0, &[db()]);
        machine.wait(1, &[db(), budget(6, 10)]).wait(2, &[db()]).wait(3, &[budget(5, 10)]);
        machine.0.blocked_locally.insert(id(1), obstacle);
        assert_eq!(machine.leave_and_wake(0, false), if is_reserved { vec![] } else { vec![2, 3] });
        if is_reserved {
            assert_eq!([2, 3].map(|waiter| machine.reason(waiter)), ["behind db 1", "behind api 1"]);
        }
    }
}

#[test]
fn reservations_do_not_bind_a_run_inside_one_that_holds_something_elsewhere() {
    let mut machine = Machine::new();
    let mut inner = ticket(2, &[db()]);
    inner.shape.ancestors.push(id(7));
    machine.wait(1, &[db()]).arrive(inner);
    machine.0.blocked_locally.insert(id(1), WaitReason::full("here", Vec::new()));
    assert_eq!(machine.reason(2), "behind db 1");
    machine.0.holders_elsewhere.insert(id(7));
    assert!(machine.is_ready(2));
}
