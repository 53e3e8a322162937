//! Twelve agents on 32 cores, with the real pacing policy beside fixed slots.
//!
//! A compiler is one thread, and those that run share the cores evenly. A build is a list of layers,
//! each of which needs the one before. To print the figures:
//! `cargo test --lib simulation -- --nocapture`.

use std::collections::VecDeque;
use std::time::Duration;

use proptest::prelude::RngExt;
use proptest::test_runner::{RngAlgorithm, TestRng};

use super::pacing::{paced_run, turned_away};
use super::support::{START, id, number};
use crate::model::{CompileKind, Compiler, RunUsage, Usage};
use crate::policy::{self, PaceSnapshot};

const CORES: usize = 32;
const AGENTS: usize = 12;
const BUILDS_EACH: usize = 24;
/// Cargo also takes this long between one compiler and the next.
const TICK: Duration = Duration::from_millis(50);

#[derive(Debug, Clone, Copy, PartialEq)]
enum Rule {
    NoTool,
    /// So many builds at once, in order of arrival, each as wide as it likes.
    Slots(usize),
    Paced,
}

#[derive(Clone)]
struct Build {
    /// The agent thinks for this long first.
    pause: Duration,
    is_edit: bool,
    /// The CPU time of each compiler.
    layers: VecDeque<Vec<Duration>>,
}

struct Going {
    agent: usize,
    run: usize,
    build: Build,
    began: Duration,
    has_slot: bool,
    /// The compilers of its layer that cargo has yet to start.
    to_start: Vec<Duration>,
    held_back: Duration,
}

#[derive(Debug, Default)]
struct Figures {
    /// In line, or with no compiler let through.
    waits: Vec<f64>,
    edits: Vec<f64>,
    cold_builds: Vec<f64>,
    /// Core-seconds unused while some compiler was ready and was not let run, and all core-seconds.
    idle: f64,
    all: f64,
    most_compilers: usize,
}

struct Simulation {
    rule: Rule,
    now: Duration,
    /// What each agent has yet to build, and when its last build ended. None while one is going.
    agents: Vec<(VecDeque<Build>, Option<Duration>)>,
    going: Vec<Going>,
    pace: PaceSnapshot,
    /// For each of the snapshot's compilers.
    work_left: Vec<Duration>,
    runs_begun: usize,
    figures: Figures,
}

/// One in `cold_in` is cold: some 250 crates, in layers that narrow to a few large ones.
fn build(rng: &mut TestRng, cold_in: u32) -> Build {
    let is_edit = rng.random_range(0..cold_in) > 0;
    let widths: &[usize] = if is_edit { &[1, 2] } else { &[110, 60, 40, 20, 10, 5, 2, 1] };
    let mut layer = |(depth, &width): (usize, &usize)| {
        let longest_ms = if is_edit { 1500 } else { 3000 + 1000 * depth as u64 };
        (0..width).map(|_| Duration::from_millis(rng.random_range(200..longest_ms))).collect()
    };
    let layers = widths.iter().enumerate().map(&mut layer).collect();
    Build { pause: Duration::from_millis(rng.random_range(2000..20_000)), is_edit, layers }
}

impl Simulation {
    fn run(rule: Rule, cold_in: u32) -> Figures {
        let mut rng = TestRng::from_seed(RngAlgorithm::ChaCha, &[1; 32]);
        let agent = |_| ((0..BUILDS_EACH).map(|_| build(&mut rng, cold_in)).collect(), Some(Duration::ZERO));
        let (runs, tallies, compilers, going, work_left, figures) = Default::default();
        let pace = PaceSnapshot { now: START.moment, runs, tallies, compilers, free_bytes: None };
        let agents = (0..AGENTS).map(agent).collect();
        let mut simulation =
            Self { rule, now: Duration::ZERO, agents, going, pace, work_left, runs_begun: 0, figures };
        while simulation.agents.iter().any(|(left, ended)| !left.is_empty() || ended.is_none()) {
            simulation.begin_builds();
            simulation.call_compilers();
            simulation.let_through();
            simulation.work();
        }
        simulation.figures
    }

    fn begin_builds(&mut self) {
        for (agent, (left, ended)) in self.agents.iter_mut().enumerate() {
            let is_due = |build: &mut Build| ended.is_some_and(|ended| self.now >= ended + build.pause);
            if left.front_mut().is_some_and(is_due) {
                (*ended, self.runs_begun) = (None, self.runs_begun + 1);
                let (run, build) = (self.runs_begun, left.pop_front().unwrap());
                self.pace.runs.push(unbounded(paced_run(run, CORES as u32)));
                let (to_start, held_back) = Default::default();
                self.going.push(Going {
                    agent,
                    run,
                    build,
                    began: self.now,
                    has_slot: false,
                    to_start,
                    held_back,
                });
            }
        }
        let slots = if let Rule::Slots(slots) = self.rule { slots } else { AGENTS };
        self.going.iter_mut().take(slots).for_each(|going| going.has_slot = true);
    }

