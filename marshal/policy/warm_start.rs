//! Whether a build is cold, what it may take from another worktree, and whether to wait for that.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{PaceSnapshot, head_start, is_suspended};
use crate::model::TicketId;

/// A sibling that shows no sign of life for this long has stalled. One crate may well take nearly so long.
const PATIENCE: Duration = Duration::from_secs(30);
/// From a build's claim to the moment that its cargo has taken its lock.
const START_UP: Duration = Duration::from_secs(5);
/// Reading, checking and writing, on a disk that cannot clone.
const COPIED_BYTES_A_SECOND: u64 = 300 << 20;
/// Shorter builds are timed too roughly to compare, and too little is at stake.
const SHORTEST_BUILD: Duration = Duration::from_millis(250);
const LEAST_FREE_BYTES: u64 = 256 << 20;

/// A unit that the build wants, and that is finished here or in the sibling.
#[derive(Debug, Clone)]
pub(crate) struct Stocked {
    pub(crate) fingerprint: u64,
    /// The fingerprints of what it was built on.
    pub(crate) built_on: Vec<u64>,
    pub(crate) fitness: Fitness,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fitness {
    Takeable,
    /// This worktree has the very files that the sibling has.
    AlreadyTaken,
    /// Nothing that the sibling has built on it can be used here.
    Unfit,
}

/// What one sibling has of the units that this build lacks and could take.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Offer {
    pub(crate) lacking: usize,
    pub(crate) ready: usize,
    /// Its cargo has planned them, and has yet to finish them.
    pub(crate) coming: usize,
    pub(crate) is_compiling: bool,
    /// Since it last finished one, or was seen to work.
    pub(crate) silence: Duration,
    pub(crate) pulse: Pulse,
}

/// What is known of the run that builds in a sibling.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Pulse {
    Working,
    Suspended,
    Unknown,
}

/// `own` counts the crates that the folder has as the command needs them, and `most` those that any
/// worktree has in any form.
pub(crate) fn is_cold(own: usize, most: usize) -> bool {
    own == 0 || own * 2 < most
}

/// Whether a sibling that has claimed a build may still be on its way to cargo's lock.
pub(crate) fn is_starting(claim_age: Duration) -> bool {
    claim_age < START_UP
}

/// The indexes of the units to take, each after all that it was built on. A compiled crate works only
/// with the very files that it was compiled against, so two builds of one dependency are never mixed.
pub(crate) fn takeable(stock: &[Stocked]) -> Vec<usize> {
    // Two runs of one build script can have one fingerprint, and then both must be at hand.
    let mut missing: BTreeMap<u64, usize> = BTreeMap::new();
    for unit in stock {
        *missing.entry(unit.fingerprint).or_default() += usize::from(unit.fitness != Fitness::AlreadyTaken);
    }
    let mut left: Vec<usize> =
        (0..stock.len()).filter(|&index| stock[index].fitness == Fitness::Takeable).collect();
    let mut order = Vec::new();
    loop {
        let is_ready =
            |&index: &usize| stock[index].built_on.iter().all(|below| missing.get(below) == Some(&0));
        let (ready, rest): (Vec<usize>, _) = left.into_iter().partition(is_ready);
        if ready.is_empty() {
            return order;
        }
        for &index in &ready {
            missing.entry(stock[index].fingerprint).and_modify(|count| *count -= 1);
        }
        order.extend(ready);
        left = rest;
    }
}

/// The sibling that is worth waiting for: it will have half of what is lacking, and more than any has now.
pub(crate) fn sibling_to_await(offers: &[Offer]) -> Option<usize> {
    let most_ready = offers.iter().map(|offer| offer.ready).max()?;
    let is_worth_it = |(_, offer): &(usize, &Offer)| {
        let in_the_end = offer.ready + offer.coming;
        let is_alive = offer.is_compiling && offer.pulse != Pulse::Suspended && offer.silence < PATIENCE;
        is_alive && in_the_end > most_ready && in_the_end * 2 >= offer.lacking
    };
    let best = offers.iter().enumerate().filter(is_worth_it);
    best.max_by_key(|(_, offer)| (offer.ready + offer.coming, offer.ready)).map(|(index, _)| index)
}

/// A run whose compilers yield is as good as working, unless those of `own` would go first.
pub(crate) fn pulse(snapshot: &PaceSnapshot, run: TicketId, own: Option<TicketId>) -> Pulse {
    let usage = |run: TicketId| snapshot.runs.iter().find(|usage| usage.ticket == run);
    let place = |run: TicketId| Some(head_start(usage(run)?.pacing?.seniority));
    match usage(run) {
        Some(usage) if is_suspended(&usage.tree, snapshot.now) => Pulse::Suspended,
        Some(_) if snapshot.held_back_since(run).is_some() => {
            if place(run) <= own.and_then(place) {
                Pulse::Working
            } else {
                Pulse::Unknown
            }
        }
        Some(usage) if usage.tree.is_busy => Pulse::Working,
        _ => Pulse::Unknown,
    }
}

/// Whether to copy units of that size, which took the sibling those times to build.
pub(crate) fn is_quicker_to_copy(bytes: u64, build_times: &[Duration], cpus: u32) -> bool {
    let shared = build_times.iter().fold(Duration::ZERO, |sum, time| sum.saturating_add(*time)) / cpus.max(1);
    let build = build_times.iter().copied().fold(shared.max(SHORTEST_BUILD), Duration::max);
    bytes as f64 / COPIED_BYTES_A_SECOND as f64 <= build.as_secs_f64()
}

/// What must be free for a copy of that size. The workspace's own crates have yet to be built.
pub(crate) fn room_to_copy(bytes: u64, min_free: Option<u64>) -> u64 {
    bytes.saturating_add(bytes.max(LEAST_FREE_BYTES).max(min_free.unwrap_or(0)))
}
