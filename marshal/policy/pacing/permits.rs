//! Decides which of the waiting compilers may start.
//!
//! There is one compiler permit for each CPU, and one pass hands them out in the order of `ranking`. A run also
//! leaves room for the tests of the runs ahead of it.
//!
//! No compiler is ever stopped, and one may run for minutes. So a run that is ahead by its estimate does not wait
//! for the compilers that were running when it arrived, and starts its own beside them. Twice the number of
//! permits is the limit for that.
//!
//! When a compiler ends, cargo needs a moment to start the next. The permit stays reserved for its run
//! during that gap, or a later run would take it every time.
//!
//! A compiler must also fit in memory. If it does not, its expected peak is reserved, so that smaller
//! compilers of later runs cannot starve it.

use std::collections::{BTreeMap, BTreeSet};

use super::ranking::{self, RankedRun};
use super::snapshot::{GAP, PaceSnapshot};
use crate::model::{CompileKind, Compiler, MemoryDemand, RunUsage, TicketId, Workload};
use crate::policy::usage::{MemoryShortage, MemoryUse, is_working, outermost};

/// What keeps a compiler waiting.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct CompilerObstacle {
    /// The memory that the compiler lacks, or `None` if it lacks a permit.
    pub(crate) memory: Option<MemoryShortage>,
    /// The other runs that it yields to, in the order in which they are served.
    pub(crate) runs: Vec<TicketId>,
}

/// A waiting compiler's index in the snapshot, and what keeps it waiting. With `None` it may start.
pub(crate) type CompilerVerdict = (usize, Option<CompilerObstacle>);

/// The state of a pass that is part of the way through the waiting compilers.
struct Pass<'a> {
    snapshot: &'a PaceSnapshot,
    /// The paced runs, in order. Their counts include the compilers that this pass has let start.
    runs: Vec<RankedRun<'a>>,
    /// The expected peaks of the compilers so far that lack memory.
    reserved_bytes: u64,
    /// The runs for which memory is reserved.
    reserved_for: Vec<TicketId>,
    /// The expected peaks of the compilers that this pass has let start.
    starting_bytes: u64,
}

/// Gives a verdict to each waiting compiler that is not suspended, in the order in which they are served.
pub(crate) fn pace(snapshot: &PaceSnapshot) -> Vec<CompilerVerdict> {
    let mut pass = Pass::new(snapshot);
    let mut verdicts = Vec::new();
    for place in 0..pass.runs.len() {
        for compiler in snapshot.waiting(pass.runs[place].usage.ticket) {
            verdicts.push((compiler, pass.try_start(place, compiler)));
        }
    }
    verdicts
}

/// Returns the compilers that can start now, or as soon as the present gaps have ended. No process
/// announces the end of a gap, so those compilers must be awake to notice it.
pub(crate) fn compilers_to_wake(snapshot: &PaceSnapshot) -> BTreeSet<usize> {
    let after_gaps = PaceSnapshot { now: snapshot.now + GAP, ..snapshot.clone() };
    let verdicts = pace(snapshot).into_iter().chain(pace(&after_gaps));
    verdicts.filter(|(_, obstacle)| obstacle.is_none()).map(|(index, _)| index).collect()
}

impl PaceSnapshot {
    /// Returns what keeps the run's first waiting compiler waiting, if the run is held back.
    pub(crate) fn obstacle_of(&self, run: TicketId) -> Option<CompilerObstacle> {
        // Most runs are not held back, and need no pass over the compilers.
        self.held_back_since(run)?;
        self.obstacles().remove(&run)
    }

    /// Returns that obstacle for every run that is held back, from one pass over the compilers.
    pub(crate) fn obstacles(&self) -> BTreeMap<TicketId, CompilerObstacle> {
        let mut first_verdicts = BTreeMap::new();
        for (index, obstacle) in pace(self) {
            first_verdicts.entry(self.compilers[index].run).or_insert(obstacle);
        }
        first_verdicts.retain(|&run, _| self.held_back_since(run).is_some());
        first_verdicts.into_iter().filter_map(|(run, obstacle)| Some((run, obstacle?))).collect()
    }
}

impl<'a> Pass<'a> {
    fn new(snapshot: &'a PaceSnapshot) -> Self {
        Self {
            snapshot,
            runs: ranking::rank(snapshot),
            reserved_bytes: 0,
            reserved_for: Vec::new(),
            starting_bytes: 0,
        }
    }