    /// Each cargo keeps up to a compiler a core going.
    fn call_compilers(&mut self) {
        let (now, usage) = (self.pace.now, Usage::at_start(self.pace.now));
        for going in &mut self.going {
            let called = self.pace.of_run(id(going.run)).count();
            if called == 0 && going.to_start.is_empty() {
                going.to_start = going.build.layers.pop_front().unwrap_or_default();
            }
            let more = if going.has_slot { going.to_start.len().min(CORES - called) } else { 0 };
            for work in going.to_start.drain(..more) {
                let kind = if going.build.is_edit { CompileKind::Rebuild } else { CompileKind::Dependency };
                self.pace.compilers.push(turned_away(going.run, kind, now));
                self.work_left.push(work);
            }
        }
        self.pace.compilers.iter_mut().for_each(|compiler| compiler.usage = usage);
    }

    fn let_through(&mut self) {
        let waiting = (0..self.work_left.len()).filter(|&index| self.pace.compilers[index].started.is_none());
        let mut starting: Vec<usize> = waiting.collect();
        if self.rule == Rule::Paced && !starting.is_empty() {
            let verdicts = policy::pace(&self.pace).into_iter();
            starting =
                verdicts.filter(|(_, hindrance)| hindrance.is_none()).map(|(index, _)| index).collect();
        }
        for index in starting {
            let tally = self.pace.after_start(self.pace.compilers[index].run);
            self.pace.set_tally(tally);
            self.pace.compilers[index].started = Some(self.pace.now);
        }
    }

    fn work(&mut self) {
        let is_running = |compiler: &Compiler| compiler.started.is_some();
        let running = self.pace.compilers.iter().filter(|one| is_running(one)).count();
        let in_line = self.going.iter().filter(|going| !going.has_slot).map(|going| going.to_start.len());
        let ready = self.pace.compilers.len() - running + in_line.sum::<usize>();
        self.figures.idle += CORES.saturating_sub(running).min(ready) as f64 * TICK.as_secs_f64();
        self.figures.all += CORES as f64 * TICK.as_secs_f64();
        self.figures.most_compilers = self.figures.most_compilers.max(running);
        for going in self.going.iter_mut().filter(|going| !self.pace.of_run(id(going.run)).any(is_running)) {
            going.held_back += TICK;
        }

        self.now += TICK;
        self.pace.now = START.moment + self.now;
        let share = TICK.mul_f64((CORES as f64 / running as f64).min(1.0));
        for index in (0..self.work_left.len()).rev() {
            if is_running(&self.pace.compilers[index]) {
                self.work_left[index] = self.work_left[index].saturating_sub(share);
            }
            if self.work_left[index].is_zero() {
                self.work_left.remove(index);
                let ended = self.pace.compilers.remove(index);
                self.pace.set_tally(self.pace.after_end(&ended));
            }
        }
        self.end_builds();
    }

    fn end_builds(&mut self) {
        let is_over = |going: &mut Going| {
            going.build.layers.is_empty()
                && going.to_start.is_empty()
                && self.pace.of_run(id(going.run)).next().is_none()
        };
        for going in self.going.extract_if(.., is_over).collect::<Vec<_>>() {
            self.pace.runs.retain(|run| number(run.ticket) != going.run);
            self.pace.tallies.retain(|tally| number(tally.run) != going.run);
            self.agents[going.agent].1 = Some(self.now);
            self.figures.waits.push(going.held_back.as_secs_f64());
            let lengths =
                if going.build.is_edit { &mut self.figures.edits } else { &mut self.figures.cold_builds };
            lengths.push((self.now - going.began).as_secs_f64());
        }
    }
}

fn unbounded(mut run: RunUsage) -> RunUsage {
    run.pacing.iter_mut().for_each(|pacing| pacing.memory_capacity = None);
    run
}

fn mean(figures: &[f64]) -> f64 {
    figures.iter().sum::<f64>() / figures.len() as f64
}

impl Figures {
    fn mean_build(&self) -> f64 {
        mean(&[self.edits.as_slice(), &self.cold_builds].concat())
    }
}

#[test]
fn pacing_keeps_edits_quick_and_the_cores_busy_with_few_compilers() {
    for cold_in in [20, 5] {
        println!("one build in {cold_in} is cold");
        let all = [Rule::NoTool, Rule::Slots(2), Rule::Slots(CORES / 4), Rule::Paced].map(|rule| {
            let figures = Simulation::run(rule, cold_in);
            let Figures { waits, edits, cold_builds, idle, all, most_compilers } = &figures;
            println!(
                "{rule:?}: mean wait {:.1} s, idle CPU {:.1}%, an edit {:.1} s, a cold build {:.0} s, \
                 any build {:.1} s, at most {most_compilers} compilers",
                mean(waits),
                100.0 * idle / all,
                mean(edits),
                mean(cold_builds),
                figures.mean_build(),
            );
            assert_eq!(waits.len(), AGENTS * BUILDS_EACH);
            figures
        });
        let [others @ .., paced] = &all;
        assert!(others.iter().all(|other| mean(&paced.edits) < mean(&other.edits)));
        assert!(others.iter().all(|other| paced.mean_build() < other.mean_build()));
        assert!(paced.idle / paced.all < 0.02);
        assert!(paced.most_compilers <= CORES * 3 / 2);
    }
}
