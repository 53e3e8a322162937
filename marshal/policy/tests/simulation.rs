//! Simulates twelve agents that build on 32 cores, to compare the real pacing policy with fixed slots and
//! with no tool.
//!
//! Each compiler is one thread, and the running ones share the cores evenly. A build is a list of layers of
//! crates, and each layer needs the one before. To print the figures, run `cargo test --lib simulation --
//! --nocapture`.
//!
//! A compiler is one thread, and those that run share the cores evenly. A build is a list of layers,
//! each of which needs the one before. To print the figures:
//! `cargo test --lib simulation -- --nocapture`.

use std::collections::VecDeque;
use std::time::Duration;

use proptest::prelude::RngExt;
use proptest::test_runner::{RngAlgorithm, TestRng};

use super::pacing::{denied_compiler, paced_run};
use super::support::{START, id, number};
use crate::model::{CompileKind, Compiler, RunUsage, Usage};
use crate::policy::{self, PaceSnapshot};

const CORES: usize = 32;
const AGENTS: usize = 12;
const BUILDS_EACH: usize = 24;
/// The step of the simulated clock. Cargo also takes this long between one compiler and the next.
const TICK: Duration = Duration::from_millis(50);

/// How the simulated machine decides who may compile.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Rule {
    NoTool,
    /// This many builds run at once, in order of arrival, each with as many compilers as it likes.
    GrantVariables(usize),
    Paced,
}

#[derive(Clone)]
struct Build {
    /// How long the agent thinks before it starts this build.
    pause: Duration,
    is_edit: bool,
    /// The CPU time of each compiler, layer by layer.
    layers: VecDeque<Vec<Duration>>,
}

/// A build that has been started.
struct ActiveBuild {
    agent: usize,
    run: usize,
    build: Build,
    began: Duration,
    has_placeholder: bool,
    /// The compilers of its present layer that cargo has not started yet.
    to_start: Vec<Duration>,
    held_back: Duration,
}

/// The results of one simulation. Times are in seconds.
#[derive(Debug, Default)]
struct Figures {
    /// How long each build was in the queue or had no compiler running.
    waits: Vec<f64>,
    edits: Vec<f64>,
    cold_builds: Vec<f64>,
    /// The core-seconds that went unused while some compiler was ready and was not allowed to run.
    idle: f64,
    /// All the core-seconds.
    all: f64,
    max_compilers: usize,
}

struct Simulation {
    rule: Rule,
    now: Duration,
    /// The builds that each agent has left, and when its last one ended. The time is `None` while it
    /// builds.
    agents: Vec<(VecDeque<Build>, Option<Duration>)>,
    active: Vec<ActiveBuild>,
    pace: PaceSnapshot,
    /// The CPU time that each of the snapshot's compilers still needs.
    work_left: Vec<Duration>,
    runs_begun: usize,
    figures: Figures,
}

