//! Property tests of `pick` and of the real queue, on seeded sequences of arrivals, grants and releases.

use std::time::Duration;

use marshal::pick::{
    self, Aging, Amount, Capacity, Counting, Exclusive, Holder, Job, Need, Ranked, Time, Window,
};
use marshal::queue::{self, Queue, Request};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::support::*;

/// Each resource with its capacity. The first is exclusive.
const RESOURCES: [(&str, u64); 3] = [("one", 1), ("two", 2), ("five", 5)];
/// Each window's limit and length in ticks.
const WINDOWS: [(u32, i64); 2] = [(6, 3), (15, 10)];

/// What one random request asks for.
#[derive(Debug, Clone, PartialEq)]
struct Demand {
    /// The units that it needs of each resource, which may be 0.
    units: [u64; 3],
    cost: u32,
    priority: i64,
}

fn requests() -> impl Strategy<Value = Demand> {
    ((0..=1_u64, 0..=2_u64, 0..=5_u64), 0..=4_u32, 0..2_i64).prop_map(|(units, cost, priority)| Demand {
        units: units.into(),
        cost,
        priority,
    })
}

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

impl Demand {
    fn needs(&self) -> impl Iterator<Item = ((&'static str, u64), u64)> {
        RESOURCES.into_iter().zip(self.units).filter(|(_, units)| *units > 0)
    }

    fn job(&self, id: usize, since: i64) -> Job {
        let needs = self.needs().map(|((name, _), units)| Need::new(name).units(units));
        Job::new(id.to_string(), needs.chain([Need::new("api").amount(self.cost)]))
            .priority(self.priority)
            .since(since)
    }

    fn flags(&self) -> String {
        self.needs().map(|((name, _), units)| format!("--resource {name}={units} ")).collect::<String>()
            + "--resource all"
    }
}

fn units_in_use<'a>(holders: impl IntoIterator<Item = &'a Demand>) -> [u64; 3] {
    holders
        .into_iter()
        .fold([0; 3], |sum, demand| std::array::from_fn(|index| sum[index] + demand.units[index]))
}

fn fits(used: [u64; 3]) -> bool {
    used.iter().zip(RESOURCES).all(|(used, (_, capacity))| *used <= capacity)
}

fn capacity(used: [u64; 3], spent: [u32; 2], now: i64) -> Capacity {
    let mut capacity = Capacity::default();
    capacity.exclusive.insert(
        "one".into(),
        if used[0] > 0 { Exclusive::held(Holder::default()) } else { Exclusive::default() },
    );
    for ((name, limit), used) in RESOURCES.into_iter().zip(used).skip(1) {
        capacity.counting.insert(name.into(), Counting::new(limit).held(Holder::default(), used));
    }
    let window = |((limit, length), spent): ((u32, i64), u32)| {
        Window::new("", limit.into(), spent.into(), now + length - now % length)
    };
    capacity.budget.insert("api".into(), WINDOWS.into_iter().zip(spent).map(window).collect());
    capacity
}

proptest! {
    #![proptest_config(seeded(200))]

    /// Each arrival is a demand, the tick at which it arrives, and the number of ticks that it runs.
    #[test]
    fn pick_passes_no_limit_and_admits_everyone_whole_and_equals_in_order(mut arrivals in vec((requests(), 0..20_i64, 1..4_i64), 1..30)) {
        arrivals.sort_by_key(|(_, since, _)| *since);
        let aging = Aging::new(2, None).unwrap();
        let mut granted_at = vec![None; arrivals.len()];
        let mut spent = [0; 2];
        for now in 0..400 {
            let used = |granted_at: &[Option<i64>]| {
                let running = arrivals.iter().zip(granted_at).filter(|((_, _, length), at)| at.is_some_and(|at| now < at + length));
                units_in_use(running.map(|((demand, _, _), _)| demand))
            };
            spent = std::array::from_fn(|index| if now % WINDOWS[index].1 == 0 { 0 } else { spent[index] });
            let waiting = arrivals.iter().enumerate().filter(|(id, (_, since, _))| *since <= now && granted_at[*id].is_none());
            let jobs: Vec<Job> = waiting.map(|(id, (demand, since, _))| demand.job(id, *since)).collect();

            let before = capacity(used(&granted_at), spent, now);
            let decision = pick::pick(&jobs, &before, |jobs, now| aging.order(jobs, now), |_, _| None, now.into()).unwrap();
            prop_assert_eq!(decision.granted.len() + decision.refused.len(), jobs.len());
            for grant in decision.granted {
                let id: usize = grant.job.parse().unwrap();
                let demand = &arrivals[id].0;
                prop_assert_eq!(grant.holds.len(), demand.needs().count() + 1);
                prop_assert!((0..id).all(|earlier| arrivals[earlier].0 != *demand || granted_at[earlier].is_some()));
                granted_at[id] = Some(now);
                spent = spent.map(|spent| spent + demand.cost);
            }
            prop_assert!(fits(used(&granted_at)) && spent.iter().zip(WINDOWS).all(|(spent, (limit, _))| *spent <= limit));
        }
        prop_assert!(granted_at.iter().all(Option::is_some));
    }

    #[test]
    fn a_refused_job_takes_nothing_from_the_others(requests in vec(requests(), 1..12)) {
        let decide = |jobs: &[Job]| pick::pick(jobs, &capacity([0; 3], [0; 2], 0), pick::as_given, |_, _| None, 0.into()).unwrap();
        let mut jobs: Vec<Job> = requests.iter().enumerate().map(|(id, demand)| demand.job(id, 0)).collect();
        let with_all = decide(&jobs);
        if let Some(refused) = with_all.refused.first() {
            jobs.retain(|job| job.id != refused.job);
        }
        prop_assert_eq!(decide(&jobs).granted, with_all.granted);
    }
}

