//! Properties that must hold for random, seeded histories of arrivals, grants and releases.

use std::collections::BTreeMap;
use std::time::Duration;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngSeed};

use super::support::*;
use crate::model::{LaneSet, Need, Ticket};
use crate::pick::{self, Aging, Amount};
use crate::policy::{self, Answer, Asker, Verdict};

/// The name and the usual capacity of each resource, from scarce to plentiful.
const RESOURCES: [(&str, u64); 3] = [("one", 1), ("two", 2), ("five", 5)];
/// The budget's limit.
const LIMIT: u32 = 20;

/// A kind of run that arrives in the queue.
#[derive(Debug, Clone)]
struct Arrival {
    /// How many units it needs of each resource, or 0 if it does not need that one.
    units: [u64; 3],
    /// How far the capacities that it declares lie above the usual ones.
    leniency: u64,
    cost: u32,
    priority: i32,
}

#[derive(Debug, Clone)]
enum Event {
    Arrives(Arrival),
    ArrivesInside(Index, Arrival),
    ReadsQueue(Index),
    Ends(Index),
    SecondsPass(u64),
}

fn arrivals() -> impl Strategy<Value = Arrival> {
    let units = (0..=1_u64, 0..=2_u64, 0..=5_u64);
    (units, prop_oneof![4 => Just(0), 1 => Just(1)], prop_oneof![Just(0), 1..=6_u32], -2..=2).prop_map(
        |(units, leniency, cost, priority)| Arrival { units: units.into(), leniency, cost, priority },
    )
}

/// Generates histories from only a few kinds of run, so that the queue has several tickets of one shape.
fn histories() -> impl Strategy<Value = Vec<Event>> {
    vec(arrivals(), 1..5).prop_flat_map(|kinds| {
        let kind = proptest::sample::select(kinds);
        let event = prop_oneof![
            4 => kind.clone().prop_map(Event::Arrives),
            1 => (any::<Index>(), kind).prop_map(|(parent, kind)| Event::ArrivesInside(parent, kind)),
            5 => any::<Index>().prop_map(Event::ReadsQueue),
            1 => any::<Index>().prop_map(Event::Ends),
            1 => (1..100_u64).prop_map(Event::SecondsPass),
        ];
        vec(event, 1..60)
    })
}

impl Arrival {
    fn needs(&self) -> Vec<Need> {
        let wanted = RESOURCES.into_iter().zip(self.units).filter(|(_, units)| *units > 0);
        let needs = wanted.map(|((name, capacity), units)| match name {
            "one" if self.leniency == 0 => Need::new(name).exclusive(),
            _ => counted(name, units, capacity + self.leniency),
        });
        needs.chain((self.cost > 0).then(|| budget(self.cost, LIMIT))).collect()
    }

    fn ticket(&self, number: usize, ancestors: &[usize]) -> Ticket {
        let mut ticket = nested(number, &self.needs(), ancestors);
        ticket.name.priority = self.priority;
        ticket
    }

    /// Returns the same run with the usual capacities and no budget.
    fn plain(self) -> Self {
        Self { leniency: 0, cost: 0, ..self }
    }
}

/// Plays a history. It calls `granted` after each grant, when the new holder is last among the holders.
fn play(history: &[Event], mut granted: impl FnMut(&Machine)) -> Machine {
    let mut machine = Machine::new();
    for (serial, event) in history.iter().enumerate() {
        let holders = &machine.0.holders;
        let waiting = machine.waiting();
        match event {
            Event::Arrives(arrival) => _ = machine.arrive(arrival.ticket(serial, &[])),
            Event::ArrivesInside(parent, arrival) if !holders.is_empty() => {
                let parent = parent.get(holders);
                let ancestors = numbers(&[&[parent.id()], &parent.shape.ancestors[..]].concat());
                machine.arrive(arrival.ticket(serial, &ancestors));
            }
            Event::ReadsQueue(waiter) if !waiting.is_empty() => {
                let waiter = *waiter.get(&waiting);
                match machine.answer(waiter) {
                    Answer::Admit(_) => {
                        machine.admit(waiter);
                        granted(&machine);
                    }
                    Answer::Refuse(_) => _ = machine.leave(waiter),
                    _ => {}
                }
            }
            Event::Ends(holder) if !holders.is_empty() => _ = machine.leave(number(holder.get(holders).id())),
            Event::SecondsPass(seconds) => _ = machine.pass(Duration::from_secs(*seconds), &[]),
            _ => {}
        }
    }
    machine
}