    /// Counts the compiler as running if it may start, and otherwise returns what it waits for. `place` is its
    /// run's place in the order.
    fn try_start(&mut self, place: usize, compiler_index: usize) -> Option<CompilerObstacle> {
        let own = self.runs[place];
        let compiler = &self.snapshot.compilers[compiler_index];
        if !self.has_free_permit(place, compiler) {
            return Some(CompilerObstacle { memory: None, runs: self.runs_in_the_way(place) });
        }
        if let Some(obstacle) = self.memory_obstacle(place, compiler) {
            self.reserved_bytes = self.reserved_bytes.saturating_add(compiler.expected_bytes);
            self.reserved_for.push(own.usage.ticket);
            return Some(obstacle);
        }
        self.starting_bytes = self.starting_bytes.saturating_add(compiler.expected_bytes);
        self.runs[place].running += 1;
        self.runs[place].gaps = own.gaps.saturating_sub(1);
        None
    }

    fn has_free_permit(&self, place: usize, compiler: &Compiler) -> bool {
        let own = self.runs[place];
        let cpus = own.pacing.cpus;
        let taken =
            (0..self.runs.len()).map(|other| self.taken_by(other, place)).fold(0, u32::saturating_add);
        let is_due = taken < cpus || own.running < own.share || (own.never_stops && own.running == 0);
        // An edit gets one compiler even when long compilers have reached the usual limit.
        let is_first_of_an_edit =
            own.never_stops && own.running == 0 && compiler.kind == CompileKind::Rebuild;
        let limit = cpus.saturating_mul(if is_first_of_an_edit { 4 } else { 2 });
        is_due && self.running() < limit
    }

    /// Returns how many permits the run at `other_place` keeps from the run at `place`.
    fn taken_by(&self, other_place: usize, place: usize) -> u32 {
        let (other, own) = (self.runs[other_place], self.runs[place]);
        if other_place < place {
            return (other.running + other.gaps).saturating_add(other.other_cpus);
        }
        if other_place == place || own.usage.size.estimate.is_none() {
            return other.running;
        }
        let was_there_first = |compiler: &&Compiler| {
            self.snapshot.has_permit(compiler) && compiler.started < Some(own.pacing.seniority.since)
        };
        other.running - self.snapshot.compilers_of(other.usage.ticket).filter(was_there_first).count() as u32
    }

    /// Returns the obstacle if the compiler does not fit in memory. When nothing else is working, the
    /// compiler starts whatever it needs, since waiting would free nothing.
    fn memory_obstacle(&self, place: usize, compiler: &Compiler) -> Option<CompilerObstacle> {
        let own = self.runs[place];
        let PaceSnapshot { now, runs, compilers, free_bytes, .. } = self.snapshot;
        let is_unrelated =
            |run: &&RunUsage| run.ticket != own.usage.ticket && !own.usage.ancestors.contains(&run.ticket);
        let reserved = self.reserved_bytes;

        let used_by_runs = outermost(runs).map(|run| run.own_bytes);
        let used_by_compilers = compilers.iter().map(|compiler| compiler.usage.bytes);
        let run_growth =
            runs.iter().filter(is_unrelated).map(|run| run.expected_bytes.saturating_sub(run.own_bytes));
        let compiler_growth = [self.snapshot.expected_growth(|_| true), self.starting_bytes, reserved];
        let memory = MemoryUse {
            in_use: used_by_runs.chain(used_by_compilers).fold(0, u64::saturating_add),
            expected_growth: run_growth.chain(compiler_growth).fold(0, u64::saturating_add),
        };
        let demand = MemoryDemand { bytes: compiler.expected_bytes, capacity: own.pacing.memory_capacity };
        let shortage = memory.shortage(demand, *free_bytes)?;

        let does_other_work = |run: &&RunUsage| {
            run.expected_bytes > 0 && run.work != Workload::Compiling && is_working(&run.tree, *now)
        };
        let working: Vec<TicketId> =
            runs.iter().filter(is_unrelated).filter(does_other_work).map(|run| run.ticket).collect();
        if self.running() == 0 && reserved == 0 && working.is_empty() {
            return None;
        }
        Some(CompilerObstacle {
            memory: Some(shortage),
            runs: [self.runs_in_the_way(place), working].concat(),
        })
    }

    /// Returns how many permits are occupied.
    fn running(&self) -> u32 {
        self.runs.iter().map(|run| run.running).sum()
    }

    /// Returns the other runs that have permits or memory which the run at `place` lacks, in order.
    fn runs_in_the_way(&self, place: usize) -> Vec<TicketId> {
        let is_in_the_way = |&other: &usize| {
            let RankedRun { usage, running, .. } = self.runs[other];
            other != place
                && (running > 0
                    || self.taken_by(other, place) > 0
                    || self.reserved_for.contains(&usage.ticket))
        };
        (0..self.runs.len()).filter(is_in_the_way).map(|other| self.runs[other].usage.ticket).collect()
    }
}
