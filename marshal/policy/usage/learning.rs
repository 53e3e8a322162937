//! Predicts the length, the CPU time and the peak memory of a step's next run from its past runs.
//!
//! A run is *cold* if its step has never passed in that checkout, and *warm* otherwise. The two can differ
//! greatly, so a run is compared with the last few of its own kind where there are any.
//!
//! The expected length and CPU time are the medians of those runs. The expected peak is their maximum, with older runs
//! weighted less, so that it rises at once and an outlier fades.

use std::time::Duration;

use uuid::Uuid;

use super::memory::{corrected_peak, is_small_demand};
use super::meter::SETTLING_TIME;
use crate::model::{CommandSize, HistoryKey, MemoryDemand, RunRecord, UsageEstimate, WorkKind};

/// How many of the latest runs a prediction uses.
const RECENT_RUNS: usize = 5;
/// The weight of each recent run's peak, in quarters, newest first.
const PEAK_WEIGHTS: [u64; RECENT_RUNS] = [4, 4, 3, 2, 1];

/// The past runs of one step in one repository.
#[derive(Default)]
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
    cpu: Duration,
    /// The CPU time that it used after its last compiler.
    late_cpu: Duration,
    /// Its peak memory, without its paced compilers.
    bytes: Option<u64>,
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
                cpu: Duration::from_millis(run.cpu_ms.unwrap_or(0)),
                late_cpu: Duration::from_millis(late_cpu_ms),
                bytes,
            });
        }
        past.reverse();
        Self { past }
    }

    /// Returns how long a run is likely to take in all, given that it has taken `so_far`.
    pub(crate) fn usual_length(&self, key: &HistoryKey, so_far: Duration) -> Option<Duration> {
        self.usual(key, so_far, |run| run.has_passed.then_some(run.length))
    }

    /// Returns how much more CPU time a run is likely to need after its last compiler, given that it has used
    /// `so_far` since then. Failed runs count too, because a test suite that fails is as large as one that passes.
    pub(crate) fn late_cpu_left(&self, key: &HistoryKey, so_far: Duration) -> Option<Duration> {
        Some(self.usual(key, so_far, |run| Some(run.late_cpu))?.saturating_sub(so_far))
    }

    /// Decides whether the next run must wait for a busy slot, with which size, and whether it must wait for
    /// `memory`. `paced` has the kind of work and the machine's CPUs, if `build` is on `auto`.
    ///
    /// Cargo waits for neither, since its compilers are paced one by one. The exception is when it usually
    /// spends most of its time on tests, or they need much memory.
    pub(crate) fn usage_estimate(
        &self,
        key: &HistoryKey,
        paced: Option<(WorkKind, u32)>,
        memory: Option<MemoryDemand>,
    ) -> UsageEstimate {
        let Some((kind, machine_cpus)) = paced else {
            return UsageEstimate { skips_busy_slot: false, memory, size: None };
        };
        let cpu = self.late_cpu_left(key, Duration::ZERO);
        let compile_cpu = self.usual(key, Duration::ZERO, |run| Some(run.cpu.saturating_sub(run.late_cpu)));
        if kind == WorkKind::Other || (kind == WorkKind::CargoTests && cpu > compile_cpu) {
            let size = CommandSize { cpu, parallelism: self.parallelism(key), machine_cpus };
            return UsageEstimate { skips_busy_slot: false, memory, size: Some(size) };
        }
        let memory = memory.filter(|demand| !is_small_demand(*demand));
        UsageEstimate { skips_busy_slot: true, memory, size: None }
    }

    /// Returns the usual value of one `measure` of the runs with the same arguments, given that this run has
    /// reached `so_far`.
    ///
    /// A run that has outlasted the latest runs of its own kind is compared with the larger ones instead. Those
    /// were probably cold, or missed a cache.
    fn usual(
        &self,
        key: &HistoryKey,
        so_far: Duration,
        measure: impl Fn(&PastRun) -> Option<Duration>,
    ) -> Option<Duration> {
        let measure = |run: &PastRun| if run.has_same_command(key) { measure(run) } else { None };
        let similar = self.recent_similar(key, |run| measure(run).is_some());
        if let Some(usual) = median(similar.into_iter().filter_map(measure))
            && usual >= so_far
        {
            return Some(usual);
        }
        median(self.past.iter().filter_map(measure).filter(|value| *value >= so_far).take(RECENT_RUNS))
    }

    /// Returns the most CPUs that the command has kept busy over a whole run. A run that was over at once, as on
    /// a cache hit, says nothing about that.
    fn parallelism(&self, key: &HistoryKey) -> Option<u32> {
        let informative = self.past.iter().filter(|run| run.has_same_command(key) && run.cpu > SETTLING_TIME);
        informative.map(|run| (run.cpu.div_duration_f64(run.length).round() as u32).max(1)).max()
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

fn is_cold(past: &[PastRun], key: &HistoryKey) -> bool {
    !past.iter().any(|run| run.has_passed && run.checkout == key.checkout)
}

/// Returns the highest of the weighted peaks of `runs`, which are newest first, or 0 if there are none.
fn weighted_peak<'a>(runs: impl Iterator<Item = &'a PastRun>) -> u64 {
    let peaks = runs.map(|run| corrected_peak(run.bytes.unwrap_or(0), run.was_killed));
    peaks.zip(PEAK_WEIGHTS).map(|(peak, quarters)| peak / 4 * quarters).max().unwrap_or(0)
}

fn median(lengths: impl Iterator<Item = Duration>) -> Option<Duration> {
    let mut lengths: Vec<Duration> = lengths.collect();
    lengths.sort_unstable();
    lengths.get(lengths.len() / 2).copied()
}
