//! Which compilers may start: those of a run's first seconds, and then those of the oldest run.

use std::collections::BTreeSet;
use std::time::Duration;

use super::room::{MemoryShortage, MemoryUse, outermost};
use super::{head_start, is_suspended, is_working};
use crate::model::{
    CompileKind, CompileTotals, Compiler, MemoryDemand, Moment, Pacing, RunUsage, TicketId, Workload,
};

/// How long a run's rebuilds go first, added up, for each extra lane that the machine has.
const FIRST_SECONDS: Duration = Duration::from_secs(10);
/// How long a lane is kept for a run while cargo starts its next compiler.
const GAP: Duration = Duration::from_millis(60);

/// The runs and compilers of the machine, as one process found them.
#[derive(Debug, Clone)]
pub(crate) struct PaceSnapshot {
    pub(crate) now: Moment,
    pub(crate) runs: Vec<RunUsage>,
    pub(crate) tallies: Vec<CompileTotals>,
    pub(crate) compilers: Vec<Compiler>,
    pub(crate) free_bytes: Option<u64>,
}

/// What keeps a compiler waiting.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Hindrance {
    /// None if it is lanes that are short.
    pub(crate) memory: Option<MemoryShortage>,
    /// The other runs that it yields to, the most senior first.
    pub(crate) runs: Vec<TicketId>,
}

/// A waiting compiler, by its index in the snapshot. With no hindrance it may start.
pub(crate) type CompilerVerdict = (usize, Option<Hindrance>);

/// A paced run, part of the way through the pass.
#[derive(Clone, Copy)]
struct Contender<'a> {
    run: &'a RunUsage,
    pacing: Pacing,
    is_early: bool,
    running: u32,
    /// The lanes that it has just left.
    gaps: u32,
}

struct LanePass<'a> {
    snapshot: &'a PaceSnapshot,
    /// The most senior first.
    contenders: Vec<Contender<'a>>,
    /// Lanes in the gaps of the runs that have been passed, and those runs.
    kept_lanes: u32,
    kept_for: Vec<TicketId>,
    /// What the compilers that are about to start expect, and the earlier ones that lack memory.
    starting_bytes: u64,
    kept_bytes: u64,
}

/// Goes once through the waiting compilers, less those that are suspended.
pub(crate) fn pace(snapshot: &PaceSnapshot) -> Vec<CompilerVerdict> {
    let mut contenders: Vec<Contender> =
        snapshot.runs.iter().filter_map(|run| snapshot.contender(run)).collect();
    contenders.sort_by_key(|one| (head_start(one.pacing.seniority), one.run.ticket));
    let mut pass = LanePass {
        snapshot,
        contenders,
        kept_lanes: 0,
        kept_for: Vec::new(),
        starting_bytes: 0,
        kept_bytes: 0,
    };

    let (early, late): (Vec<usize>, Vec<usize>) =
        (0..pass.contenders.len()).partition(|&place| pass.contenders[place].is_early);
    let mut first: Vec<(usize, usize)> = Vec::new();
    for place in early {
        first.extend(snapshot.waiting(pass.contenders[place].run.ticket).map(|index| (place, index)));
    }
    first.sort_by_key(|&(_, index)| snapshot.compilers[index].kind);
    let mut verdicts: Vec<CompilerVerdict> =
        first.into_iter().map(|(place, index)| (index, pass.admit(place, index))).collect();
    for place in late {
        let ticket = pass.contenders[place].run.ticket;
        verdicts.extend(snapshot.waiting(ticket).map(|index| (index, pass.admit(place, index))));
        pass.kept_lanes += pass.contenders[place].gaps;
        pass.kept_for.extend((pass.contenders[place].gaps > 0).then_some(ticket));
    }
    verdicts
}

/// Those that can start now, or once the lanes that are kept in gaps have come free.
pub(crate) fn compilers_to_wake(snapshot: &PaceSnapshot) -> BTreeSet<usize> {
    let later = PaceSnapshot { now: snapshot.now + GAP, ..snapshot.clone() };
    let verdicts = pace(snapshot).into_iter().chain(pace(&later));
    verdicts.filter(|(_, hindrance)| hindrance.is_none()).map(|(index, _)| index).collect()
}

impl PaceSnapshot {
    /// Whether the run is still in its first seconds of compiling.
    pub(crate) fn is_early(&self, run: TicketId, cpus: u32) -> bool {
        let running = self.of_run(run).map(|compiler| cost(compiler, self.now));
        let spent = running.fold(self.tally(run).spent, Duration::saturating_add);
        spent < FIRST_SECONDS.saturating_mul(extra_lanes(cpus))
    }

