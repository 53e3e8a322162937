//! Examples of each rule for the line.

use std::time::Duration;

use super::support::*;
use crate::model::{AnyScope, Blocked, Mask, Measure, Moment, Need, Resource, Ticket, Window};
use crate::policy::{
    self, Answer, DamagedHolder, Heartbeat, MOST_NEEDS, MOST_TICKETS, UnitLimit, Unreadable, WaiterState,
};

fn one(name: &str) -> Need {
    counted(name, 1, 1)
}

fn db() -> Need {
    Need::new("db").exclusive()
}

fn first_lanes(machine: &mut Machine, waiter: usize) -> Vec<u64> {
    machine.admit(waiter).grant.lanes.iter().map(|lanes| lanes.first().unwrap()).collect()
}

fn woken_after_leaving(machine: &mut Machine, leaver: usize, is_overspent: bool) -> Vec<usize> {
    let left = Some(machine.leave(leaver)).filter(|_| is_overspent);
    numbers(&ask_lazily(&machine.0, None, |snapshot| policy::after_leaving(snapshot, left.as_ref())).answer)
}

#[test]
fn checks_run_gates_budgets_exclusive_and_then_by_rising_capacity() {
    let needs = [counted("wide", 3, 3), counted("narrow", 2, 2), db(), budget(6, 10), one("gated")];
    let mut machine = Machine::new();
    needs.iter().enumerate().for_each(|(holder, need)| _ = machine.hold(holder, std::slice::from_ref(need)));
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
fn what_is_needed_up_to_the_first_shortfall_is_kept_and_the_rest_is_not() {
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
fn a_waiter_keeps_no_units_while_its_budget_is_short_and_nothing_while_its_gate_is_closed() {
    let slot = |amount| one("api").amount(amount).window(Window::new(10, HOUR));
    let mut machine = Machine::new();
    machine.hold(0, &[budget(6, 10)]).leave(0);
    assert!(machine.wait(1, &[slot(5)]).wait(2, &[one("api")]).is_ready(2));

    let mut machine = Machine::new();
    machine.close("gated", None).wait(1, &[one("gated"), db(), budget(6, 10)]);
    assert!(machine.wait(2, &[db(), budget(6, 10)]).is_ready(2));
}

#[test]
fn what_ready_waiters_will_take_is_set_aside() {
    let mut machine = Machine::new();
    for waiter in 0..4 {
        machine.wait(waiter, &[counted("r", 1, 2)]);
    }
    assert_eq!([2, 3].map(|waiter| machine.reason(waiter)), ["behind r 0", "behind r 2"]);
    assert_eq!((first_lanes(&mut machine, 1), first_lanes(&mut machine, 0)), (vec![1], vec![0]));
    machine.wait(4, &[budget(6, 10)]).wait(5, &[budget(4, 10)]).wait(6, &[budget(1, 10)]);
    assert!(machine.is_ready(5));
    assert_eq!(machine.reason(6), "behind api 4");
}

#[test]
fn each_waiter_of_one_shape_keeps_what_it_passes() {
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

    let shown = |needs: &[Need]| UnitLimit::shown(&needs.iter().collect::<Vec<_>>());
    assert_eq!(shown(&[counted("r", 1, 5), counted("r", 2, 3).exclusive(), Need::new("r")]), Some(3));
    assert_eq!((shown(&[counted("db", 1, 5), db()]), shown(&[Need::new("r")])), (Some(1), None));
}

#[test]
fn a_waiter_that_misses_two_beats_is_passed_and_keeps_its_place() {
    let mut machine = Machine::new();
    machine.wait(1, &[db()]).wait(2, &[db()]);
    assert!(!machine.pass(Duration::from_millis(1799), &[1]).is_ready(2));
    assert!(machine.pass(Duration::from_millis(1), &[1]).is_ready(2));
    assert!(!machine.pass(Duration::ZERO, &[]).is_ready(2));
}

/// Release 81766bf shares the queue, so this order can never change.
#[test]
fn rank_grows_by_whole_minutes_and_ties_go_to_the_oldest() {
    let mut urgent = ticket(1, &[]);
    urgent.name.priority = 1;
    let mut machine = Machine::new();
    machine.wait(3, &[]).wait(2, &[]).pass(MINUTE / 2, &[]).arrive(urgent);
    let orders = [29, 1, 29, 1].map(|seconds| machine.pass(Duration::from_secs(seconds), &[]).order());
    assert_eq!(orders, [[1, 2, 3], [2, 3, 1], [2, 3, 1], [1, 2, 3]]);
}

#[test]
fn heartbeats_keep_to_a_grid_from_boot() {
    let at = |milliseconds: u64| Moment::from_nanos(milliseconds * 1_000_000);
    let beats = Heartbeat::WAITER;
    assert_eq!((beats.number_at(at(2699)), beats.last_by(at(2699))), (2, at(1800)));
    assert_eq!((beats.next_after(at(2699)), beats.next_after(at(2700))), (at(2700), at(3600)));
}

#[test]
fn a_damaged_holder_has_all_of_what_it_may_hold_and_is_watched() {
    let mut machine = Machine::new();
    let mask = Mask::of([&Resource::machine_wide("r")]);
    machine.0.damaged_holders.push(DamagedHolder { id: id(7).to_string(), mask });
    machine.wait(1, &[counted("r", 1, 9)]).wait(2, &[one("other")]);
    assert_eq!(machine.reason(1), "resource-held r a live run whose ticket is damaged");
    assert_eq!(numbers(&machine.delay(1).watch), [7]);
    assert!(machine.is_ready(2));
}

#[test]
fn an_unreadable_record_or_ticket_stops_only_its_own_waiter_who_is_woken() {
    let mut machine = Machine::new();
    machine.wait(1, &[db(), budget(1, 10)]).wait(2, &[db(), one("gated")]).wait(3, &[db()]).wait(4, &[db()]);
    machine.0.ledger = None;
    machine.0.gates.remove(&Resource::machine_wide("gated"));
    *machine.state_of(3) = WaiterState::Damaged;
    assert!(matches!(machine.answer(1), Answer::Unreadable(Unreadable::Ledger)));
    assert!(matches!(machine.answer(2), Answer::Unreadable(Unreadable::Gate(gate)) if gate.name == "gated"));
    assert_eq!(numbers(&machine.admit(4).wake), [1, 2, 3]);
    assert!(matches!(machine.answer(4), Answer::NotInLine));
}

#[test]
fn a_nested_run_borrows_and_its_lanes_outlast_its_lender() {
    let mut machine = Machine::new();
    machine.hold(0, &[counted("r", 1, 4)]).hold(1, &[counted("r", 2, 4)]).wait(2, &[counted("r", 4, 4)]);
    machine.close("r", None);
    (3..6).for_each(|child| _ = machine.arrive(nested(child, &[counted("r", 1, 4)], &[1])));
    assert_eq!(machine.order(), [3, 4, 5, 2]);
    assert_eq!([3, 4].map(|child| first_lanes(&mut machine, child)), [[1], [2]]);
    assert_eq!(machine.reason(5), "no-capacity r 3 4");

    machine.0.gates.values_mut().for_each(|gate| *gate = None);
    assert_eq!(machine.reason(2), "no-capacity r 0 1 3 4");
    [1, 2, 5].into_iter().for_each(|leaver| _ = machine.leave(leaver));
    assert_eq!(first_lanes(machine.wait(6, &[counted("r", 1, 4)]), 6), [3]);
}

#[test]
fn a_borrower_that_waits_keeps_nothing_from_others() {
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

    // With no limit there is nothing to take turns for, and sole use cannot be borrowed from a sharer.
    (3..5).for_each(|child| _ = machine.arrive(nested(child, &[Need::new("db")], &[1])).admit(child));
    [3, 4].into_iter().for_each(|child| _ = machine.leave(child));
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
    machine.hold(0, &[]).hold(1, &[db()]).wait(2, &[one("r")]);
    machine.arrive(nested(3, &[one("r")], &[0])).arrive(nested(4, &[one("r")], &[99]));
    assert_eq!(machine.arrive(nested(5, &[one("r")], &[0, 1])).order(), [5, 2, 3, 4]);
}

#[test]
fn a_wait_is_a_cycle_only_if_no_holder_in_its_way_can_end() {
    let mut machine = Machine::new();
    for (holder, name) in ["a", "b", "c"].into_iter().enumerate() {
        machine.hold(holder, &[one(name)]);
    }
    machine.hold(3, &[]).arrive(nested(4, &[one("b")], &[3, 0])).arrive(nested(5, &[one("c")], &[1]));
    assert_eq!(machine.reason(4), "no-capacity b 1");
    machine.arrive(nested(6, &[one("a")], &[2]));
    assert_eq!([4, 6].map(|waiter| machine.reason(waiter)), ["cycle b 1 0", "cycle a 0 2"]);
    // The cycle is the reason even where a gate also outlasts the deadline.
    let answer = machine.close("b", Some(HOUR)).answer_by(4, Some(START.moment + MINUTE), None);
    assert!(matches!(answer, Answer::Refuse(Blocked::Cycle { .. })));
    machine.pass(HOUR, &[]);
    assert_eq!(machine.wait(7, &[one("b")]).reason(7), "no-capacity b 1");
}

#[test]
fn a_job_is_a_cycle_if_its_caller_holds_any_of_what_can_fill() {
    let mut machine = Machine::new();
    machine.hold(0, &[Need::new("free"), counted("r", 1, 9)]).hold(1, &[db()]);
    let cycle = |need: Need| {
        policy::through_job(&[&one("other"), &need], &machine.0.holders, START).map(|found| brief(&found))
    };
    assert_eq!(cycle(Need::new("r")).as_deref(), Some("cycle r 0 0"));
    assert_eq!(cycle(counted("free", 1, 9)).as_deref(), Some("cycle free 0 0"));
    assert_eq!(cycle(db()).as_deref(), Some("cycle db 1 1"));
    assert_eq!(cycle(Need::new("free")), None);
}

#[test]
fn a_wait_that_is_known_to_outlast_the_deadline_is_refused_for_what_ends_last() {
    let mut machine = Machine::new();
    machine.hold(0, &[budget(6, 10), db()]).close("gated", Some(MINUTE)).close("shut", None);
    machine.wait(1, &[one("shut"), one("gated"), budget(6, 10)]).wait(2, &[db()]);
    let refusal = |waiter, patience| match machine.answer_by(waiter, Some(START.moment + patience), None) {
        Answer::Refuse(blocked) => brief(&blocked),
        _ => "none".to_owned(),
    };
    assert_eq!([HOUR, HOUR + MINUTE].map(|timeout| refusal(1, timeout)), ["budget-exhausted api", "none"]);
    assert_eq!([Duration::ZERO, MINUTE].map(|timeout| refusal(2, timeout)), ["resource-held db 0", "none"]);
}

#[test]
fn the_front_watches_all_with_a_claim_and_the_others_the_live_waiter_before_them() {
    let r = |units| [counted("r", units, 3)];
    let mut machine = Machine::new();
    machine
        .hold(0, &r(1))
        .hold(1, &[db()])
        .hold(2, &[counted("s", 1, 9)])
        .wait(3, &r(1))
        .wait(4, &[one("t")]);
    machine.wait(5, &[counted("r", 1, 3), counted("s", 9, 9)]).wait(6, &[db()]);
    (7..11).for_each(|waiter| _ = machine.wait(waiter, &r(1)));
    *machine.state_of(9) = WaiterState::Gone;
    let watched = |waiter| (numbers(&machine.delay(waiter).watch), machine.delay(waiter).wait.place);
    assert_eq!([7, 8, 10].map(watched), [(vec![0, 3, 5], 2), (vec![7], 3), (vec![8], 4)]);

    let mut machine = Machine::new();
    assert_eq!(numbers(&machine.wait(1, &[db()]).wait(2, &[db()]).delay(2).watch), [1]);
}

#[test]
fn leaving_wakes_those_that_can_go() {
    let mut machine = Machine::new();
    machine.hold(0, &[counted("r", 2, 2)]);
    (1..5).for_each(|waiter| _ = machine.wait(waiter, &[counted("r", 1, 2)]));
    machine.pass(MINUTE, &[1]);
    assert_eq!(woken_after_leaving(&mut machine, 0, false), [2, 3]);
}

#[test]
fn a_grant_or_a_move_wakes_the_new_front_of_each_line() {
    let mut machine = Machine::new();
    machine
        .hold(0, &[one("other")])
        .wait(1, &[db()])
        .wait(2, &[one("other")])
        .wait(3, &[db()])
        .wait(4, &[db()]);
    assert_eq!(numbers(&machine.admit(1).wake), [3]);

    machine.wait(5, &[db(), one("other")]);
    let woken = |before: &str| match machine.answer_by(3, None, Some(&Resource::machine_wide(before))) {
        Answer::Wait(delay) => numbers(&delay.wake),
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
    assert!(woken_after_leaving(&mut machine, 5, false).is_empty());
    machine.0.ledger.as_mut().unwrap().report(&[id(1)], "api", 6.into());
    assert_eq!(woken_after_leaving(&mut machine, 1, true), [3, 4]);
}

#[test]
fn a_change_from_outside_wakes_those_that_may_need_the_resource() {
    let line = [ticket(1, &[db()]), ticket(2, &[one("r")]), ticket(3, &[one("r"), db()])];
    assert_eq!(numbers(&policy::users_of(&db().resource, line.iter().map(|ticket| ticket.name))), [1, 3]);
}

#[test]
fn a_long_line_of_one_shape_is_decided_from_a_few_tickets() {
    let mut machine = Machine::new();
    machine
        .hold(0, &[db()])
        .hold(1, &[one("r")])
        .wait(2, &[one("r")])
        .wait(3, &[one("r")])
        .wait(4, &[one("r")]);
    (5..1000).for_each(|waiter| _ = machine.wait(waiter, &[db()]));
    let cost = |machine: &Machine| {
        let asker = policy::Asker { id: id(999), deadline: None, short_of: None, was_rung: false };
        let asked = ask_lazily(&machine.0, Some(asker.id), |snapshot| policy::answer(snapshot, &asker));
        (asked.tickets_read, asked.rounds)
    };
    assert_eq!(cost(&machine), (4, 3));

    // The dead at the front, and the dead just ahead of the asker, are found by doubling.
    (5..105).chain(900..999).for_each(|waiter| *machine.state_of(waiter) = WaiterState::Gone);
    assert_eq!(cost(&machine), (230, 9));
    // And so are the suspended.
    machine.pass(MINUTE, &Vec::from_iter(400..900));
    assert!(cost(&machine).1 <= 12, "{:?}", cost(&machine));
}

#[test]
fn the_dead_do_not_fill_the_queue() {
    let mut machine = Machine::new();
    machine.hold(0, &[]);
    (1..=MOST_TICKETS).for_each(|waiter| _ = machine.wait(waiter, &[]));
    let is_overfull = |machine: &Machine| ask_lazily(&machine.0, None, policy::is_overfull).answer;
    assert!(is_overfull(&machine));
    *machine.state_of(7) = WaiterState::Gone;
    assert!(!is_overfull(&machine));
}

#[test]
fn a_need_that_could_never_be_met_is_named() {
    let many: Vec<Need> = (0..=MOST_NEEDS).map(|index| Need::new(index.to_string())).collect();
    let mut bytes = counted("memory", 3, 2);
    bytes.limits.measure = Measure::Bytes;
    let (mut later_scope, mut later_measure) = (db(), db());
    (later_scope.resource.scope, later_measure.limits.measure) =
        (AnyScope::Unknown("galaxy".into()), Measure::Unknown);
    for (needs, words) in [
        (vec![Need::new("")], "cannot be empty"),
        (vec![Need::new("r".repeat(4097))], "at most 4096 bytes"),
        (vec![counted("r", 0, 2)], "at least 1 unit"),
        (vec![counted("r", 3, 2)], "3 of `r` can never fit its capacity of 2"),
        (vec![bytes], "3 bytes of `memory`"),
        (vec![later_scope], "does not know"),
        (vec![later_measure], "does not know"),
        (vec![db().units(2)], "it is exclusive"),
        (vec![Need::new("api").window(Window::new(1, Duration::ZERO))], "at least a millisecond"),
        (vec![budget(11, 10)], "its window's limit of 10"),
        (vec![one("r"), db(), counted("r", 1, 2)], "`r` is needed twice"),
        (many.clone(), "at most 64 needs"),
    ] {
        assert!(policy::check_needs(&needs).unwrap_err().contains(words), "{words}");
    }
    let at_the_limits = [
        counted("r", 2, 2).exclusive(),
        db(),
        Need::new("s").units(2),
        budget(10, 10),
        Need::new("r".repeat(4096)),
    ];
    assert_eq!((policy::check_needs(&at_the_limits), policy::check_needs(&many[1..])), (Ok(()), Ok(())));
}

/// In minutes from now. A run takes as many minutes as its number, and one from 100 up has no history.
fn expected_start(machine: &Machine, waiter: usize) -> Option<i64> {
    let usual_length =
        |ticket: &Ticket| (number(ticket.id()) < 100).then(|| MINUTE * number(ticket.id()) as u32);
    let ask = |snapshot: &_| policy::expected_start(snapshot, id(waiter), usual_length);
    let start = ask_lazily(&machine.0, None, ask).answer?;
    Some(start.duration_since(machine.0.now.wall).as_mins())
}

#[test]
fn an_estimate_plays_the_line_forward() {
    let r = |units| [counted("r", units, 2)];
    let mut machine = Machine::new();
    machine.hold(3, &r(1)).hold(10, &r(1)).hold(100, &[db()]).pass(MINUTE, &[]);
    machine.wait(11, &r(1)).wait(12, &r(2)).wait(13, &r(1)).wait(14, &[one("free")]);
    assert_eq!([11, 12, 13, 14].map(|waiter| expected_start(&machine, waiter)), [2, 13, 25, 0].map(Some));
}

#[test]
fn an_estimate_is_not_put_off_by_a_long_line_for_something_else() {
    let mut machine = Machine::new();
    machine.hold(1, &[one("r")]).hold(2, &[db()]);
    (100..400).for_each(|waiter| _ = machine.wait(waiter, &[one("r")]));
    machine.wait(400, &[db()]).wait(401, &[db()]).wait(402, &[db()]);
    let asked =
        ask_lazily(&machine.0, None, |snapshot| policy::expected_start(snapshot, id(400), |_| Some(MINUTE)));
    assert_eq!((asked.answer, asked.tickets_read), (Some(START.wall + MINUTE), 4));
}

#[test]
fn an_estimate_counts_the_debits_of_those_ahead() {
    let mut machine = Machine::new();
    machine.hold(2, &[db()]).wait(3, &[db(), budget(6, 10)]).wait(4, &[db(), budget(6, 10)]);
    assert_eq!(expected_start(&machine, 4), Some(62));
}

#[test]
fn there_is_no_estimate_behind_a_run_of_unknown_length_or_one_that_is_overdue() {
    let r = [counted("r", 1, 2)];
    let mut machine = Machine::new();
    machine.hold(1, &r).hold(2, &r).wait(100, &r).wait(101, &r);
    assert_eq!([100, 101].map(|waiter| expected_start(&machine, waiter)), [Some(1), None]);
    assert_eq!(expected_start(machine.pass(MINUTE, &[]), 100), None);
    assert_eq!(expected_start(machine.close("db", None).wait(3, &[db()]), 3), None);
}

#[test]
fn a_waiter_that_is_held_up_elsewhere_keeps_its_turn_unless_a_gate_or_a_budget_is_why() {
    let exhausted = Blocked::BudgetExhausted { resource: "here".into(), resets: START.wall + HOUR };
    for (obstacle, keeps) in [
        (Blocked::no_capacity("here", Vec::new()), true),
        (Blocked::not_ready("here".into(), None, None), false),
        (exhausted, false),
    ] {
        let mut machine = Machine::new();
        machine.hold(0, &[db()]);
        machine.wait(1, &[db(), budget(6, 10)]).wait(2, &[db()]).wait(3, &[budget(5, 10)]);
        machine.0.held_up.insert(id(1), obstacle);
        assert_eq!(woken_after_leaving(&mut machine, 0, false), if keeps { vec![] } else { vec![2, 3] });
        if keeps {
            assert_eq!([2, 3].map(|waiter| machine.reason(waiter)), ["behind db 1", "behind api 1"]);
        }
    }
}

#[test]
fn nothing_is_kept_from_a_run_inside_one_that_holds_something_elsewhere() {
    let mut machine = Machine::new();
    let mut inner = ticket(2, &[db()]);
    inner.shape.ancestors.push(id(7));
    machine.wait(1, &[db()]).arrive(inner);
    machine.0.held_up.insert(id(1), Blocked::no_capacity("here", Vec::new()));
    assert_eq!(machine.reason(2), "behind db 1");
    machine.0.holders_elsewhere.insert(id(7));
    assert!(machine.is_ready(2));
}
