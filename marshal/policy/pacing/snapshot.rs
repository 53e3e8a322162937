//! The input of a pacing decision, and the totals that each run keeps about its compilers.
//!
//! A run is *held back* while one of its compilers has been denied a permit and none is running. That time is
//! reported as waiting, and not as running.

use std::time::Duration;

use crate::model::{CompileTotals, Compiler, Moment, RunUsage, TicketId};
use crate::policy::usage::{is_suspended, is_working};

/// How long a permit stays reserved for a run after its compiler ends, while cargo starts the next one.
pub(super) const GAP: Duration = Duration::from_millis(60);

/// The runs and compilers of the machine, as one process found them.
#[derive(Debug, Clone)]
pub(crate) struct PaceSnapshot {
    pub(crate) now: Moment,
    pub(crate) runs: Vec<RunUsage>,
    /// The compile totals of the runs that have any.
    pub(crate) compile_totals: Vec<CompileTotals>,
    /// The compilers that are running or waiting.
    pub(crate) compilers: Vec<Compiler>,
    /// The machine's free memory, if it is known.
    pub(crate) free_bytes: Option<u64>,
}

impl PaceSnapshot {
    /// Returns what the run is using, or `None` if it has ended or is not measured.
    pub(crate) fn usage_of(&self, run: TicketId) -> Option<&RunUsage> {
        self.runs.iter().find(|usage| usage.ticket == run)
    }

    /// Returns since when the run has been held back, or `None` if it is not held back now.
    pub(crate) fn held_back_since(&self, run: TicketId) -> Option<Moment> {
        let mut waiting = self.waiting(run).map(|index| &self.compilers[index]);
        let first_denied = waiting.find(|compiler| compiler.was_denied)?.arrived;
        if self.compilers_of(run).any(|compiler| compiler.started.is_some()) {
            return None;
        }
        Some(self.totals_of(run).last_end.map_or(first_denied, |end| end.max(first_denied)))
    }

    /// Returns how long the run has been held back in all, up to now.
    pub(crate) fn held_back(&self, run: TicketId) -> Duration {
        let ongoing = self.held_back_since(run).map_or(Duration::ZERO, |since| self.now.since(since));
        self.totals_of(run).held_back.saturating_add(ongoing)
    }

    /// Returns when the next permit that is reserved for a gap between compilers becomes free.
    pub(crate) fn next_gap_end(&self) -> Option<Moment> {
        let ends = self.compile_totals.iter().flat_map(|totals| &totals.gaps).map(|&start| start + GAP);
        ends.filter(|&end| end > self.now).min()
    }

    /// Returns the run's compile totals, which are empty if it has recorded none.
    pub(crate) fn totals_of(&self, run: TicketId) -> CompileTotals {
        let recorded = self.compile_totals.iter().find(|totals| totals.run == run);
        recorded.cloned().unwrap_or_else(|| CompileTotals::empty(run))
    }

    pub(crate) fn set_totals(&mut self, totals: CompileTotals) {
        self.compile_totals.retain(|other| other.run != totals.run);
        self.compile_totals.push(totals);
    }

    /// Returns what the run's totals become when one of its waiting compilers starts. That compiler takes
    /// the oldest permit that is reserved for the run.
    pub(crate) fn after_start(&self, run: TicketId) -> CompileTotals {
        let mut totals = CompileTotals { held_back: self.held_back(run), ..self.totals_of(run) };
        totals.gaps.retain(|&start| start + GAP > self.now);
        totals.gaps.pop();
        totals
    }

    /// Returns what the totals of the compiler's run become when the compiler ends.
    pub(crate) fn after_end(&self, compiler: &Compiler) -> CompileTotals {
        let mut totals = self.totals_of(compiler.run);
        totals.last_end = Some(self.now);
        totals.gaps.insert(0, self.now);
        totals
    }

    /// Returns how many bytes the selected compilers that hold a permit will grow to reach their peaks.
    pub(crate) fn expected_growth(&self, is_selected: impl Fn(&&Compiler) -> bool) -> u64 {
        let running = self.compilers.iter().filter(is_selected).filter(|compiler| self.has_permit(compiler));
        let growth = running.map(|compiler| compiler.expected_bytes.saturating_sub(compiler.usage.bytes));
        growth.fold(0, u64::saturating_add)
    }

    /// Returns whether the compiler occupies a permit. One that sleeps or is suspended has given it up.
    pub(super) fn has_permit(&self, compiler: &Compiler) -> bool {
        compiler.started.is_some() && is_working(&compiler.usage, self.now)
    }

    pub(crate) fn compilers_of(&self, run: TicketId) -> impl Iterator<Item = &Compiler> {
        self.compilers.iter().filter(move |compiler| compiler.run == run)
    }

    /// Returns the indexes of the run's waiting compilers, in the order in which cargo started them.
    /// Suspended ones are left out.
    pub(crate) fn waiting(&self, run: TicketId) -> impl Iterator<Item = usize> + use<> {
        let is_waiting = |compiler: &Compiler| {
            compiler.run == run && compiler.started.is_none() && !is_suspended(&compiler.usage, self.now)
        };
        let mut indexes: Vec<usize> =
            (0..self.compilers.len()).filter(|&index| is_waiting(&self.compilers[index])).collect();
        indexes.sort_by_key(|&index| self.compilers[index].arrived);
        indexes.into_iter()
    }
}