    /// Since when the run has had a compiler turned away and none running.
    pub(crate) fn held_back_since(&self, run: TicketId) -> Option<Moment> {
        let mut waiting = self.waiting(run).map(|index| &self.compilers[index]);
        let first = waiting.find(|compiler| compiler.was_turned_away)?.arrived;
        let since = self.tally(run).last_end.map_or(first, |end| end.max(first));
        self.of_run(run).all(|compiler| compiler.started.is_none()).then_some(since)
    }

    /// All the time that it has been held back, up to now.
    pub(crate) fn held_back(&self, run: TicketId) -> Duration {
        let going_on = self.held_back_since(run).map_or(Duration::ZERO, |since| self.now.since(since));
        self.tally(run).held_back.saturating_add(going_on)
    }

    /// What the run's first waiting compiler waits for, if the run is held back.
    pub(crate) fn hindrance(&self, run: TicketId) -> Option<Hindrance> {
        self.held_back_since(run)?;
        pace(self).into_iter().find(|&(index, _)| self.compilers[index].run == run)?.1
    }

    /// When the next lane that is kept in a gap comes free.
    pub(crate) fn next_gap_end(&self) -> Option<Moment> {
        let ends = self.tallies.iter().flat_map(|tally| &tally.gaps).map(|&left| left + GAP);
        ends.filter(|&end| end > self.now).min()
    }

    pub(crate) fn tally(&self, run: TicketId) -> CompileTotals {
        self.tallies
            .iter()
            .find(|tally| tally.run == run)
            .cloned()
            .unwrap_or_else(|| CompileTotals::empty(run))
    }

    pub(crate) fn set_tally(&mut self, tally: CompileTotals) {
        self.tallies.retain(|other| other.run != tally.run);
        self.tallies.push(tally);
    }

    /// The run's tally once one of its waiting compilers has started.
    pub(crate) fn after_start(&self, run: TicketId) -> CompileTotals {
        let mut tally = CompileTotals { held_back: self.held_back(run), ..self.tally(run) };
        tally.gaps.retain(|&left| left + GAP > self.now);
        tally.gaps.pop();
        tally
    }

    pub(crate) fn after_end(&self, compiler: &Compiler) -> CompileTotals {
        let mut tally = self.tally(compiler.run);
        tally.spent = tally.spent.saturating_add(cost(compiler, self.now));
        tally.last_end = Some(self.now);
        tally.gaps.insert(0, self.now);
        tally
    }

    /// What these of the running compilers lack of their known peaks.
    pub(crate) fn to_grow(&self, counts: impl Fn(&&Compiler) -> bool) -> u64 {
        let running = self.compilers.iter().filter(counts).filter(|one| self.has_lane(one));
        running.map(|one| one.expected_bytes.saturating_sub(one.usage.bytes)).fold(0, u64::saturating_add)
    }

    /// One that sleeps or is suspended has given up its lane.
    pub(crate) fn has_lane(&self, compiler: &Compiler) -> bool {
        compiler.started.is_some() && is_working(&compiler.usage, self.now)
    }

    pub(crate) fn of_run(&self, run: TicketId) -> impl Iterator<Item = &Compiler> {
        self.compilers.iter().filter(move |compiler| compiler.run == run)
    }

    /// The indexes of the run's waiting compilers, in the order that cargo started them.
    pub(crate) fn waiting(&self, run: TicketId) -> impl Iterator<Item = usize> + use<> {
        let waits =
            |one: &Compiler| one.run == run && one.started.is_none() && !is_suspended(&one.usage, self.now);
        let mut indexes: Vec<usize> =
            (0..self.compilers.len()).filter(|&index| waits(&self.compilers[index])).collect();
        indexes.sort_by_key(|&index| self.compilers[index].arrived);
        indexes.into_iter()
    }

    fn contender<'a>(&self, run: &'a RunUsage) -> Option<Contender<'a>> {
        // A nested run is part of its ancestor's work, and stands where that does.
        let family = self
            .runs
            .iter()
            .filter(|other| other.ticket == run.ticket || run.ancestors.contains(&other.ticket));
        let seniority =
            family.filter_map(|one| Some(one.pacing?.seniority)).min_by_key(|&one| head_start(one))?;
        let pacing = Pacing { seniority, ..run.pacing? };
        Some(Contender {
            run,
            pacing,
            is_early: self.is_early(run.ticket, pacing.cpus),
            running: self.of_run(run.ticket).filter(|compiler| self.has_lane(compiler)).count() as u32,
            gaps: self.tally(run.ticket).gaps.iter().filter(|&&left| left + GAP > self.now).count() as u32,
        })
    }
}

