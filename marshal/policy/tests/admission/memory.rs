//! Examples of admission by the memory that the holders are measured to use.

use std::time::Duration;

use super::busy_slots::{cargo, holding, measured};
use crate::model::{Need, Ticket, Usage};
use crate::policy::tests::support::*;
use crate::policy::{Answer, Asker};

fn heavy(number: usize, bytes: u64) -> Ticket {
    measured(number, None, Some(bytes), &[])
}

/// Returns a command that has never run, and so gets an extra busy slot.
fn short(number: usize, bytes: u64) -> Ticket {
    measured(number, Some(super::busy_slots::UNKNOWN), Some(bytes), &[])
}

#[test]
fn memory_counts_what_is_used_or_expected_whichever_is_more() {
    let mut machine = holding([short(1, 100)]);
    machine.arrive(short(2, 60));
    assert!(machine.is_ready(2));
    machine.0.free.memory = Some(159);
    assert_eq!(machine.reason(2), "no-capacity memory 1");

    machine.0.free.memory = None;
    machine.0.usage[0].own_bytes = 101;
    machine.0.usage[0].tree = Usage { bytes: 101, ..Usage::at_start(START.moment) };
    assert_eq!(machine.reason(2), "no-capacity memory 1");
}

#[test]
fn a_run_too_large_for_the_machine_is_not_starved_and_goes_alone() {
    let mut machine = holding([cargo(1)]);
    machine.pass(Duration::from_millis(1), &[]).arrive(heavy(2, 500));
    machine.pass(Duration::from_millis(1), &[]).arrive(short(3, 50)).arrive(short(4, 5)).arrive(cargo(5));
    assert_eq!(machine.reason(2), "no-capacity memory 1");
    assert_eq!(machine.reason(3), "behind memory 2");
    for number in [4, 5] {
        machine.admit(number);
    }

    machine.leave(1);
    machine.admit(2);
    assert_eq!(machine.reason(3), "no-capacity memory 2");
}

#[test]
fn a_sleeper_keeps_out_a_run_that_does_not_fit_only_if_it_is_large_and_then_stops_nobody_else() {
    for (bytes, is_in_the_way) in [(5, false), (50, true)] {
        let mut machine = holding([heavy(1, bytes)]);
        machine.0.usage[0].tree.is_busy = false;
        machine.arrive(heavy(2, 500)).arrive(heavy(3, 20));
        assert_eq!((machine.is_ready(2), machine.is_ready(3)), (!is_in_the_way, is_in_the_way));
    }
}

#[test]
fn a_waiter_that_is_woken_and_still_lacks_free_space_wakes_nobody_back() {
    let mut with_minimum = Need::new("r");
    with_minimum.limits.min_free.memory = Some(10);
    let mut machine = Machine::new();
    machine.0.free.memory = Some(9);
    machine.wait(1, &[with_minimum]).wait(2, &[Need::new("r")]);
    let woken = |was_woken| {
        let asker = Asker { id: id(1), deadline: None, short_of: None, was_woken };
        let Ok(Answer::Wait(instructions)) = crate::policy::answer(&machine.0, &asker) else {
            panic!("it waits")
        };
        numbers(&instructions.wake)
    };
    assert_eq!([false, true].map(woken), [vec![2], vec![]]);
}
