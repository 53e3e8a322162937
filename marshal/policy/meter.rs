//! From readings of a tree of processes to what it is doing, and whether it was killed for memory.

use std::time::Duration;

use super::Heartbeat;
use crate::model::{Moment, Usage, Workload};

/// Work that takes no longer than this is short.
pub(super) const SHORT: Duration = Duration::from_secs(3);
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
    /// A paced compiler is among them, or has been since the last reading.
    pub(crate) is_compiling: bool,
    /// How many processes the kernel has killed for memory. It does not say whose.
    pub(crate) memory_kills: Option<u64>,
}

pub(crate) struct Meter {
    last: Reading,
    worked: Moment,
    /// Since its start, or its last compiler.
    busy_for: Duration,
    /// The kernel killed some process just as this tree lost a third of its memory.
    met_a_kill: bool,
    pub(crate) usage: Usage,
    pub(crate) peak_bytes: u64,
    /// Its CPU time when it last had a compiler.
    pub(crate) cpu_when_compiling: Option<Duration>,
}

/// What is known of a command that has failed.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Failure {
    pub(crate) by_sigkill: bool,
    pub(crate) memory_kills: Option<u64>,
    /// The most that it could have had.
    pub(crate) room_bytes: Option<u64>,
}

impl Meter {
    pub(crate) fn new(now: Moment, memory_kills: Option<u64>) -> Self {
        Self {
            last: Reading { memory_kills, ..Reading::default() },
            worked: now,
            busy_for: Duration::ZERO,
            met_a_kill: false,
            usage: Usage::at_start(now),
            peak_bytes: 0,
            cpu_when_compiling: None,
        }
    }

    pub(crate) fn add(&mut self, reading: Reading, now: Moment) {
        let period = now.since(self.usage.heartbeat);
        let millicpus =
            reading.cpu.saturating_sub(self.last.cpu).as_micros() * 1000 / period.as_micros().max(1);
        let millicpus = u64::try_from(millicpus).unwrap_or(u64::MAX);
        // One that is starved gets little CPU, but is always found wanting it.
        if millicpus >= LEAST_BUSY_MILLICPUS || (reading.is_runnable && self.last.is_runnable) {
            self.worked = now;
            self.busy_for += period;
        }
        if reading.is_compiling {
            (self.cpu_when_compiling, self.busy_for) = (Some(reading.cpu), Duration::ZERO);
        }
        self.met_a_kill |=
            self.has_new_kill(reading.memory_kills) && reading.bytes <= self.last.bytes / 3 * 2;
        let is_busy = now.since(self.worked) < IDLE_AFTER;
        self.usage = Usage { heartbeat: now, bytes: reading.bytes, millicpus, is_busy };
        self.peak_bytes = self.peak_bytes.max(reading.bytes);
        self.last = reading;
    }

    pub(crate) fn cpu(&self) -> Duration {
        self.last.cpu
    }

    pub(crate) fn workload(&self) -> Workload {
        match self.busy_for {
            _ if self.last.is_compiling => Workload::Compiling,
            length if length > SHORT => Workload::Heavy,
            _ => Workload::Light,
        }
    }

    /// A killer outside the kernel leaves no count, so a SIGKILL near the limit is taken for one.
    pub(crate) fn ran_out_of_memory(&self, failure: Failure) -> bool {
        let was_near_limit = failure.room_bytes.is_some_and(|room| self.peak_bytes >= room / 10 * 9);
        self.met_a_kill || self.has_new_kill(failure.memory_kills) || (failure.by_sigkill && was_near_limit)
    }

    fn has_new_kill(&self, memory_kills: Option<u64>) -> bool {
        self.last.memory_kills.zip(memory_kills).is_some_and(|(before, now)| now > before)
    }
}

pub(crate) fn is_suspended(usage: &Usage, now: Moment) -> bool {
    Heartbeat::USAGE.has_stopped(now.since(usage.heartbeat))
}

pub(crate) fn is_working(usage: &Usage, now: Moment) -> bool {
    usage.is_busy && !is_suspended(usage, now)
}
