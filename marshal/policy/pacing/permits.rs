//! Decides which of the waiting compilers may start.
//!
//! There is one compiler permit for each CPU. One pass hands them out in this order:
//!
//! 1. The compilers of early runs go first, rebuilds before first builds, so that a quick edit is not stuck
//!    behind cold builds. They may also use a few extra permits.
//! 2. The other runs follow, the most senior first. Finishing one build before the next gives a lower mean
//!    time than sharing the CPUs equally.
//!
//! When a compiler ends, cargo needs a moment to start the next. The permit stays reserved for its run
//! during that gap, or a younger run would take it every time.
//!
//! A compiler must also fit in memory. If it does not, its expected peak is reserved, so that smaller
//! compilers of later runs cannot starve it.

use std::collections::BTreeSet;

use super::snapshot::{GAP, PaceSnapshot, extra_permits};
use crate::model::{CompileKind, Compiler, MemoryDemand, Pacing, RunUsage, TicketId, Workload};
use crate::policy::seniority::effective_arrival;
use crate::policy::usage::{MemoryShortage, MemoryUse, is_working, outermost};

/// What keeps a compiler waiting.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct CompilerObstacle {
    /// The memory that the compiler lacks, or `None` if it lacks a permit.
    pub(crate) memory: Option<MemoryShortage>,
    /// The other runs that it yields to, the most senior first.
    pub(crate) runs: Vec<TicketId>,
}

/// A waiting compiler's index in the snapshot, and what keeps it waiting. With `None` it may start.
pub(crate) type CompilerVerdict = (usize, Option<CompilerObstacle>);

/// A run that competes for permits, as it stands at one point in the pass.
#[derive(Clone, Copy)]
struct PacedRun<'a> {
    usage: &'a RunUsage,
    pacing: Pacing,
    is_early: bool,
    /// How many permits its compilers occupy, including those that this pass has let start.
    running: u32,
    /// How many permits are reserved for it because its compilers have only just ended.
    gaps: u32,
}

/// The state of a pass that is part of the way through the waiting compilers.
struct Pass<'a> {
    snapshot: &'a PaceSnapshot,
    /// The paced runs, the most senior first.
    runs: Vec<PacedRun<'a>>,
    /// The permits that are reserved for the gaps of the runs so far.
    reserved_permits: u32,
    /// The expected peaks of the compilers so far that lack memory.
    reserved_bytes: u64,
    /// The runs for which permits or memory are reserved.
    reserved_for: Vec<TicketId>,
    /// The expected peaks of the compilers that this pass has let start.
    starting_bytes: u64,
}

/// Gives a verdict to each waiting compiler that is not suspended, in the order in which they are served.
pub(crate) fn pace(snapshot: &PaceSnapshot) -> Vec<CompilerVerdict> {
    let mut pass = Pass::new(snapshot);
    let (early_runs, other_runs): (Vec<usize>, Vec<usize>) =
        (0..pass.runs.len()).partition(|&run| pass.runs[run].is_early);
    let mut verdicts = Vec::new();

    let mut early_compilers: Vec<(usize, usize)> = Vec::new();
    for run in early_runs {
        early_compilers.extend(snapshot.waiting(pass.runs[run].usage.ticket).map(|compiler| (run, compiler)));
    }
    early_compilers.sort_by_key(|&(_, compiler)| snapshot.compilers[compiler].kind);
    for (run, compiler) in early_compilers {
        verdicts.push((compiler, pass.try_start(run, compiler)));
    }

    for run in other_runs {
        let ticket = pass.runs[run].usage.ticket;
        for compiler in snapshot.waiting(ticket) {
            verdicts.push((compiler, pass.try_start(run, compiler)));
        }
        if pass.runs[run].gaps > 0 {
            pass.reserved_permits += pass.runs[run].gaps;
            pass.reserved_for.push(ticket);
        }
    }
    verdicts
}

/// Returns the compilers that can start now, or as soon as the present gaps have ended. No process
/// announces the end of a gap, so those compilers must be awake to notice it.
pub(crate) fn compilers_to_wake(snapshot: &PaceSnapshot) -> BTreeSet<usize> {
    let after_gaps = PaceSnapshot { now: snapshot.now + GAP, ..snapshot.clone() };
    let verdicts = pace(snapshot).into_iter().chain(pace(&after_gaps));
    verdicts.filter(|(_, obstacle_of)| obstacle_of.is_none()).map(|(index, _)| index).collect()
}

impl PaceSnapshot {
    /// Returns what keeps the run's first waiting compiler waiting, if the run is held back.
    pub(crate) fn obstacle_of(&self, run: TicketId) -> Option<CompilerObstacle> {
        self.held_back_since(run)?;
        let (_, obstacle_of) = pace(self).into_iter().find(|&(index, _)| self.compilers[index].run == run)?;
        obstacle_of
    }
}

