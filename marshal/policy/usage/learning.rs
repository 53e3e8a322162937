//! Predicts the length and the peak memory of a step's next run from its past runs.
//!
//! A run is *cold* if its step has never passed in that checkout, and *warm* otherwise. The two can differ
//! greatly, so a run is compared with the last few of its own kind where there are any.
//!
//! The expected length is the median of those runs. The expected peak is their maximum, with older runs
//! weighted less, so that it rises at once and an outlier fades.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::memory::is_small_demand;
use super::meter::MAX_SHORT_WORK;
use crate::model::{CompileKind, HistoryKey, MemoryDemand, RunRecord, UsageEstimate, WorkKind};

/// How many of the latest runs a prediction uses.
const RECENT_RUNS: usize = 5;
/// The weight of each recent run's peak, in quarters, newest first.
const PEAK_WEIGHTS: [u64; RECENT_RUNS] = [4, 4, 3, 2, 1];

/// The past runs of one step in one repository.
pub(crate) struct RunHistory {
    /// The runs, newest first.
    past: Vec<PastRun>,
}

/// What a prediction needs to know of one past run.
struct PastRun {
    /// The hash of its arguments, if that was recorded.
    command: Option<Uuid>,
    checkout: String,
    /// Whether the step had not yet passed in that checkout.
    was_cold: bool,
    has_passed: bool,
    /// Whether it was killed for lack of memory.
    was_killed: bool,
    length: Duration,
    /// The CPU time that it used after its last compiler.
    late_cpu: Duration,
    /// Its peak memory, without its paced compilers.
    bytes: Option<u64>,
}

/// The peak memory, in bytes, that the compiler is expected to need for one crate.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct CratePeaks {
    first_build: Option<u64>,
    rebuild: Option<u64>,
}

impl RunHistory {
    /// Builds the history from runs that have ended, given oldest first.
    pub(crate) fn new<'a>(runs: impl Iterator<Item = (&'a RunRecord, &'a HistoryKey)>) -> Self {
        let mut past: Vec<PastRun> = Vec::new();
        for (run, key) in runs {
            let Some(ran_ms) = run.ran_ms else { continue };
            let (late_cpu_ms, bytes) = match run.compiled {
                Some(compiled) => (compiled.late_cpu_ms, Some(compiled.own_peak_bytes)),
                None => (run.cpu_ms.unwrap_or(0), run.peak_bytes),
            };
            past.push(PastRun {
                command: key.command,
                checkout: key.checkout.clone(),
                was_cold: is_cold(&past, key),
                has_passed: run.succeeded(),
                was_killed: run.ending.as_ref().is_some_and(|ending| ending.killed_at_bytes.is_some()),
                length: Duration::from_millis(ran_ms),
                late_cpu: Duration::from_millis(late_cpu_ms),
                bytes,
            });
        }
        past.reverse();
        Self { past }
    }

    /// Returns how long a run is likely to take in all, given that it has taken `so_far`.
    ///
    /// A run that has outlasted the runs of its own kind is compared with the longer ones instead, which
    /// were probably cold.
    pub(crate) fn usual_length(&self, key: &HistoryKey, so_far: Duration) -> Option<Duration> {
        let is_comparable = |run: &PastRun| run.has_passed && run.has_same_command(key);
        let similar = self.recent_similar(key, is_comparable);
        if let Some(usual) = median(similar.iter().map(|run| run.length))
            && usual >= so_far
        {
            return Some(usual);
        }
        let longer = self.past.iter().filter(|run| is_comparable(run) && run.length >= so_far);
        median(longer.take(RECENT_RUNS).map(|run| run.length))
    }

    /// Decides whether the next run must wait for a busy slot, and whether it must wait for `memory`.
    ///
    /// Cargo waits for neither, since its compilers are paced one by one. The exception is when the tests
    /// that it goes on to run are known to be heavy or large.
    pub(crate) fn usage_estimate(
        &self,
        key: &HistoryKey,
        kind: WorkKind,
        memory: Option<MemoryDemand>,
    ) -> UsageEstimate {
        let skips_busy_slot = match kind {
            WorkKind::Cargo => true,
            WorkKind::CargoTests => !self.is_heavy_after_compiling(key),
            WorkKind::Other => self.is_short(key),
        };
        let is_light_cargo = kind != WorkKind::Other && skips_busy_slot && memory.is_none_or(is_small_demand);
        UsageEstimate { skips_busy_slot, memory: if is_light_cargo { None } else { memory } }
    }

    fn is_short(&self, key: &HistoryKey) -> bool {
        self.usual_length(key, Duration::ZERO).is_some_and(|length| length <= MAX_SHORT_WORK)
    }

    /// Returns whether the step keeps working for long once it has compiled, as a large test suite does.
    fn is_heavy_after_compiling(&self, key: &HistoryKey) -> bool {
        // A run that failed early says nothing about the tests.
        let informative = self
            .past
            .iter()
            .filter(|run| (run.has_passed || run.late_cpu > MAX_SHORT_WORK) && run.has_same_command(key));
        let late_cpu = median(informative.take(RECENT_RUNS).map(|run| run.late_cpu));
        late_cpu.is_some_and(|cpu| cpu > MAX_SHORT_WORK) && !self.is_short(key)
    }

    /// Returns the expected peak memory of the next run, or 0 if nothing is known.
    ///
    /// If the step has never run with these arguments, its runs with other arguments are used.
    pub(crate) fn peak_bytes(&self, key: &HistoryKey) -> u64 {
        let is_command_known = self.past.iter().any(|run| run.bytes.is_some() && run.has_same_command(key));
        let is_relevant =
            |run: &PastRun| run.bytes.is_some() && (run.has_same_command(key) || !is_command_known);
        let similar = self.recent_similar(key, is_relevant);

        // Runs of either kind can set a floor: a cold run needs at least what a warm one does, and a kill
        // counts for both.
        let next_is_cold = is_cold(&self.past, key);
        let recent = self.past.iter().filter(|run| is_relevant(run)).take(RECENT_RUNS);
        let floor = weighted_peak(recent.filter(|run| next_is_cold || run.was_killed));
        weighted_peak(similar.into_iter()).max(floor)
    }

    /// Returns the latest relevant runs that were cold or warm as the next one will be. If there are none,
    /// it returns those of the other kind.
    fn recent_similar(&self, key: &HistoryKey, is_relevant: impl Fn(&PastRun) -> bool) -> Vec<&PastRun> {
        let is_cold = is_cold(&self.past, key);
        let (similar, others): (Vec<&PastRun>, _) =
            self.past.iter().filter(|run| is_relevant(run)).partition(|run| run.was_cold == is_cold);
        let chosen = if similar.is_empty() { others } else { similar };
        chosen.into_iter().take(RECENT_RUNS).collect()
    }
}

