//! Examples of admission by what the holders are measured to use, and by what past runs have shown.

use std::time::Duration;

use crate::model::{
    HistoryKey, MemoryDemand, Need, RunRecord, RunUsage, ShapeHash, Ticket, Usage, UsageEstimate, Workload,
};
use crate::policy::tests::pacing::paced_run;
use crate::policy::tests::support::*;
use crate::policy::{Answer, Asker, RunHistory};

/// Returns a ticket for `build` on `auto`, on a machine with 2 busy slots and 160 bytes of memory.
fn measured(number: usize, skips_busy_slot: bool, bytes: Option<u64>, ancestors: &[usize]) -> Ticket {
    let mut build = Need::new("build");
    build.limits.busy_slots = Some(2);
    let mut ticket = nested(number, &[build], ancestors);
    let memory = bytes.map(|bytes| MemoryDemand { bytes, capacity: Some(160) });
    ticket.shape.usage_estimate = Some(UsageEstimate { skips_busy_slot, memory });
    ticket.name.shape = ShapeHash::from_line(&serde_json::to_vec(&ticket.shape).unwrap());
    ticket
}

fn heavy(number: usize, bytes: u64) -> Ticket {
    measured(number, false, Some(bytes), &[])
}

fn short(number: usize, bytes: u64) -> Ticket {
    measured(number, true, Some(bytes), &[])
}

fn cargo(number: usize) -> Ticket {
    measured(number, true, None, &[])
}

/// Admits each of the tickets. They are then measured as busy, and as using no memory.
fn holding(tickets: impl IntoIterator<Item = Ticket>) -> Machine {
    let mut machine = Machine::new();
    for ticket in tickets {
        let number = number(ticket.id());
        let ancestors = ticket.shape.ancestors.clone();
        machine.arrive(ticket).admit(number);
        machine.0.usage.push(RunUsage { ancestors, ..paced_run(number, 2) });
    }
    machine
}

#[test]
fn only_busy_holders_occupy_busy_slots() {
    let mut machine = holding([heavy(1, 0), heavy(2, 0), cargo(3)]);
    machine.arrive(heavy(4, 0)).arrive(short(5, 0)).arrive(cargo(6));
    assert_eq!(machine.reason(4), "no-capacity build 1 2");
    assert!(machine.is_ready(5) && machine.is_ready(6));

    machine.0.usage[0].tree.is_busy = false;
    assert!(machine.is_ready(4));
    machine.0.usage[2].work = Workload::Heavy;
    assert_eq!(machine.reason(4), "no-capacity build 2 3");
    assert!(machine.pass(Duration::from_secs(2), &[]).is_ready(4));
}

#[test]
fn a_nested_run_and_its_ancestor_share_one_busy_slot() {
    let inner = |number| measured(number, false, Some(0), &[1]);
    let mut machine = holding([heavy(1, 0), inner(2)]);
    machine.arrive(heavy(3, 0)).admit(3);
    assert_eq!(machine.arrive(inner(4)).reason(4), "no-capacity build 2 3");
    machine.leave(2);
    assert!(machine.is_ready(4));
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

fn history_key(checkout: &str) -> HistoryKey {
    HistoryKey { project: String::new(), checkout: checkout.to_owned(), command: None }
}

/// Returns the history of runs that passed in the checkout `here`. Each is given as seconds and bytes,
/// oldest first.
fn history(runs: &[(u64, u64)]) -> RunHistory {
    let run = |&(seconds, bytes): &(u64, u64)| -> RunRecord {
        let line = serde_json::json!({
            "id": "", "label": "", "cwd": "", "resources": [], "queued": START.wall, "granted": true,
            "rank": { "priority": 0, "aged": 0 }, "waited_ms": 0, "waited_for_ms": {}, "budgets": [],
            "ran_ms": seconds * 1000, "peak_bytes": bytes, "ending": { "outcome": "exited", "exit_code": 0 },
        });
        serde_json::from_value(line).unwrap()
    };
    let runs: Vec<RunRecord> = runs.iter().map(run).collect();
    let here = history_key("here");
    RunHistory::new(runs.iter().map(|run| (run, &here)))
}

#[test]
fn a_run_is_cold_in_a_new_checkout_or_once_it_outlasts_the_warm_ones() {
    let past = history(&[(100, 800), (1, 40), (2, 40), (1, 40)]);
    let usual = |checkout, seconds| {
        past.usual_length(&history_key(checkout), Duration::from_secs(seconds)).map(|length| length.as_secs())
    };
    assert_eq!(
        [usual("here", 0), usual("here", 3), usual("new", 0), usual("here", 101)],
        [Some(1), Some(100), Some(100), None]
    );
    assert_eq!(["here", "new"].map(|checkout| past.peak_bytes(&history_key(checkout))), [40, 800]);
}

#[test]
fn an_outlier_fades() {
    let peak_after = |usual: usize| {
        let runs = [vec![(1, 40), (1, 800)], vec![(1, 40); usual]].concat();
        history(&runs).peak_bytes(&history_key("here"))
    };
    assert_eq!([0, 1, 2, 3, 4, 5].map(peak_after), [800, 800, 600, 400, 200, 40]);
}