impl<'a> PacedRun<'a> {
    /// Returns `None` if the run's compilers are not paced.
    fn new(usage: &'a RunUsage, snapshot: &PaceSnapshot) -> Option<Self> {
        let own_pacing = usage.pacing?;
        // A nested run is part of its ancestor's work, so it has the best seniority in its family.
        let is_family =
            |other: &&RunUsage| other.ticket == usage.ticket || usage.ancestors.contains(&other.ticket);
        let seniorities =
            snapshot.runs.iter().filter(is_family).filter_map(|run| Some(run.pacing?.seniority));
        let seniority = seniorities.min_by_key(|&seniority| effective_arrival(seniority))?;

        let running = snapshot.compilers_of(usage.ticket).filter(|compiler| snapshot.has_permit(compiler));
        let gap_starts = snapshot.totals_of(usage.ticket).gaps;
        Some(Self {
            usage,
            pacing: Pacing { seniority, ..own_pacing },
            is_early: snapshot.is_early(usage.ticket, own_pacing.cpus),
            running: running.count() as u32,
            gaps: gap_starts.iter().filter(|&&start| start + GAP > snapshot.now).count() as u32,
        })
    }
}

impl<'a> Pass<'a> {
    fn new(snapshot: &'a PaceSnapshot) -> Self {
        let mut runs: Vec<PacedRun> =
            snapshot.runs.iter().filter_map(|usage| PacedRun::new(usage, snapshot)).collect();
        runs.sort_by_key(|run| (effective_arrival(run.pacing.seniority), run.usage.ticket));
        Self {
            snapshot,
            runs,
            reserved_permits: 0,
            reserved_bytes: 0,
            reserved_for: Vec::new(),
            starting_bytes: 0,
        }
    }

    /// Counts the compiler as running if it may start, and otherwise returns what it waits for.
    fn try_start(&mut self, run_index: usize, compiler_index: usize) -> Option<CompilerObstacle> {
        let own = self.runs[run_index];
        let compiler = &self.snapshot.compilers[compiler_index];
        if !self.has_free_permit(own, compiler) {
            return Some(CompilerObstacle { memory: None, runs: self.runs_in_the_way(own) });
        }
        if let Some(obstacle_of) = self.memory_hindrance(own, compiler) {
            self.reserved_bytes = self.reserved_bytes.saturating_add(compiler.expected_bytes);
            self.reserved_for.push(own.usage.ticket);
            return Some(obstacle_of);
        }
        self.starting_bytes = self.starting_bytes.saturating_add(compiler.expected_bytes);
        self.runs[run_index].running += 1;
        self.runs[run_index].gaps = own.gaps.saturating_sub(1);
        None
    }

    fn has_free_permit(&self, own: PacedRun, compiler: &Compiler) -> bool {
        let cpus = own.pacing.cpus;
        let running = self.running();
        let running_early: u32 = self.runs.iter().filter(|run| run.is_early).map(|run| run.running).sum();
        if !own.is_early {
            // One permit is always open to the runs that are not early, so that a stream of short work
            // cannot stop a long build.
            let taken = running + self.reserved_permits;
            return taken < cpus || taken == running_early;
        }
        let extra = extra_permits(cpus);
        // A long compiler may still hold an extra permit after its run has stopped being early, so the
        // total is bounded as well.
        let has_extra_permit = running_early < extra && running < cpus + 2 * extra;
        // A rebuild gets one compiler even on a full machine, up to twice the number of permits.
        let is_first_rebuild =
            compiler.kind == CompileKind::Rebuild && own.running == 0 && running < 2 * (cpus + extra);
        own.running < cpus && (running < cpus || has_extra_permit || is_first_rebuild)
    }

    /// Returns the hindrance if the compiler does not fit in memory. When nothing else is working, the
    /// compiler starts whatever it needs, since waiting would free nothing.
    fn memory_hindrance(&self, own: PacedRun, compiler: &Compiler) -> Option<CompilerObstacle> {
        let PaceSnapshot { now, runs, compilers, free_bytes, .. } = self.snapshot;
        let is_unrelated =
            |run: &&RunUsage| run.ticket != own.usage.ticket && !own.usage.ancestors.contains(&run.ticket);
        let reserved = if own.is_early { 0 } else { self.reserved_bytes };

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
        Some(CompilerObstacle { memory: Some(shortage), runs: [self.runs_in_the_way(own), working].concat() })
    }

    /// Returns how many permits are occupied.
    fn running(&self) -> u32 {
        self.runs.iter().map(|run| run.running).sum()
    }

    /// Returns the other runs that occupy a permit or have something reserved, the most senior first.
    fn runs_in_the_way(&self, own: PacedRun) -> Vec<TicketId> {
        let is_in_the_way =
            |run: &&PacedRun| run.running > 0 || self.reserved_for.contains(&run.usage.ticket);
        let tickets = self.runs.iter().filter(is_in_the_way).map(|run| run.usage.ticket);
        tickets.filter(|&ticket| ticket != own.usage.ticket).collect()
    }
}