proptest! {
    #![proptest_config(seeded(20))]

    /// After each request, the holder at a random position may release its slot.
    #[test]
    fn the_queue_grants_exactly_what_fits(moves in vec((requests(), 0..4_usize), 1..25)) {
        let folder = tempfile::tempdir().unwrap();
        let queue = Queue::at(folder.path()).unwrap();
        let mut holders = Vec::new();
        let mut spent = 0;
        for (demand, releasing) in moves {
            let budget = queue::Need::new("api").window(queue::Window::new(15, Duration::from_secs(3600))).amount(demand.cost);
            let needs = demand.needs().map(|((name, capacity), units)| queue::Need::new(name).capacity(capacity).units(units));
            let answer = queue.try_acquire(&needs.chain([budget]).fold(Request::new("a test"), Request::need));

            let has_room = fits(units_in_use(holders.iter().map(|(demand, _)| demand).chain([&demand])));
            prop_assert_eq!(answer.is_ok(), has_room && spent + demand.cost <= 15, "{:?}", answer);
            if let Ok(guard) = answer {
                spent += demand.cost;
                holders.push((demand, guard));
            }
            if releasing < holders.len() {
                drop(holders.remove(releasing));
            }
        }
    }
}

proptest! {
    #![proptest_config(Config { max_shrink_iters: 0, ..seeded(4) })]

    #[test]
    fn real_waiters_are_all_admitted_and_equals_in_order(kinds in vec(requests(), 3), arrivals in vec(0..3_usize, 10)) {
        let world = World::with("[resources]\none.exclusive = true\ntwo.capacity = 2\nfive.capacity = 5\nall = {}");
        let _blocker = world.holder("blocker", "--resource one --resource two=2 --resource five=5");
        // Each kind needs the exclusive resource, so the commands run in the order of their grants.
        let kinds: Vec<Demand> = kinds.into_iter().map(|demand| Demand { units: [1, demand.units[1], demand.units[2]], ..demand }).collect();
        let names: Vec<String> = arrivals.iter().enumerate().map(|(index, kind)| format!("{kind}-{index}")).collect();
        let flags = |kind: usize| format!("{} --priority {}", kinds[kind].flags(), kinds[kind].priority * 10);
        let mut waiters: Vec<Process> = names.iter().zip(&arrivals).map(|(name, &kind)| world.waiter(name, &flags(kind))).collect();

        world.release(&(names.join(" ") + " blocker"));
        for waiter in &mut waiters {
            waiter.finish().passes();
        }
        for kind in ["0", "1", "2"] {
            let order = world.order();
            prop_assert!(order.split(' ').filter(|name| name.starts_with(kind)).eq(names.iter().filter(|name| name.starts_with(kind))), "{}", order);
        }
    }
}

#[test]
fn a_rank_must_hold_each_job_exactly_once() {
    let jobs = [Job::new("a", []), Job::new("b", [])];
    for indices in [&[0][..], &[0, 0], &[0, 1, 1], &[0, 2]] {
        let rank =
            |_: &[Job], _| indices.iter().map(|&index| Ranked::new(index, pick::Rank::new(0))).collect();
        assert!(pick::pick(&jobs, &Capacity::default(), rank, |_, _| None, Time::from(0)).is_err());
    }
}

#[test]
fn cost_is_asked_once_and_only_for_a_budget_with_no_amount() {
    let jobs = [
        Job::new("a", [Need::new("api"), Need::new("api"), Need::new("two")]),
        Job::new("b", [Need::new("api").amount(3)]),
    ];
    let mut asked = Vec::new();
    let cost = |job: &Job, resource: &str| {
        asked.push(format!("{} {resource}", job.id));
        Some(Amount::from(4))
    };
    let decision =
        pick::pick(&jobs, &capacity([0; 3], [0; 2], 0), pick::as_given, cost, Time::from(0)).unwrap();
    assert_eq!((asked, decision.refused[0].job.as_str()), (vec!["a api".to_owned()], "b"));
}

#[test]
fn reconcile_moves_every_window_by_the_difference_and_reports_the_drift() {
    let windows = [Window::new("", 10.into(), 5.into(), 0), Window::new("", 10.into(), 1.into(), 0)];
    let outcome = |estimated: u32, actual: u32| {
        let reconciled = pick::reconcile(&windows, estimated.into(), actual.into(), 0.5);
        (
            reconciled.windows.iter().map(|window| window.spent.to_f64()).collect(),
            reconciled.drift,
            reconciled.beyond_tolerance,
        )
    };
    assert_eq!(outcome(4, 1), (vec![2.0, 0.0], 0.75, true));
    assert_eq!(outcome(4, 6), (vec![7.0, 3.0], 0.5, false));
    assert_eq!(outcome(0, 3), (vec![8.0, 4.0], 1.0, true));
    assert_eq!(outcome(0, 0), (vec![5.0, 1.0], 0.0, false));
}
