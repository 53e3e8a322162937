//! Keeps an estimate of the CPU time that a running step's compilers have left.
//!
//! The step's compilers say which build folder they write to. That folder shows which units cargo has yet to
//! compile, and history says what each of them usually takes.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use crate::history::crates;
use crate::model::{CompiledUnit, Compiler, Moment};
use crate::policy::{CompileProgress, CrateTimes};
use crate::queue::Queue;
use crate::tools::cargo::units::{self, Unit};

/// The units of one build are planned within this time of each other. Older ones were left by another build.
const PLANNING_TIME: Duration = Duration::from_secs(5);
/// The pause between two checks of the unfinished units, for each of them. It keeps the cost of a large build's
/// checks to a small part of a CPU.
const PAUSE_PER_UNIT: Duration = Duration::from_millis(10);

/// The compiling that one step has ahead of it.
pub(super) struct BuildSize {
    /// When the step's command started.
    began: SystemTime,
    /// The units that the last listing accounts for, without those that have been finished since. A compiler of
    /// any other unit belongs to another profile or to a later cargo command.
    listed: BTreeSet<String>,
    profiles: BTreeSet<PathBuf>,
    /// The units that are not finished, each with its expected CPU time.
    unfinished: Vec<(Unit, Duration)>,
    /// The expected CPU time of the units that have been finished since the listing.
    finished: Duration,
    /// The CPU time that the step had used at the listing.
    spent_before: Duration,
    next_check: Moment,
    left: Option<Duration>,
}

impl BuildSize {
    pub(super) fn new() -> Self {
        Self {
            began: SystemTime::now(),
            listed: BTreeSet::new(),
            profiles: BTreeSet::new(),
            unfinished: Vec::new(),
            finished: Duration::ZERO,
            spent_before: Duration::ZERO,
            next_check: Moment::now(),
            left: None,
        }
    }

    /// Returns the CPU time of the units that are not finished, or `None` if none is known.
    pub(super) fn left(&self) -> Option<Duration> {
        self.left
    }

    /// Brings the estimate up to date, given the step's `compilers` and the CPU time that it has `spent`.
    pub(super) fn update(&mut self, queue: &Queue, compilers: &[&Compiler], spent: Duration) {
        if Moment::now() < self.next_check {
            return;
        }
        let units: Vec<&CompiledUnit> =
            compilers.iter().filter_map(|compiler| compiler.unit.as_ref()).collect();
        if units.iter().any(|unit| !self.listed.contains(&unit.name)) {
            self.list(queue, &units);
            self.spent_before = spent;
        } else {
            let finished = self.unfinished.extract_if(.., |(unit, _)| unit.unfinished().is_none());
            for (unit, expected) in finished {
                self.finished = self.finished.saturating_add(expected);
                self.listed.remove(&unit.name);
            }
        }

        let is_running = |unit: &Unit| {
            let mut running = compilers.iter().filter(|compiler| compiler.started.is_some());
            running.any(|compiler| compiler.unit.as_ref().is_some_and(|own| own.name == unit.name))
        };
        let progress = CompileProgress {
            spent: spent.saturating_sub(self.spent_before),
            begun: self.expected(is_running).saturating_add(self.finished),
            unfinished: self.expected(|_| true),
        };
        self.left = if self.unfinished.is_empty() { None } else { Some(progress.left()) };
        self.next_check = Moment::now() + PAUSE_PER_UNIT.saturating_mul(self.unfinished.len() as u32);
    }

    /// Reads afresh which units are planned, in the profiles of the units that are being `compiled`.
    fn list(&mut self, queue: &Queue, compiled: &[&CompiledUnit]) {
        let profiles = compiled.iter().filter_map(|unit| units::profile_of(Path::new(&unit.out_dir)));
        self.profiles.extend(profiles.map(Path::to_owned));
        let all = self.profiles.iter().flat_map(|profile| units::in_profile(profile));
        let mut unfinished: Vec<_> = all.filter_map(|unit| Some((unit.unfinished()?, unit))).collect();

        // A build that was interrupted goes on with units that were planned before this step began.
        let is_compiled = |unit: &Unit| compiled.iter().any(|own| own.name == unit.name);
        let of_compiled = unfinished.iter().filter(|(_, unit)| is_compiled(unit));
        let resumed = of_compiled.filter_map(|(state, _)| state.planned.checked_sub(PLANNING_TIME));
        let planned_from = resumed.chain([self.began]).min().unwrap_or(self.began);
        unfinished.retain(|(state, _)| state.planned >= planned_from);

        let with_expected = |(state, unit): (units::Unfinished, Unit)| {
            let times: CrateTimes = crates::read(queue, crates::unit_key(&unit.name));
            (unit, times.expected(state.kind))
        };
        self.unfinished = unfinished.into_iter().map(with_expected).collect();
        self.finished = Duration::ZERO;
        let names = self.unfinished.iter().map(|(unit, _)| &unit.name);
        self.listed = names.chain(compiled.iter().map(|unit| &unit.name)).cloned().collect();
        tracing::debug!(units = self.unfinished.len(), "listed the units that cargo has yet to compile");
    }

    /// Returns the expected CPU time of the selected units that are not finished.
    fn expected(&self, is_selected: impl Fn(&Unit) -> bool) -> Duration {
        let selected = self.unfinished.iter().filter(|(unit, _)| is_selected(unit));
        selected.map(|(_, expected)| *expected).fold(Duration::ZERO, Duration::saturating_add)
    }
}
