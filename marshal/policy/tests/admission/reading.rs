//! Examples with suspended, damaged and dead tickets, and of how few tickets a decision reads.

use std::time::Duration;

use crate::model::{Moment, Resource, ResourceMask};
use crate::policy::tests::support::*;
use crate::policy::{self, Answer, DamagedHolder, Heartbeat, MAX_TICKETS, UnreadableRecord, WaiterState};

#[test]
fn a_waiter_that_misses_two_heartbeats_is_passed_and_keeps_its_position() {
    let mut machine = Machine::new();
    machine.wait(1, &[db()]).wait(2, &[db()]);
    assert!(!machine.pass(Duration::from_millis(1799), &[1]).is_ready(2));
    assert!(machine.pass(Duration::from_millis(1), &[1]).is_ready(2));
    assert!(!machine.pass(Duration::ZERO, &[]).is_ready(2));
}

#[test]
fn heartbeats_keep_to_a_grid_from_boot() {
    let at = |milliseconds: u64| Moment::from_nanos(milliseconds * 1_000_000);
    let heartbeat = Heartbeat::WAITER;
    assert_eq!((heartbeat.number_at(at(2699)), heartbeat.last_by(at(2699))), (2, at(1800)));
    assert_eq!((heartbeat.next_after(at(2699)), heartbeat.next_after(at(2700))), (at(2700), at(3600)));
}

#[test]
fn a_damaged_holder_has_all_of_what_it_may_hold_and_is_watched() {
    let mut machine = Machine::new();
    let mask = ResourceMask::from_resources([&Resource::machine_wide("r")]);
    machine.0.damaged_holders.push(DamagedHolder { id: id(7).to_string(), mask });
    machine.wait(1, &[counted("r", 1, 9)]).wait(2, &[single("other")]);
    assert_eq!(machine.reason(1), "resource-held r a live run whose record is damaged");
    assert_eq!(numbers(&machine.instructions(1).watch), [7]);
    assert!(machine.is_ready(2));
}

#[test]
fn an_unreadable_record_or_ticket_stops_only_its_own_waiter_who_is_woken() {
    let mut machine = Machine::new();
    machine
        .wait(1, &[db(), budget(1, 10)])
        .wait(2, &[db(), single("gated")])
        .wait(3, &[db()])
        .wait(4, &[db()]);
    machine.0.ledger = None;
    machine.0.gates.remove(&Resource::machine_wide("gated"));
    *machine.state_of(3) = WaiterState::Damaged;
    assert!(matches!(machine.answer(1), Answer::Unreadable(UnreadableRecord::Ledger)));
    assert!(
        matches!(machine.answer(2), Answer::Unreadable(UnreadableRecord::Gate(gate)) if gate.name == "gated")
    );
    assert_eq!(numbers(&machine.admit(4).wake), [1, 2, 3]);
    assert!(matches!(machine.answer(4), Answer::NotQueued));
}

#[test]
fn a_wait_that_is_known_to_outlast_the_deadline_is_refused_for_what_ends_last() {
    let mut machine = Machine::new();
    machine.hold(0, &[budget(6, 10), db()]).close("gated", Some(MINUTE)).close("shut", None);
    machine.wait(1, &[single("shut"), single("gated"), budget(6, 10)]).wait(2, &[db()]);
    let refusal = |waiter, patience| match machine.answer_with(waiter, Some(START.moment + patience), None) {
        Answer::Refuse(blocked) => summary(&blocked),
        _ => "none".to_owned(),
    };
    assert_eq!([HOUR, HOUR + MINUTE].map(|timeout| refusal(1, timeout)), ["budget-exhausted api", "none"]);
    assert_eq!([Duration::ZERO, MINUTE].map(|timeout| refusal(2, timeout)), ["resource-held db 0", "none"]);
}

#[test]
fn a_long_queue_of_one_shape_is_decided_from_a_few_tickets() {
    let mut machine = Machine::new();
    machine
        .hold(0, &[db()])
        .hold(1, &[single("r")])
        .wait(2, &[single("r")])
        .wait(3, &[single("r")])
        .wait(4, &[single("r")]);
    for waiter in 5..1000 {
        machine.wait(waiter, &[db()]);
    }
    let cost = |machine: &Machine| {
        let asker = policy::Asker { id: id(999), deadline: None, short_of: None, was_woken: false };
        let asked = ask_lazily(&machine.0, Some(asker.id), |snapshot| policy::answer(snapshot, &asker));
        (asked.tickets_read, asked.rounds)
    };
    assert_eq!(cost(&machine), (4, 3));

    // Dead tickets at the front and just ahead of the asker are found by doubling the number read.
    for waiter in (5..105).chain(900..999) {
        *machine.state_of(waiter) = WaiterState::Gone;
    }
    assert_eq!(cost(&machine), (230, 9));
    // Suspended waiters are found in the same way.
    machine.pass(MINUTE, &Vec::from_iter(400..900));
    assert!(cost(&machine).1 <= 12, "{:?}", cost(&machine));
}

#[test]
fn dead_tickets_do_not_fill_the_queue() {
    let mut machine = Machine::new();
    machine.hold(0, &[]);
    for waiter in 1..=MAX_TICKETS {
        machine.wait(waiter, &[]);
    }
    let is_overfull = |machine: &Machine| ask_lazily(&machine.0, None, policy::is_overfull).answer;
    assert!(is_overfull(&machine));
    *machine.state_of(7) = WaiterState::Gone;
    assert!(!is_overfull(&machine));
}
