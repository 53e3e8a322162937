//! Examples of which commands get a busy slot.

use std::time::Duration;

use crate::model::{
    CommandSize, MemoryDemand, Need, RunSize, RunUsage, ShapeHash, Ticket, UsageEstimate, Workload,
};
use crate::policy::tests::permits::paced_run;
use crate::policy::tests::support::*;

pub const UNKNOWN: CommandSize = CommandSize { cpu: None, parallelism: None, machine_cpus: 2 };
const SECOND: Duration = Duration::from_secs(1);

/// Returns a ticket for `build` on `auto`, on a machine with 2 busy slots and 160 bytes of memory.
pub fn measured(number: usize, size: Option<CommandSize>, bytes: Option<u64>, ancestors: &[usize]) -> Ticket {
    let mut build = Need::new("build");
    build.limits.busy_slots = Some(2);
    let mut ticket = nested(number, &[build], ancestors);
    let memory = bytes.map(|bytes| MemoryDemand { bytes, capacity: Some(160) });
    ticket.shape.usage_estimate = Some(UsageEstimate { skips_busy_slot: bytes.is_none(), memory, size });
    ticket.name.shape = ShapeHash::from_line(&serde_json::to_vec(&ticket.shape).unwrap());
    ticket
}

pub fn cargo(number: usize) -> Ticket {
    measured(number, None, None, &[])
}

/// Returns a command that usually needs this much CPU time.
fn taking(number: usize, seconds: u32) -> Ticket {
    measured(number, Some(CommandSize { cpu: Some(SECOND * seconds), ..UNKNOWN }), Some(0), &[])
}

fn unknown(number: usize) -> Ticket {
    measured(number, Some(UNKNOWN), Some(0), &[])
}

/// Admits each of the tickets. They are then measured as busy, and as using no memory.
pub fn holding(tickets: impl IntoIterator<Item = Ticket>) -> Machine {
    let mut machine = Machine::new();
    for ticket in tickets {
        let number = number(ticket.id());
        let ancestors = ticket.shape.ancestors.clone();
        let size = RunSize { spent: Duration::ZERO, estimate: ticket.shape.size().and_then(|size| size.cpu) };
        machine.arrive(ticket).admit(number);
        machine.0.usage.push(RunUsage { ancestors, size, ..paced_run(number, 2) });
    }
    machine
}

#[test]
fn only_busy_holders_occupy_busy_slots() {
    let mut machine = holding([taking(1, 60), taking(2, 60), cargo(3)]);
    machine.arrive(taking(4, 60)).arrive(cargo(6));
    assert_eq!(machine.reason(4), "no-capacity build 1 2");
    assert!(machine.is_ready(6));

    machine.0.usage[0].tree.is_busy = false;
    assert!(machine.is_ready(4));
    machine.0.usage[2].work = Workload::Heavy;
    assert_eq!(machine.reason(4), "no-capacity build 2 3");
    assert!(machine.pass(Duration::from_secs(2), &[]).is_ready(4));
}

#[test]
fn a_nested_run_and_its_ancestor_share_one_busy_slot() {
    let inner = |number| measured(number, None, Some(0), &[1]);
    let mut machine = holding([taking(1, 60), inner(2)]);
    machine.arrive(taking(3, 60)).admit(3);
    assert_eq!(machine.arrive(inner(4)).reason(4), "no-capacity build 2 3");
    machine.leave(2);
    assert!(machine.is_ready(4));
}

#[test]
fn a_command_takes_an_extra_slot_if_it_is_unknown_or_would_finish_sooner() {
    let starts = |ticket: Ticket| holding([taking(1, 24), taking(2, 24)]).arrive(ticket).is_ready(3);
    assert_eq!(
        [unknown(3), taking(3, 19), taking(3, 21), taking(3, 600)].map(starts),
        [true, true, false, false]
    );
}

#[test]
fn a_holder_that_outlasts_its_estimate_is_overtaken() {
    let mut machine = holding([taking(1, 1), taking(2, 1)]);
    assert!(!machine.arrive(taking(3, 20)).is_ready(3));
    machine.0.usage[0].size = RunSize { spent: SECOND * 30, estimate: None };
    assert!(machine.is_ready(3));
}

#[test]
fn no_history_gets_more_than_twice_the_slots() {
    for fifth in [unknown(5), taking(5, 0)] {
        let mut machine = holding((1..=4).map(unknown));
        assert_eq!(machine.arrive(fifth).reason(5), "no-capacity build 1 2 3 4");
    }
}

#[test]
fn waiters_go_smallest_first_until_one_has_waited_for_as_long_as_it_would_run() {
    let mut machine = holding((1..=4).map(unknown));
    machine.arrive(taking(5, 60)).arrive(taking(6, 55)).arrive(taking(7, 10)).arrive(unknown(8));
    assert_eq!(machine.order(), [8, 7, 5, 6]);
    machine.pass(SECOND * 30, &[]).arrive(unknown(9));
    assert_eq!(machine.order(), [5, 6, 7, 8, 9]);
}

#[test]
fn nobody_is_moved_past_a_waiter_that_declares_a_limit() {
    let mut machine = holding((1..=4).map(unknown));
    machine.arrive(taking(5, 60)).wait(6, &[Need::new("build").exclusive()]).wait(7, &[db()]);
    machine.arrive(taking(8, 60)).arrive(taking(9, 1));
    assert_eq!(machine.order(), [5, 6, 7, 9, 8]);
    assert_eq!(machine.reason(9), "no-capacity build 1 2 3 4");
}

#[test]
fn a_stream_of_short_commands_does_not_keep_a_long_one_out() {
    let mut machine = holding([taking(1, 600), taking(2, 600)]);
    machine.arrive(taking(3, 600)).pass(SECOND, &[]);
    for short in [4, 5] {
        machine.arrive(taking(short, 1)).admit(short);
    }
    machine.pass(Duration::ZERO, &[]).leave(1);
    assert!(machine.is_ready(3));
}

#[test]
fn commands_that_use_one_cpu_each_fill_the_cpus() {
    let narrow = |number| {
        let size = CommandSize { cpu: Some(MINUTE), parallelism: Some(1), machine_cpus: 8 };
        measured(number, Some(size), Some(0), &[])
    };
    let mut machine = holding((1..=7).map(narrow));
    assert!(machine.arrive(narrow(8)).is_ready(8));

    machine.0.usage[0].work = Workload::Heavy;
    machine.0.usage[0].tree.millicpus = 2000;
    assert!(!machine.is_ready(8));
}
