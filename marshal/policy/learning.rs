//! What past runs of a step say of its next one.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::meter::SHORT;
use super::room;
use crate::model::{CompileKind, HistoryKey, MemoryDemand, Run, UsageEstimate, WorkKind};

/// How much of its peak each of the latest runs stands for, in quarters. So an outlier fades.
const QUARTERS_BY_AGE: [u64; 5] = [4, 4, 3, 2, 1];

/// The past runs of one step in one repository.
pub(crate) struct RunHistory {
    /// Newest first.
    past: Vec<PastRun>,
}

struct PastRun {
    command: Option<Uuid>,
    checkout: String,
    /// The step had not yet passed in that checkout.
    was_cold: bool,
    has_passed: bool,
    was_killed: bool,
    length: Duration,
    /// After its last compiler.
    late_cpu: Duration,
    /// Apart from its paced compilers.
    bytes: Option<u64>,
}

/// The memory to expect of a crate's compiler.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct CratePeaks {
    first_build: Option<u64>,
    rebuild: Option<u64>,
}

impl RunHistory {
    /// From runs that have ended, oldest first.
    pub(crate) fn new<'a>(runs: impl Iterator<Item = (&'a Run, &'a HistoryKey)>) -> Self {
        let mut past: Vec<PastRun> = Vec::new();
        for (run, subject) in runs {
            let Some(ran_ms) = run.ran_ms else { continue };
            past.push(PastRun {
                command: subject.command,
                checkout: subject.checkout.clone(),
                was_cold: is_cold(&past, subject),
                has_passed: run.succeeded(),
                was_killed: run.ending.as_ref().is_some_and(|ending| ending.killed_at_bytes.is_some()),
                length: Duration::from_millis(ran_ms),
                late_cpu: Duration::from_millis(
                    run.compiled.map_or(run.cpu_ms, |it| Some(it.late_cpu_ms)).unwrap_or(0),
                ),
                bytes: run.compiled.map_or(run.peak_bytes, |compiled| Some(compiled.own_peak_bytes)),
            });
        }
        past.reverse();
        Self { past }
    }

    /// How long a run will take in all, given that it has taken `so_far`. One that outlasts the runs
    /// like it is compared with the longer ones, which were cold.
    pub(crate) fn usual_length(&self, subject: &HistoryKey, so_far: Duration) -> Option<Duration> {
        let outlasts = |run: &PastRun| run.has_passed && run.length >= so_far && run.ran(subject);
        let alike = self.alike(subject, |run| run.has_passed && run.ran(subject));
        let usual = median(alike.iter().map(|run| run.length)).filter(|&usual| usual >= so_far);
        let longer = self.past.iter().filter(|run| outlasts(run)).take(QUARTERS_BY_AGE.len());
        usual.or_else(|| median(longer.map(|run| run.length)))
    }

    /// Cargo waits for nothing, unless the tests that it goes on to run are known to be heavy or large.
    pub(crate) fn outlook(
        &self,
        subject: &HistoryKey,
        kind: WorkKind,
        memory: Option<MemoryDemand>,
    ) -> UsageEstimate {
        let skips_turn = match kind {
            WorkKind::Cargo => true,
            WorkKind::CargoTests => !self.has_heavy_tail(subject),
            WorkKind::Other => self.is_short(subject),
        };
        let must_fit =
            |demand: &MemoryDemand| kind == WorkKind::Other || !skips_turn || !room::is_small_demand(*demand);
        UsageEstimate { skips_turn, memory: memory.filter(must_fit) }
    }

    fn is_short(&self, subject: &HistoryKey) -> bool {
        self.usual_length(subject, Duration::ZERO).is_some_and(|length| length <= SHORT)
    }

    /// Whether it works for long once it has compiled, as a large test suite does.
    fn has_heavy_tail(&self, subject: &HistoryKey) -> bool {
        // One that failed early says nothing of the tests.
        let telling =
            self.past.iter().filter(|run| (run.has_passed || run.late_cpu > SHORT) && run.ran(subject));
        let late_cpu = median(telling.take(QUARTERS_BY_AGE.len()).map(|run| run.late_cpu));
        late_cpu.is_some_and(|cpu| cpu > SHORT) && !self.is_short(subject)
    }

    /// 0 if nothing is known. With other arguments, the step is the best guide that there is.
    pub(crate) fn peak_bytes(&self, subject: &HistoryKey) -> u64 {
        let is_known = self.past.iter().any(|run| run.bytes.is_some() && run.ran(subject));
        let is_a_guide = |run: &PastRun| run.bytes.is_some() && (run.ran(subject) || !is_known);
        let latest = self.past.iter().filter(|run| is_a_guide(run)).take(QUARTERS_BY_AGE.len());
        // A cold run needs at least what a warm one does, and a kill counts for both.
        let is_cold = is_cold(&self.past, subject);
        let faded = |runs: Vec<&PastRun>| {
            let room = |run: &PastRun| with_room(run.bytes.unwrap_or(0), run.was_killed);
            runs.into_iter().zip(QUARTERS_BY_AGE).map(|(run, quarters)| room(run) / 4 * quarters).max()
        };
        let of_any_kind = faded(latest.filter(|run| is_cold || run.was_killed).collect());
        faded(self.alike(subject, is_a_guide)).max(of_any_kind).unwrap_or(0)
    }

    /// The latest that were cold or warm as the next will be, or with none of those the others.
    fn alike(&self, subject: &HistoryKey, counts: impl Fn(&PastRun) -> bool) -> Vec<&PastRun> {
        let is_cold = is_cold(&self.past, subject);
        let (alike, others): (Vec<&PastRun>, _) =
            self.past.iter().filter(|run| counts(run)).partition(|run| run.was_cold == is_cold);
        let chosen = if alike.is_empty() { others } else { alike };
        chosen.into_iter().take(QUARTERS_BY_AGE.len()).collect()
    }
}

impl PastRun {
    /// Whether it had the same arguments, as far as is known.
    fn ran(&self, subject: &HistoryKey) -> bool {
        self.command.zip(subject.command).is_none_or(|(then, now)| then == now)
    }
}

impl CratePeaks {
    pub(crate) fn expected(self, kind: CompileKind) -> u64 {
        let known = if kind == CompileKind::Rebuild {
            self.rebuild.or(self.first_build)
        } else {
            self.first_build.or(self.rebuild)
        };
        known.unwrap_or(0)
    }

    pub(crate) fn after(mut self, kind: CompileKind, peak_bytes: u64, was_killed: bool) -> Self {
        let known = if kind == CompileKind::Rebuild { &mut self.rebuild } else { &mut self.first_build };
        *known = Some(with_room(peak_bytes, was_killed).max(known.unwrap_or(0) / 4 * 3));
        self
    }
}

fn is_cold(past: &[PastRun], subject: &HistoryKey) -> bool {
    !past.iter().any(|run| run.has_passed && run.checkout == subject.checkout)
}

/// One that was killed had not reached its peak.
fn with_room(peak_bytes: u64, was_killed: bool) -> u64 {
    peak_bytes.saturating_add(if was_killed { peak_bytes / 2 } else { 0 })
}

fn median(lengths: impl Iterator<Item = Duration>) -> Option<Duration> {
    let mut lengths: Vec<Duration> = lengths.collect();
    lengths.sort_unstable();
    lengths.get(lengths.len() / 2).copied()
}
