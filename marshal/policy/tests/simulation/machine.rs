//! A machine whose runs are started and paced by the real policy, and whose threads share the cores evenly.

use std::time::Duration;

use super::CORES;
use super::workload::{Job, Work};
use crate::model::{
    CommandSize, CompileKind, Moment, Need, Pacing, RunSize, RunUsage, Seniority, ShapeHash, Ticket, Usage,
    UsageEstimate, Workload,
};
use crate::policy::tests::permits::{denied_compiler, paced_run};
use crate::policy::tests::support::{Machine, START, id, number, ticket};
use crate::policy::{self, PaceSnapshot};

/// The step of the simulated clock, in seconds. Cargo also takes this long between one compiler and the next.
const TICK: f64 = 0.05;
/// The runs are measured, and the queue is read, once in this many ticks.
const TICKS_PER_HEARTBEAT: u32 = 10;

/// How the machine decides who may work.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Rule {
    NoTool,
    /// The policy as it is.
    SmallestFirst,
    /// The Fair Sojourn Protocol, which ranks a run by what it would have left with no tool.
    FairSojourn,
    /// The policy as it is, with each test runner's pool limited to half of the cores.
    CappedPools,
}

/// A run that has arrived.
struct Active {
    number: usize,
    job: Job,
    /// The compilers of its present layer that cargo has not started yet.
    to_start: Vec<f64>,
    /// How many threads it has going.
    threads: usize,
    spent: f64,
    /// The CPU time that it would have had by now with no tool.
    fair_share: f64,
}

pub struct SimulatedMachine {
    rule: Rule,
    ticks: u32,
    active: Vec<Active>,
    queue: Machine,
    pace: PaceSnapshot,
    /// The CPU time that each of the snapshot's compilers still needs.
    work_left: Vec<f64>,
    /// Whether anything has happened since the waiters last asked.
    has_changed: bool,
    pub max_compilers: usize,
}

impl SimulatedMachine {
    pub fn new(rule: Rule) -> Self {
        let pace = PaceSnapshot {
            now: START.moment,
            runs: Vec::new(),
            compile_totals: Vec::new(),
            compilers: Vec::new(),
            free_bytes: None,
        };
        Self {
            rule,
            ticks: 0,
            active: Vec::new(),
            queue: Machine::new(),
            pace,
            work_left: Vec::new(),
            has_changed: false,
            max_compilers: 0,
        }
    }

    pub fn now(&self) -> f64 {
        f64::from(self.ticks) * TICK
    }

    pub fn arrive(&mut self, number: usize, job: &Job) {
        let run = Active {
            number,
            job: job.clone(),
            to_start: Vec::new(),
            threads: 0,
            spent: 0.0,
            fair_share: 0.0,
        };
        match job.work {
            Work::Build(_) => self.pace.runs.push(run.first_usage(self.pace.now)),
            Work::Suite(threads) => drop(self.queue.arrive(run.suite_ticket(threads))),
        }
        self.active.push(run);
        self.has_changed = true;
    }

    /// Advances the clock by one tick, and returns the numbers of the runs that have ended.
    pub fn tick(&mut self) -> Vec<usize> {
        self.call_compilers();
        if self.ticks.is_multiple_of(TICKS_PER_HEARTBEAT) {
            self.measure();
        }
        if std::mem::take(&mut self.has_changed) {
            self.start_suites();
            self.start_compilers();
        }
        self.work();
        self.end_runs()
    }

    /// Has each cargo start compilers, up to one for each core.
    fn call_compilers(&mut self) {
        for run in &mut self.active {
            let Work::Build(layers) = &mut run.job.work else { continue };
            let called = self.pace.compilers_of(id(run.number)).count();
            if called == 0 && run.to_start.is_empty() {
                run.to_start = layers.pop_front().unwrap_or_default();
            }
            for work in run.to_start.drain(..run.to_start.len().min(CORES - called)) {
                self.pace.compilers.push(denied_compiler(run.number, CompileKind::FirstBuild, self.pace.now));
                self.work_left.push(work);
                self.has_changed = true;
            }
        }
    }

    /// Publishes what each run uses and has left, as its monitor would.
    fn measure(&mut self) {
        let now = self.pace.now;
        let speed = self.speed();
        for compiler in &mut self.pace.compilers {
            compiler.usage = Usage::at_start(now);
        }
        for usage in &mut self.pace.runs {
            let run = self.active.iter().find(|run| id(run.number) == usage.ticket).unwrap();
            usage.tree =
                Usage { millicpus: (run.threads as f64 * speed * 1000.0) as u64, ..Usage::at_start(now) };
            usage.size = run.size(self.rule);
        }
        self.has_changed = true;
    }

    fn start_suites(&mut self) {
        loop {
            self.queue.0.usage.clone_from(&self.pace.runs);
            let next = match self.rule {
                _ if self.queue.0.waiters.is_empty() => None,
                Rule::NoTool => self.queue.waiting().pop(),
                _ => self.queue.first_ready(),
            };
            let Some(number) = next else { return };
            if self.rule == Rule::NoTool {
                self.queue.leave(number);
            } else {
                self.queue.admit(number);
            }
            let run = self.active.iter_mut().find(|run| run.number == number).unwrap();
            let Work::Suite(threads) = run.job.work else { unreachable!() };
            run.threads = if self.rule == Rule::CappedPools { threads.min(CORES / 2) } else { threads };
            self.pace.runs.push(RunUsage { work: Workload::Heavy, ..run.first_usage(self.pace.now) });
        }
    }

