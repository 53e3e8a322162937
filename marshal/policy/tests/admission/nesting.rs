//! Examples of nested runs: what they borrow, and which of their waits are deadlocks.

use crate::model::{Need, WaitReason};
use crate::policy::tests::support::*;
use crate::policy::{self, Answer};

#[test]
fn a_nested_run_borrows_and_its_lanes_outlast_its_lender() {
    let mut machine = Machine::new();
    machine.hold(0, &[counted("r", 1, 4)]).hold(1, &[counted("r", 2, 4)]).wait(2, &[counted("r", 4, 4)]);
    machine.close("r", None);
    for child in 3..6 {
        machine.arrive(nested(child, &[counted("r", 1, 4)], &[1]));
    }
    assert_eq!(machine.order(), [3, 4, 5, 2]);
    assert_eq!([3, 4].map(|child| machine.admit_to_lanes(child)), [[1], [2]]);
    assert_eq!(machine.reason(5), "no-capacity r 3 4");

    for gate in machine.0.gates.values_mut() {
        *gate = None;
    }
    assert_eq!(machine.reason(2), "no-capacity r 0 1 3 4");
    for leaver in [1, 2, 5] {
        machine.leave(leaver);
    }
    assert_eq!(machine.wait(6, &[counted("r", 1, 4)]).admit_to_lanes(6), [3]);
}

#[test]
fn a_borrower_that_waits_reserves_nothing() {
    let mut machine = Machine::new();
    machine.hold(0, &[counted("r", 1, 2)]).arrive(nested(1, &[counted("r", 1, 2)], &[0])).admit(1);
    assert!(
        machine.arrive(nested(2, &[counted("r", 1, 2)], &[0])).wait(3, &[counted("r", 1, 2)]).is_ready(3)
    );
    assert!(!machine.is_ready(2));
}

#[test]
fn a_nested_run_takes_what_its_ancestor_cannot_lend_from_the_rest() {
    let mut machine = Machine::new();
    machine.hold(0, &[counted("r", 1, 3)]).hold(1, &[counted("r", 1, 3), Need::new("db")]);
    let lanes = &machine.arrive(nested(2, &[counted("r", 2, 3)], &[1])).admit(2).grant.lanes[0];
    assert_eq!((lanes.first(), lanes.count()), (Some(1), 2));

    // With no limit, nested runs do not wait for each other. Sole use cannot be borrowed from a sharer.
    for child in 3..5 {
        machine.arrive(nested(child, &[Need::new("db")], &[1])).admit(child);
    }
    for child in [3, 4] {
        machine.leave(child);
    }
    machine.hold(5, &[Need::new("db")]).arrive(nested(6, &[db()], &[1]));
    assert_eq!(machine.reason(6), "resource-held db 5");
}

#[test]
fn borrowers_of_an_exclusive_resource_go_one_at_a_time() {
    let sole = || counted("r", 1, 4).exclusive();
    let mut machine = Machine::new();
    machine.hold(0, &[sole().units(4)]).arrive(nested(1, &[sole()], &[0])).admit(1);
    assert_eq!(machine.arrive(nested(2, &[sole()], &[0])).reason(2), "resource-held r 1");
    machine.leave(2);
    assert!(machine.arrive(nested(3, &[counted("r", 1, 4)], &[0])).is_ready(3));
}

#[test]
fn only_a_run_inside_one_that_holds_something_goes_first() {
    let mut machine = Machine::new();
    machine.hold(0, &[]).hold(1, &[db()]).wait(2, &[single("r")]);
    machine.arrive(nested(3, &[single("r")], &[0])).arrive(nested(4, &[single("r")], &[99]));
    assert_eq!(machine.arrive(nested(5, &[single("r")], &[0, 1])).order(), [5, 2, 3, 4]);
}

#[test]
fn a_wait_is_a_cycle_only_if_no_holder_in_its_way_can_end() {
    let mut machine = Machine::new();
    for (holder, name) in ["a", "b", "c"].into_iter().enumerate() {
        machine.hold(holder, &[single(name)]);
    }
    machine.hold(3, &[]).arrive(nested(4, &[single("b")], &[3, 0])).arrive(nested(5, &[single("c")], &[1]));
    assert_eq!(machine.reason(4), "no-capacity b 1");
    machine.arrive(nested(6, &[single("a")], &[2]));
    assert_eq!([4, 6].map(|waiter| machine.reason(waiter)), ["cycle b 1 0", "cycle a 0 2"]);
    // The cycle is the reason even where a gate also outlasts the deadline.
    let answer = machine.close("b", Some(HOUR)).answer_with(4, Some(START.moment + MINUTE), None);
    assert!(matches!(answer, Answer::Refuse(WaitReason::Cycle { .. })));
    machine.pass(HOUR, &[]);
    assert_eq!(machine.wait(7, &[single("b")]).reason(7), "no-capacity b 1");
}

#[test]
fn a_job_is_a_cycle_if_its_caller_holds_any_of_a_limited_resource_that_it_needs() {
    let mut machine = Machine::new();
    machine.hold(0, &[Need::new("free"), counted("r", 1, 9)]).hold(1, &[db()]);
    let cycle = |need: Need| {
        policy::deadlock_through_job(&[&single("other"), &need], &machine.0.holders, START)
            .map(|found| summary(&found))
    };
    assert_eq!(cycle(Need::new("r")).as_deref(), Some("cycle r 0 0"));
    assert_eq!(cycle(counted("free", 1, 9)).as_deref(), Some("cycle free 0 0"));
    assert_eq!(cycle(db()).as_deref(), Some("cycle db 1 1"));
    assert_eq!(cycle(Need::new("free")), None);
}