impl LanePass<'_> {
    /// Counts the compiler as running, or says why it cannot be.
    fn admit(&mut self, place: usize, index: usize) -> Option<Hindrance> {
        let (own, compiler) = (self.contenders[place], &self.snapshot.compilers[index]);
        if !self.has_free_lane(own, compiler) {
            return Some(Hindrance { memory: None, runs: self.yielded_to(own) });
        }
        if let Some(hindrance) = self.lack_of_memory(own, compiler) {
            self.kept_bytes = self.kept_bytes.saturating_add(compiler.expected_bytes);
            self.kept_for.push(own.run.ticket);
            return Some(hindrance);
        }
        self.starting_bytes = self.starting_bytes.saturating_add(compiler.expected_bytes);
        self.contenders[place].running += 1;
        self.contenders[place].gaps = own.gaps.saturating_sub(1);
        None
    }

    fn has_free_lane(&self, own: Contender, compiler: &Compiler) -> bool {
        let (cpus, extra) = (own.pacing.cpus, extra_lanes(own.pacing.cpus));
        let (running, early) = (self.running(|_| true), self.running(|one| one.is_early));
        if !own.is_early {
            // One lane is always theirs, so that a stream of short work cannot stop a long build.
            return running + self.kept_lanes < cpus || running + self.kept_lanes == early;
        }
        // A long compiler may outlast the first seconds that it began in, so the sum is bounded too.
        let has_extra_lane = early < extra && running < cpus + 2 * extra;
        let is_an_edit =
            compiler.kind == CompileKind::Rebuild && own.running == 0 && running < 2 * (cpus + extra);
        own.running < cpus && (running < cpus || has_extra_lane || is_an_edit)
    }

    /// With nothing else at work, a compiler starts whatever it needs.
    fn lack_of_memory(&self, own: Contender, compiler: &Compiler) -> Option<Hindrance> {
        let PaceSnapshot { now, runs, compilers, free_bytes, .. } = self.snapshot;
        let is_another =
            |run: &&RunUsage| run.ticket != own.run.ticket && !own.run.ancestors.contains(&run.ticket);
        let kept = if own.is_early { 0 } else { self.kept_bytes };

        let in_use =
            outermost(runs).map(|run| run.own_bytes).chain(compilers.iter().map(|one| one.usage.bytes));
        let of_runs =
            runs.iter().filter(is_another).map(|run| run.expected_bytes.saturating_sub(run.own_bytes));
        let to_grow = of_runs.chain([self.snapshot.to_grow(|_| true)]);
        let memory = MemoryUse {
            in_use: in_use.fold(0, u64::saturating_add),
            to_grow: to_grow.fold(self.starting_bytes.saturating_add(kept), u64::saturating_add),
        };
        let demand = MemoryDemand { bytes: compiler.expected_bytes, capacity: own.pacing.memory_capacity };
        let shortage = memory.shortage(demand, *free_bytes)?;

        let is_at_work = |run: &&RunUsage| {
            run.expected_bytes > 0 && run.work != Workload::Compiling && is_working(&run.tree, *now)
        };
        let mut others = self.yielded_to(own);
        others.extend(runs.iter().filter(is_another).filter(is_at_work).map(|run| run.ticket));
        let is_alone = self.running(|_| true) == 0
            && kept == 0
            && !runs.iter().filter(is_another).any(|run| is_at_work(&run));
        (!is_alone).then_some(Hindrance { memory: Some(shortage), runs: others })
    }

    fn running(&self, counts: impl Fn(&&Contender) -> bool) -> u32 {
        self.contenders.iter().filter(counts).map(|one| one.running).sum()
    }

    fn yielded_to(&self, own: Contender) -> Vec<TicketId> {
        let is_in_the_way = |one: &&Contender| one.running > 0 || self.kept_for.contains(&one.run.ticket);
        let others = self.contenders.iter().filter(is_in_the_way).map(|one| one.run.ticket);
        others.filter(|&ticket| ticket != own.run.ticket).collect()
    }
}

/// Beside the `cpus` lanes, for runs in their first seconds.
fn extra_lanes(cpus: u32) -> u32 {
    (cpus / 4).max(1)
}

/// A first build counts many times over, since a cold build will not end soon.
fn cost(compiler: &Compiler, now: Moment) -> Duration {
    let length = compiler.started.map_or(Duration::ZERO, |started| now.since(started));
    length.saturating_mul(match compiler.kind {
        CompileKind::Rebuild => 1,
        CompileKind::FirstBuild => 5,
        CompileKind::Dependency => 20,
    })
}