fn lanes_of<'a>(holder: &'a Ticket, need: &Need) -> Option<&'a LaneSet> {
    holder.held().find(|(held, _)| held.resource == need.resource).map(|(_, lanes)| lanes)
}

fn assert_newest_fits(machine: &Machine) {
    let (newest, earlier) = machine.0.holders.split_last().unwrap();
    for (need, lanes) in newest.held() {
        assert_eq!(lanes.count(), need.demand.units);
        let sharers: Vec<&Ticket> =
            earlier.iter().filter(|other| other.need(&need.resource).is_some()).collect();
        for other in sharers.iter().filter(|other| !newest.shape.ancestors.contains(&other.id())) {
            assert!(!lanes.overlaps(lanes_of(other, need).unwrap()), "only an ancestor's lanes are shared");
        }
        let before = LaneSet::union(sharers.iter().filter_map(|other| lanes_of(other, need)));
        let in_use = LaneSet::union([&before, lanes]).count();
        // A borrower that adds no unit leaves the resource as it was.
        if in_use > before.count() && need.limits.is_counted() {
            let declared = sharers.iter().filter_map(|other| other.need(&need.resource)).chain([need]);
            let strictest = declared.map(|need| need.limits.capacity.unwrap_or(1)).min().unwrap();
            assert!(in_use <= strictest, "{in_use} of `{}` are in use", need.name());
        }
    }
}

/// Summarizes the answer that each waiter gets when it asks.
fn answers(machine: &Machine, ask: impl Fn(usize) -> Answer) -> BTreeMap<usize, String> {
    let summarize = |waiter| match ask(waiter) {
        Answer::Admit(admission) => format!("{:?}", admission.grant.lanes),
        Answer::Wait(instructions) => {
            format!("{} {}", instructions.wait.blocked.kind(), instructions.wait.position)
        }
        Answer::Refuse(blocked) => blocked.kind().to_owned(),
        other => panic!("{other:?}"),
    };
    machine.waiting().into_iter().map(|waiter| (waiter, summarize(waiter))).collect()
}

