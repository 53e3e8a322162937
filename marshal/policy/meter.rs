//! From readings of a tree of processes to whether it is busy, and whether it was killed for memory.

use std::time::Duration;

use super::Heartbeat;
use crate::model::Usage;
use crate::sys::Moment;

/// A loop that polls stays under this share of a CPU.
const LEAST_BUSY_MILLICPUS: u64 = 150;
/// With one period to notice the stop and one to say so, this stays under 3 s.
const IDLE_AFTER: Duration = Duration::from_millis(1400);

#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Reading {
    /// Of those that live, and of the children that they have waited for.
    pub(crate) cpu: Duration,
    pub(crate) bytes: u64,
    /// Some thread has a CPU, waits for one, or waits for the disk.
    pub(crate) is_runnable: bool,
}

pub(crate) struct Meter {
    last: Reading,
    worked: Moment,
    pub(crate) usage: Usage,
    pub(crate) peak_bytes: u64,
}

/// What is known of how a command failed.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Failure {
    /// By SIGKILL, which marshal did not send.
    pub(crate) was_killed: bool,
    /// The kernel killed some process for memory just as this tree ended, or lost much of its own.
    pub(crate) met_kernels_kill: bool,
    pub(crate) peak_bytes: u64,
    /// The most that it could have had.
    pub(crate) room_bytes: Option<u64>,
}

impl Meter {
    pub(crate) fn new(now: Moment) -> Self {
        Self { last: Reading::default(), worked: now, usage: Usage::at_start(now), peak_bytes: 0 }
    }

    pub(crate) fn add(&mut self, reading: Reading, now: Moment) {
        let period = now.since(self.usage.heartbeat).as_micros().max(1);
        let millicpus = (reading.cpu.saturating_sub(self.last.cpu).as_micros() * 1000 / period) as u64;
        // One that is starved gets little CPU, but is always found wanting it.
        if millicpus >= LEAST_BUSY_MILLICPUS || (reading.is_runnable && self.last.is_runnable) {
            self.worked = now;
        }
        let is_busy = now.since(self.worked) < IDLE_AFTER;
        self.usage = Usage { heartbeat: now, bytes: reading.bytes, millicpus, is_busy };
        self.peak_bytes = self.peak_bytes.max(reading.bytes);
        self.last = reading;
    }

    pub(crate) fn cpu(&self) -> Duration {
        self.last.cpu
    }
}

pub(crate) fn is_suspended(usage: &Usage, now: Moment) -> bool {
    Heartbeat::USAGE.has_stopped(now.since(usage.heartbeat))
}

pub(crate) fn is_working(usage: &Usage, now: Moment) -> bool {
    usage.is_busy && !is_suspended(usage, now)
}

/// Whether a tree has shrunk as it would if one of its processes were the kernel's choice.
pub(crate) fn has_lost_much(bytes_before: u64, bytes: u64) -> bool {
    bytes <= bytes_before / 3 * 2
}

/// A killer outside the kernel leaves no count, so a SIGKILL near the limit is taken for one.
pub(crate) fn ran_out_of_memory(failure: Failure) -> bool {
    let was_near_limit = failure.room_bytes.is_some_and(|room| failure.peak_bytes >= room / 10 * 9);
    failure.met_kernels_kill || (failure.was_killed && was_near_limit)
}