    fn start_compilers(&mut self) {
        let waiting = (0..self.work_left.len()).filter(|&index| self.pace.compilers[index].started.is_none());
        let mut starting: Vec<usize> = waiting.collect();
        if self.rule != Rule::NoTool && !starting.is_empty() {
            let verdicts = policy::pace(&self.pace).into_iter();
            starting = verdicts.filter(|(_, obstacle)| obstacle.is_none()).map(|(index, _)| index).collect();
        }
        for index in starting {
            let run = self.pace.compilers[index].run;
            if self.rule != Rule::NoTool {
                self.pace.set_totals(self.pace.after_start(run));
            }
            self.pace.compilers[index].started = Some(self.pace.now);
            self.active.iter_mut().find(|active| active.number == number(run)).unwrap().threads += 1;
        }
        let running = self.pace.compilers.iter().filter(|compiler| compiler.started.is_some());
        self.max_compilers = self.max_compilers.max(running.count());
    }

    /// Returns how much of a core each thread gets.
    fn speed(&self) -> f64 {
        (CORES as f64 / self.active.iter().map(|run| run.threads).sum::<usize>() as f64).min(1.0)
    }

    fn work(&mut self) {
        let share = TICK * self.speed();
        let fair_share = TICK * CORES as f64 / self.active.len() as f64;
        for run in &mut self.active {
            run.spent += share * run.threads as f64;
            run.fair_share += fair_share;
        }
        self.ticks += 1;
        self.queue.pass(Duration::from_secs_f64(TICK), &[]);
        self.pace.now = self.queue.0.now.moment;
        for index in (0..self.work_left.len()).rev() {
            if self.pace.compilers[index].started.is_some() {
                self.work_left[index] -= share;
            }
            if self.work_left[index] <= 0.0 {
                self.work_left.swap_remove(index);
                let ended = self.pace.compilers.swap_remove(index);
                self.active.iter_mut().find(|run| id(run.number) == ended.run).unwrap().threads -= 1;
                if self.rule != Rule::NoTool {
                    self.pace.set_totals(self.pace.after_end(&ended));
                }
                self.has_changed = true;
            }
        }
    }

    fn end_runs(&mut self) -> Vec<usize> {
        let is_over = |run: &mut Active| match &run.job.work {
            Work::Build(layers) => {
                layers.is_empty()
                    && run.to_start.is_empty()
                    && self.pace.compilers_of(id(run.number)).next().is_none()
            }
            Work::Suite(_) => run.spent >= run.job.size,
        };
        let ended: Vec<usize> = self.active.extract_if(.., is_over).map(|run| run.number).collect();
        for &number in &ended {
            self.pace.runs.retain(|run| run.ticket != id(number));
            self.pace.compile_totals.retain(|totals| totals.run != id(number));
            self.queue.0.holders.retain(|holder| holder.id() != id(number));
            self.has_changed = true;
        }
        ended
    }
}

impl Active {
    fn suite_ticket(&self, threads: usize) -> Ticket {
        let mut build = Need::new("build");
        build.limits.busy_slots = Some(CORES as u64 / 4);
        let mut ticket = ticket(self.number, &[build]);
        let cpu = self.size(Rule::SmallestFirst).estimate;
        let size = CommandSize { cpu, parallelism: cpu.map(|_| threads as u32), machine_cpus: CORES as u32 };
        ticket.shape.usage_estimate =
            Some(UsageEstimate { skips_busy_slot: false, memory: None, size: Some(size) });
        ticket.name.shape = ShapeHash::from_line(&serde_json::to_vec(&ticket.shape).unwrap());
        ticket
    }

    /// Returns what the run publishes as it starts. A build has no estimate until it is first measured.
    fn first_usage(&self, now: Moment) -> RunUsage {
        let seniority = Seniority { since: now, priority: 0 };
        let is_suite = matches!(self.job.work, Work::Suite(_));
        RunUsage {
            tree: Usage::at_start(now),
            size: if is_suite { self.size(Rule::SmallestFirst) } else { RunSize::default() },
            pacing: Some(Pacing { seniority, cpus: CORES as u32, memory_capacity: None, is_orphan: false }),
            ..paced_run(self.number, CORES as u32)
        }
    }

    /// A build's estimate of its remaining crates stays wrong by the same factor. A suite's estimate is of its
    /// whole size, and runs out if it was too low.
    fn size(&self, rule: Rule) -> RunSize {
        let left = self.job.error.map(|error| match self.job.work {
            Work::Build(_) => (self.job.size - self.spent).max(0.0) * error,
            Work::Suite(_) => self.job.size * error - self.spent,
        });
        let mut left = left.filter(|&left| left >= 0.0);
        if rule == Rule::FairSojourn {
            left = left.map(|left| (left + self.spent - self.fair_share).max(0.0));
        }
        RunSize { spent: Duration::from_secs_f64(self.spent), estimate: left.map(Duration::from_secs_f64) }
    }
}