proptest! {
    #![proptest_config(Config { cases: 200, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn never_over_capacity_or_over_budget(history in histories()) {
        // No history lasts as long as a window.
        prop_assume!(history.iter().filter(|event| matches!(event, Event::SecondsPass(_))).count() < 36);
        let mut spent = Amount::ZERO;
        play(&history, |machine| {
            assert_newest_fits(machine);
            let costs = machine.0.holders.last().unwrap().budgets().map(|need| need.demand.amount);
            spent = costs.fold(spent, Amount::saturating_add);
        });
        prop_assert!(spent <= LIMIT.into());
    }

    /// Two runs arrive each minute for ever, and each holds for one to three minutes.
    #[test]
    fn nobody_starves(victim in arrivals(), stream in vec((arrivals(), 1..=3_usize), 1..5)) {
        // At most 16 runs can be ahead of the victim. Each may wait three minutes for each resource, and
        // then run for three.
        const LATEST: usize = 17 * (3 * 3 + 3);
        let kind = |number: usize| stream[number % stream.len()].clone();
        let (mut machine, mut ends) = (Machine::new(), BTreeMap::new());
        for minute in 0..LATEST {
            for (holder, _) in ends.extract_if(.., |_, end| *end == minute) {
                machine.leave(holder);
            }
            for number in [2 * minute + 1, 2 * minute + 2] {
                machine.arrive(kind(number).0.plain().ticket(number, &[]));
            }
            if minute == 2 {
                machine.arrive(Arrival { priority: -2, ..victim.clone().plain() }.ticket(0, &[]));
            }
            while let Some(ready) = machine.first_ready() {
                if ready == 0 {
                    return Ok(());
                }
                machine.admit(ready);
                ends.insert(ready, minute + kind(ready).1);
            }
            machine.pass(MINUTE, &[]);
        }
        prop_assert!(false, "it still waits: {}", machine.reason(0));
    }

    /// Those that wait for the scarce resource change nothing for those that do not need it.
    #[test]
    fn no_convoy(waiters in vec((arrivals(), any::<bool>()), 1..12)) {
        let (mut crowded, mut clear) = (Machine::new(), Machine::new());
        for machine in [&mut crowded, &mut clear] {
            machine.hold(100, &[Need::new("one").exclusive()]);
        }
        for (number, (arrival, is_stuck)) in waiters.into_iter().enumerate() {
            let mut arrival = arrival.plain();
            arrival.units[0] = is_stuck.into();
            crowded.arrive(arrival.ticket(number, &[]));
            if !is_stuck {
                clear.arrive(arrival.ticket(number, &[]));
            }
        }
        for waiter in clear.waiting() {
            prop_assert_eq!(crowded.is_ready(waiter), clear.is_ready(waiter));
        }
    }

    #[test]
    fn a_minute_of_waiting_is_worth_a_point_of_priority(lead in 0..10_i32, base in -5..5_i32, seconds in 0..700_u64) {
        let mut machine = Machine::new();
        let with_priority = |number, priority| Arrival { units: [1, 0, 0], leniency: 0, cost: 0, priority }.ticket(number, &[]);
        machine.arrive(with_priority(1, base)).pass(Duration::from_secs(seconds), &[]).arrive(with_priority(2, base + lead));
        let has_caught_up = seconds >= 60 * lead as u64;
        prop_assert_eq!((machine.is_ready(1), machine.is_ready(2)), (has_caught_up, !has_caught_up));
    }

    /// Each process lists the folders in its own order, and reads different tickets.
    #[test]
    fn every_process_finds_the_same_order_and_verdicts(history in histories(), swaps in vec(any::<Index>(), 60)) {
        let machine = play(&history, |_| {});
        let mut shuffled = machine.clone();
        shuffled.0.holders.reverse();
        for (index, other) in swaps.iter().enumerate().take(machine.0.waiters.len()) {
            shuffled.0.waiters.swap(index, other.index(machine.0.waiters.len()));
        }
        let order_of = |snapshot: &_| policy::decide(snapshot).map(|decision| decision.entries.iter().map(|entry| number(entry.id())).collect::<Vec<_>>());
        for waiter in machine.waiting() {
            prop_assert_eq!(ask_lazily(&shuffled.0, Some(id(waiter)), order_of).answer, machine.order());
        }

        let with_all_read = |waiter| policy::answer(&machine.0, &Asker { id: id(waiter), deadline: None, short_of: None, was_woken: false }).unwrap();
        prop_assert_eq!(answers(&machine, |waiter| shuffled.answer(waiter)), answers(&machine, with_all_read));
        // `status` reads every ticket, and must agree too.
        for entry in policy::decide(&machine.0).unwrap().entries {
            prop_assert_eq!(matches!(entry.verdict, Verdict::Ready(_)), shuffled.is_ready(number(entry.id())));
        }
    }

    #[test]
    fn the_order_is_the_public_aging_rank(waiters in vec((-2..=2_i32, 0..90_000_u64), 1..20)) {
        let (mut machine, mut jobs) = (Machine::new(), Vec::new());
        let milliseconds = |machine: &Machine| machine.0.now.moment.nanos() as f64 / 1e6;
        for (number, (priority, gap)) in waiters.into_iter().enumerate() {
            machine.arrive(Arrival { units: [0; 3], leniency: 0, cost: 0, priority }.ticket(number, &[]));
            jobs.push(pick::Job::new(number.to_string(), []).priority(priority.into()).since(milliseconds(&machine)));
            machine.pass(Duration::from_millis(gap), &[]);
        }
        let ranked = Aging::new(60_000, None).unwrap().order(&jobs, milliseconds(&machine).into());
        prop_assert_eq!(machine.order(), ranked.iter().map(|ranked| ranked.index).collect::<Vec<_>>());
    }

    #[test]
    fn a_lone_waiter_gets_the_answer_of_pick(held in 0..=5_u64, units in 1..=5_u64, spent in 0..=LIMIT, cost in 0..=LIMIT) {
        let mut machine = Machine::new();
        let holding = (held > 0).then(|| counted("five", held, 5));
        machine.hold(0, &Vec::from_iter(holding.into_iter().chain([budget(spent, LIMIT)])));
        machine.wait(1, &[counted("five", units, 5), budget(cost, LIMIT)]);

        let mut capacity = pick::Capacity::default();
        capacity.counting.insert("five".into(), pick::Counting::new(5).held(Default::default(), held));
        capacity.budget.insert("api".into(), vec![pick::Window::new("", LIMIT.into(), spent.into(), 1)]);
        let job = pick::Job::new("", [pick::Need::new("api").amount(cost), pick::Need::new("five").units(units)]);
        let refused = pick::pick(&[job], &capacity, pick::as_given, |_, _| None, 0.into()).unwrap().refused;
        let short_of = (!machine.is_ready(1)).then(|| machine.instructions(1).short_of.name);
        prop_assert_eq!(short_of.as_deref(), refused.first().map(|refused| refused.blocked.resource()));
    }
}