impl PastRun {
    /// Returns whether the run had the same arguments. If either side's are unknown, they are taken to
    /// match.
    fn has_same_command(&self, key: &HistoryKey) -> bool {
        self.command.zip(key.command).is_none_or(|(then, now)| then == now)
    }
}

impl CratePeaks {
    /// Returns the expected peak for this kind of compile, or else for the other kind, or else 0.
    pub(crate) fn expected(self, kind: CompileKind) -> u64 {
        let known = if kind == CompileKind::Rebuild {
            self.rebuild.or(self.first_build)
        } else {
            self.first_build.or(self.rebuild)
        };
        known.unwrap_or(0)
    }

    /// Records a compile. The expected peak rises to the new one at once, and falls by at most a quarter.
    pub(crate) fn with_compile(mut self, kind: CompileKind, peak_bytes: u64, was_killed: bool) -> Self {
        let known = if kind == CompileKind::Rebuild { &mut self.rebuild } else { &mut self.first_build };
        *known = Some(corrected_peak(peak_bytes, was_killed).max(known.unwrap_or(0) / 4 * 3));
        self
    }
}

fn is_cold(past: &[PastRun], key: &HistoryKey) -> bool {
    !past.iter().any(|run| run.has_passed && run.checkout == key.checkout)
}

/// Returns the highest of the weighted peaks of `runs`, which are newest first, or 0 if there are none.
fn weighted_peak<'a>(runs: impl Iterator<Item = &'a PastRun>) -> u64 {
    let peaks = runs.map(|run| corrected_peak(run.bytes.unwrap_or(0), run.was_killed));
    peaks.zip(PEAK_WEIGHTS).map(|(peak, quarters)| peak / 4 * quarters).max().unwrap_or(0)
}

/// Adds half to the peak of a process that was killed, since it had not reached its true peak.
fn corrected_peak(peak_bytes: u64, was_killed: bool) -> u64 {
    peak_bytes.saturating_add(if was_killed { peak_bytes / 2 } else { 0 })
}

fn median(lengths: impl Iterator<Item = Duration>) -> Option<Duration> {
    let mut lengths: Vec<Duration> = lengths.collect();
    lengths.sort_unstable();
    lengths.get(lengths.len() / 2).copied()
}
