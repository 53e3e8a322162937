//! Counts the memory that the processes of one tree share only once.
//!
//! A resident size is cheap to read, but includes every shared page, so a server with fifty forks would seem
//! fifty times its size. A proportional size divides each page among its users, but the kernel must walk all
//! the process's pages to give it. So proportional sizes are read now and then, and changes in between are
//! taken from the resident sizes.

use std::collections::HashMap;

use nix::unistd::Pid;

use crate::model::Moment;
use crate::sys::platform;

/// If the processes beside the largest have less than this, no error in their sizes matters.
const NEGLIGIBLE_BYTES: u64 = 16 << 20;
/// The pause after reading the proportional sizes is this many times as long as the reading took.
const PAUSE_FACTOR: u32 = 200;

/// One process of a tree.
#[derive(Clone, Copy)]
pub(super) struct Resident {
    pub(super) pid: Pid,
    pub(super) bytes: u64,
    /// Whether the process has run no program of its own since it was forked.
    pub(super) is_fork: bool,
}

/// What is known of the pages that one tree's processes share.
#[derive(Default)]
pub(crate) struct SharedPages {
    /// For each process, by how much its resident size overstates its share.
    excess: HashMap<Pid, u64>,
    /// The highest total that proportional sizes have given.
    confirmed_peak: u64,
    next_reading: Option<Moment>,
}

impl SharedPages {
    /// Returns the memory that the processes use together.
    pub(super) fn total(&mut self, processes: &[Resident]) -> u64 {
        let largest = processes.iter().map(|process| process.bytes).max().unwrap_or(0);
        let sum: u64 = processes.iter().map(|process| process.bytes).sum();
        if sum - largest < NEGLIGIBLE_BYTES {
            self.excess.clear();
            return sum;
        }
        // A new fork shares nearly all that it has with its parent.
        self.set_excess(processes, |process| if process.is_fork { process.bytes } else { 0 });
        let estimate = self.estimate(processes);

        // A new peak is learned for later runs, so it is worth a reading even if none is due.
        let is_new_peak = estimate > self.confirmed_peak + self.confirmed_peak / 4;
        if !is_new_peak && self.next_reading.is_some_and(|due| Moment::now() < due) {
            return estimate.max(largest);
        }
        let began = Moment::now();
        self.excess.clear();
        self.set_excess(processes, |process| {
            platform::proportional_bytes(process.pid).map_or(0, |share| process.bytes.saturating_sub(share))
        });
        self.next_reading = Some(Moment::now() + began.elapsed() * PAUSE_FACTOR);
        let total = self.estimate(processes).max(largest);
        self.confirmed_peak = self.confirmed_peak.max(total);
        total
    }

    /// Forgets the processes that have ended, and asks `excess_of` about those that are new.
    fn set_excess(&mut self, processes: &[Resident], excess_of: impl Fn(&Resident) -> u64) {
        let entry = |process: &Resident| {
            (process.pid, self.excess.get(&process.pid).copied().unwrap_or_else(|| excess_of(process)))
        };
        self.excess = processes.iter().map(entry).collect();
    }

    fn estimate(&self, processes: &[Resident]) -> u64 {
        let excess = |process: &Resident| self.excess.get(&process.pid).copied().unwrap_or(0);
        processes.iter().map(|process| process.bytes.saturating_sub(excess(process))).sum()
    }
}
