//! The decisions of a warm start: whether a build is cold, what it may copy from another worktree, and
//! whether to wait for that worktree's build.
//!
//! A *sibling* is another worktree of the same repository. A *unit* is one piece of cargo's work, such as
//! compiling a crate or running a build script.

use std::collections::BTreeMap;
use std::time::Duration;

use super::pacing::PaceSnapshot;
use super::seniority::effective_arrival;
use super::usage::is_suspended;
use crate::model::TicketId;

/// A sibling that shows no sign of life for this long has stalled. A single crate may take nearly this long
/// to compile.
const MAX_SILENCE: Duration = Duration::from_secs(30);
/// The longest time from a sibling's announcing a build until its cargo has taken its lock.
const MAX_START_UP: Duration = Duration::from_secs(5);
/// The assumed speed of reading, checking and writing files, on a disk that cannot clone them.
const COPY_BYTES_PER_SECOND: u64 = 300 << 20;
/// A build is assumed to take at least this long. Shorter ones are timed too roughly to compare, and little
/// is at stake.
const MIN_BUILD_TIME: Duration = Duration::from_millis(250);
/// A copy must leave at least this much of the disk free.
const MIN_FREE_BYTES: u64 = 256 << 20;

/// A unit that the build needs, and that has been built either here or in the sibling.
#[derive(Debug, Clone)]
pub(crate) struct BuiltUnit {
    pub(crate) fingerprint: u64,
    /// The fingerprints of the units that it was built against.
    pub(crate) built_on: Vec<u64>,
    pub(crate) fitness: Reusability,
}

/// Whether a unit of the sibling can be used in this worktree.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reusability {
    /// The unit can be copied, provided that its dependencies can.
    Takeable,
    /// This worktree already has exactly the files that the sibling has.
    AlreadyTaken,
    /// The unit cannot be used here, and neither can anything that the sibling built against it.
    Unfit,
}

/// What one sibling can supply of the units that this build lacks.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Offer {
    /// How many units this build lacks and could copy.
    pub(crate) lacking: usize,
    /// How many of those the sibling has finished.
    pub(crate) ready: usize,
    /// How many of those the sibling's cargo has planned and not finished yet.
    pub(crate) coming: usize,
    pub(crate) is_compiling: bool,
    /// The time since the sibling last finished a unit or was seen working.
    pub(crate) silence: Duration,
    pub(crate) pulse: SiblingActivity,
}

/// Whether the run that builds in a sibling is making progress.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum SiblingActivity {
    Working,
    Suspended,
    Unknown,
}

/// Returns whether a build is cold. `own` counts the crates that its folder has in the form that the
/// command needs, and `most` those that any worktree has in any form.
pub(crate) fn is_cold(own: usize, most: usize) -> bool {
    own == 0 || own * 2 < most
}

/// Returns whether a sibling that announced a build this long ago may still be on its way to cargo's lock.
pub(crate) fn is_starting(age: Duration) -> bool {
    age < MAX_START_UP
}

/// Returns the indexes of the units to copy, each after all of its dependencies.
///
/// A compiled crate works only with exactly the files that it was compiled against. So a unit is copied
/// only if all its dependencies are the sibling's too, and two builds of one are never mixed.
pub(crate) fn takeable(stock: &[BuiltUnit]) -> Vec<usize> {
    // This counts the units of each fingerprint that are not here yet. Two runs of one build script can
    // have the same fingerprint, and then both must be here.
    let mut missing: BTreeMap<u64, usize> = BTreeMap::new();
    for unit in stock {
        *missing.entry(unit.fingerprint).or_default() +=
            usize::from(unit.fitness != Reusability::AlreadyTaken);
    }
    let mut remaining: Vec<usize> =
        (0..stock.len()).filter(|&index| stock[index].fitness == Reusability::Takeable).collect();
    let mut order = Vec::new();
    loop {
        let is_ready = |&index: &usize| {
            stock[index].built_on.iter().all(|dependency| missing.get(dependency) == Some(&0))
        };
        let (ready, rest): (Vec<usize>, _) = remaining.into_iter().partition(is_ready);
        if ready.is_empty() {
            return order;
        }
        for &index in &ready {
            missing.entry(stock[index].fingerprint).and_modify(|count| *count -= 1);
        }
        order.extend(ready);
        remaining = rest;
    }
}

/// Returns the index of the sibling that is most worth waiting for, if any is. It must be making progress,
/// and must end up with at least half of what is lacking and with more than any sibling has now.
pub(crate) fn sibling_to_await(offers: &[Offer]) -> Option<usize> {
    let most_ready = offers.iter().map(|offer| offer.ready).max()?;
    let is_worth_it = |(_, offer): &(usize, &Offer)| {
        let eventually = offer.ready + offer.coming;
        let is_alive =
            offer.is_compiling && offer.pulse != SiblingActivity::Suspended && offer.silence < MAX_SILENCE;
        is_alive && eventually > most_ready && eventually * 2 >= offer.lacking
    };
    let best = offers.iter().enumerate().filter(is_worth_it);
    best.max_by_key(|(_, offer)| (offer.ready + offer.coming, offer.ready)).map(|(index, _)| index)
}

/// Returns whether the sibling's `run` is making progress, as the waiting run `own` sees it.
///
/// A run that is held back counts as working if it is the more senior, since the compilers of `own` would
/// be held back too.
pub(crate) fn pulse(snapshot: &PaceSnapshot, run: TicketId, own: Option<TicketId>) -> SiblingActivity {
    let usage = |run: TicketId| snapshot.usage_of(run);
    let arrival = |run: TicketId| Some(effective_arrival(usage(run)?.pacing?.seniority));
    match usage(run) {
        Some(usage) if is_suspended(&usage.tree, snapshot.now) => SiblingActivity::Suspended,
        Some(_) if snapshot.held_back_since(run).is_some() => {
            if arrival(run) <= own.and_then(arrival) {
                SiblingActivity::Working
            } else {
                SiblingActivity::Unknown
            }
        }
        Some(usage) if usage.tree.is_busy => SiblingActivity::Working,
        _ => SiblingActivity::Unknown,
    }
}

/// Returns whether copying `bytes` is quicker than building the units again, given how long each took in
/// the sibling.
pub(crate) fn is_quicker_to_copy(bytes: u64, build_times: &[Duration], cpus: u32) -> bool {
    let shared = build_times.iter().fold(Duration::ZERO, |sum, time| sum.saturating_add(*time)) / cpus.max(1);
    let build = build_times.iter().copied().fold(shared.max(MIN_BUILD_TIME), Duration::max);
    bytes as f64 / COPY_BYTES_PER_SECOND as f64 <= build.as_secs_f64()
}

/// Returns how much disk must be free to copy `bytes`. It leaves room for the workspace's own crates, which
/// have yet to be built.
pub(crate) fn room_to_copy(bytes: u64, min_free: Option<u64>) -> u64 {
    bytes.saturating_add(bytes.max(MIN_FREE_BYTES).max(min_free.unwrap_or(0)))
}