/// Makes a random build. One in `cold_in` is cold, with some 250 crates in layers that narrow to a few
/// large ones.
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
        let mut simulation = Self {
            rule,
            now: Duration::ZERO,
            agents: (0..AGENTS).map(agent).collect(),
            active: Vec::new(),
            pace: PaceSnapshot {
                now: START.moment,
                runs: Vec::new(),
                compile_totals: Vec::new(),
                compilers: Vec::new(),
                free_bytes: None,
            },
            work_left: Vec::new(),
            runs_begun: 0,
            figures: Figures::default(),
        };
        while simulation.agents.iter().any(|(left, ended)| !left.is_empty() || ended.is_none()) {
            simulation.begin_builds();
            simulation.call_compilers();
            simulation.start_compilers();
            simulation.work();
        }
        simulation.figures
    }

    fn begin_builds(&mut self) {
        for (agent, (left, ended)) in self.agents.iter_mut().enumerate() {
            let is_due = |build: &mut Build| ended.is_some_and(|ended| self.now >= ended + build.pause);
            if left.front_mut().is_some_and(is_due) {
                *ended = None;
                self.runs_begun += 1;
                let run = self.runs_begun;
                self.pace.runs.push(without_memory_limit(paced_run(run, CORES as u32)));
                self.active.push(ActiveBuild {
                    agent,
                    run,
                    build: left.pop_front().unwrap(),
                    began: self.now,
                    has_placeholder: false,
                    to_start: Vec::new(),
                    held_back: Duration::ZERO,
                });
            }
        }
        let slots = if let Rule::GrantVariables(slots) = self.rule { slots } else { AGENTS };
        for active in self.active.iter_mut().take(slots) {
            active.has_placeholder = true;
        }
    }

    /// Has each cargo start compilers, up to one for each core.
    fn call_compilers(&mut self) {
        let now = self.pace.now;
        for active in &mut self.active {
            let called = self.pace.compilers_of(id(active.run)).count();
            if called == 0 && active.to_start.is_empty() {
                active.to_start = active.build.layers.pop_front().unwrap_or_default();
            }
            let more = if active.has_placeholder { active.to_start.len().min(CORES - called) } else { 0 };
            for work in active.to_start.drain(..more) {
                let kind = if active.build.is_edit { CompileKind::Rebuild } else { CompileKind::Dependency };
                self.pace.compilers.push(denied_compiler(active.run, kind, now));
                self.work_left.push(work);
            }
        }
        for compiler in &mut self.pace.compilers {
            compiler.usage = Usage::at_start(now);
        }
    }

    /// Starts the waiting compilers that the rule allows.
    fn start_compilers(&mut self) {
        let waiting = (0..self.work_left.len()).filter(|&index| self.pace.compilers[index].started.is_none());
        let mut starting: Vec<usize> = waiting.collect();
        if self.rule == Rule::Paced && !starting.is_empty() {
            let verdicts = policy::pace(&self.pace).into_iter();
            starting =
                verdicts.filter(|(_, obstacle_of)| obstacle_of.is_none()).map(|(index, _)| index).collect();
        }
        for index in starting {
            let totals = self.pace.after_start(self.pace.compilers[index].run);
            self.pace.set_totals(totals);
            self.pace.compilers[index].started = Some(self.pace.now);
        }
    }

    /// Advances the clock by one tick, and ends the compilers and builds that are done.
    fn work(&mut self) {
        let is_running = |compiler: &Compiler| compiler.started.is_some();
        let running = self.pace.compilers.iter().filter(|compiler| is_running(compiler)).count();
        let queued =
            self.active.iter().filter(|active| !active.has_placeholder).map(|active| active.to_start.len());
        let ready = self.pace.compilers.len() - running + queued.sum::<usize>();
        self.figures.idle += CORES.saturating_sub(running).min(ready) as f64 * TICK.as_secs_f64();
        self.figures.all += CORES as f64 * TICK.as_secs_f64();
        self.figures.max_compilers = self.figures.max_compilers.max(running);
        for active in
            self.active.iter_mut().filter(|active| !self.pace.compilers_of(id(active.run)).any(is_running))
        {
            active.held_back += TICK;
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
                self.pace.set_totals(self.pace.after_end(&ended));
            }
        }
        self.end_builds();
    }

    fn end_builds(&mut self) {
        let is_over = |active: &mut ActiveBuild| {
            active.build.layers.is_empty()
                && active.to_start.is_empty()
                && self.pace.compilers_of(id(active.run)).next().is_none()
        };
        for active in self.active.extract_if(.., is_over).collect::<Vec<_>>() {
            self.pace.runs.retain(|run| number(run.ticket) != active.run);
            self.pace.compile_totals.retain(|totals| number(totals.run) != active.run);
            self.agents[active.agent].1 = Some(self.now);
            self.figures.waits.push(active.held_back.as_secs_f64());
            let lengths =
                if active.build.is_edit { &mut self.figures.edits } else { &mut self.figures.cold_builds };
            lengths.push((self.now - active.began).as_secs_f64());
        }
    }
}

fn without_memory_limit(mut run: RunUsage) -> RunUsage {
    if let Some(pacing) = &mut run.pacing {
        pacing.memory_capacity = None;
    }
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
        let all = [Rule::NoTool, Rule::GrantVariables(2), Rule::GrantVariables(CORES / 4), Rule::Paced].map(
            |rule| {
                let figures = Simulation::run(rule, cold_in);
                let Figures { waits, edits, cold_builds, idle, all, max_compilers } = &figures;
                println!(
                    "{rule:?}: mean wait {:.1} s, idle CPU {:.1}%, an edit {:.1} s, a cold build {:.0} s, \
                 any build {:.1} s, at most {max_compilers} compilers",
                    mean(waits),
                    100.0 * idle / all,
                    mean(edits),
                    mean(cold_builds),
                    figures.mean_build(),
                );
                assert_eq!(waits.len(), AGENTS * BUILDS_EACH);
                figures
            },
        );
        let [others @ .., paced] = &all;
        assert!(others.iter().all(|other| mean(&paced.edits) < mean(&other.edits)));
        assert!(others.iter().all(|other| paced.mean_build() < other.mean_build()));
        assert!(paced.idle / paced.all < 0.02);
        assert!(paced.max_compilers <= CORES * 3 / 2);
    }
}
