//! Simulates twelve agents that build and test on 32 cores, to compare the real policy with no tool.
//!
//! With no tool, each agent starts its next run a pause after its last has ended. Every other rule gets the same
//! runs at the same times, so that each run can be compared with itself. To print the figures of all the rules:
//!
//! `SIMULATE_ALL=1 cargo test --lib simulation -- --nocapture`

mod machine;
mod workload;

use machine::{Rule, SimulatedMachine};
use workload::{Job, random_job};

const CORES: usize = 32;
const AGENTS: usize = 12;
const RUNS_EACH: usize = 100;

/// When each run arrived and how long it took, in seconds.
struct Outcome {
    arrivals: Vec<f64>,
    lengths: Vec<f64>,
    max_compilers: usize,
}

/// How one rule's runs compare with the same runs with no tool.
#[derive(Debug, Default)]
struct Comparison {
    /// The mean time to finish, as a share of that with no tool.
    mean: f64,
    /// The share of the runs that took more than 1.25 times as long.
    late: f64,
    /// The most times as long that any run took.
    worst: f64,
}

/// Plays the `jobs`, which are listed agent by agent. Without `arrivals`, each agent waits for its last run.
fn play(rule: Rule, jobs: &[Job], arrivals: Option<&[f64]>) -> Outcome {
    let mut machine = SimulatedMachine::new(rule);
    let mut due: Vec<(f64, usize)> = match arrivals {
        Some(arrivals) => arrivals.iter().copied().zip(0..).collect(),
        None => (0..jobs.len()).step_by(RUNS_EACH).map(|first| (jobs[first].pause, first)).collect(),
    };
    let mut outcome =
        Outcome { arrivals: vec![0.0; jobs.len()], lengths: vec![0.0; jobs.len()], max_compilers: 0 };
    let latest_first = |due: &mut Vec<(f64, usize)>| due.sort_by(|left, right| right.0.total_cmp(&left.0));
    latest_first(&mut due);
    let mut unfinished = jobs.len();
    while unfinished > 0 {
        while let Some((_, number)) = due.pop_if(|(time, _)| *time <= machine.now()) {
            outcome.arrivals[number] = machine.now();
            machine.arrive(number, &jobs[number]);
        }
        for number in machine.tick() {
            unfinished -= 1;
            outcome.lengths[number] = machine.now() - outcome.arrivals[number];
            let next = number + 1;
            if arrivals.is_none() && !next.is_multiple_of(RUNS_EACH) {
                due.push((machine.now() + jobs[next].pause, next));
                latest_first(&mut due);
            }
        }
    }
    Outcome { max_compilers: machine.max_compilers, ..outcome }
}

fn compare(own: &Outcome, no_tool: &Outcome) -> Comparison {
    let ratios: Vec<f64> = own.lengths.iter().zip(&no_tool.lengths).map(|(own, plain)| own / plain).collect();
    Comparison {
        mean: own.lengths.iter().sum::<f64>() / no_tool.lengths.iter().sum::<f64>(),
        late: ratios.iter().filter(|&&ratio| ratio > 1.25).count() as f64 / ratios.len() as f64,
        worst: ratios.iter().copied().fold(0.0, f64::max),
    }
}

/// Checks the policy on one seed, or with `SIMULATE_ALL` compares every rule over twelve.
///
/// The limits here only catch a change for the worse. One seed is too few to judge the targets by, since a single
/// crowded spell decides how many of its runs are late.
fn check_with_one_cold_build_in(cold_in: u32) {
    let (rules, seeds): (&[Rule], u32) = match std::env::var_os("SIMULATE_ALL") {
        Some(_) => (&[Rule::SmallestFirst, Rule::FairSojourn, Rule::CappedPools], 12),
        None => (&[Rule::SmallestFirst], 1),
    };
    let mut averages: Vec<Comparison> = rules.iter().map(|_| Comparison::default()).collect();
    for seed in 0..seeds {
        let mut rng = fastrand::Rng::with_seed(seed.into());
        let jobs: Vec<Job> = (0..AGENTS * RUNS_EACH).map(|_| random_job(&mut rng, cold_in)).collect();
        let no_tool = play(Rule::NoTool, &jobs, None);
        for (&rule, average) in rules.iter().zip(&mut averages) {
            let own = play(rule, &jobs, Some(&no_tool.arrivals));
            assert!(own.max_compilers <= 2 * CORES);
            let Comparison { mean, late, worst } = compare(&own, &no_tool);
            average.mean += mean / f64::from(seeds);
            average.late += late / f64::from(seeds);
            average.worst = average.worst.max(worst);
        }
    }
    for (rule, average) in rules.iter().zip(&averages) {
        println!("one run in {cold_in} is a cold build, {rule:?}: {average:.4?}");
    }
    let own = &averages[0];
    assert!(own.mean < 0.85 && own.late < 0.03, "{own:?}");
}

#[test]
fn runs_end_sooner_than_with_no_tool_and_hardly_any_later_on_a_busy_machine() {
    check_with_one_cold_build_in(20);
}

#[test]
fn runs_end_sooner_than_with_no_tool_and_hardly_any_later_on_a_full_machine() {
    check_with_one_cold_build_in(5);
}
