//! Interprets periodic readings of a process tree: whether it is busy, and whether it was killed for lack
//! of memory.
//!
//! A tree is busy if it has recently used the CPU, or has kept wanting it. The second case matters on an
//! overloaded machine, where a tree may be working hard and still get little CPU time.
//!
//! The kernel counts its out-of-memory kills, but does not say whose process it killed. A kill is blamed on
//! a tree if the count rose just as the tree shrank or failed.

use std::time::Duration;

use crate::model::{Moment, Usage, Workload};
use crate::policy::Heartbeat;

/// A tree must be busy for this long before its readings say what it does. Cargo's own start-up takes less.
pub(super) const SETTLING_TIME: Duration = Duration::from_secs(1);
/// A tree is busy from this many thousandths of a CPU. A loop that only polls stays below it.
const MIN_BUSY_MILLICPUS: u64 = 150;
/// A tree is idle once it has done no work for this long. With one period to notice that and one to publish
/// it, others learn of it within 3 s.
const IDLE_AFTER: Duration = Duration::from_millis(1400);

/// One measurement of a process tree.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Reading {
    /// The CPU time of the live processes, and of the children that they have waited for.
    pub(crate) cpu: Duration,
    pub(crate) bytes: u64,
    /// Whether some thread has a CPU, waits for one, or waits for the disk.
    pub(crate) is_runnable: bool,
    /// Whether a paced compiler is in the tree, or has been since the last reading.
    pub(crate) is_compiling: bool,
    /// How many processes the kernel has killed for lack of memory, in this tree or any other.
    pub(crate) memory_kills: Option<u64>,
}

/// What the readings of one process tree add up to so far.
pub(crate) struct Meter {
    last: Reading,
    /// When the tree was last seen working.
    last_worked: Moment,
    /// How long the tree has worked since its start, or since its last compiler.
    busy_for: Duration,
    /// Whether the kernel killed some process just as this tree lost a third of its memory.
    shrank_at_a_kill: bool,
    pub(crate) usage: Usage,
    pub(crate) peak_bytes: u64,
    /// The tree's CPU time at the last reading in which it had a compiler.
    pub(crate) cpu_when_compiling: Option<Duration>,
}

/// What is known of a command that has failed.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Failure {
    pub(crate) by_sigkill: bool,
    pub(crate) memory_kills: Option<u64>,
    /// The most memory that the command could have had.
    pub(crate) available_bytes: Option<u64>,
}

impl Meter {
    pub(crate) fn new(now: Moment, memory_kills: Option<u64>) -> Self {
        Self {
            last: Reading { memory_kills, ..Reading::default() },
            last_worked: now,
            busy_for: Duration::ZERO,
            shrank_at_a_kill: false,
            usage: Usage::at_start(now),
            peak_bytes: 0,
            cpu_when_compiling: None,
        }
    }

    /// Takes in the next reading, and updates `usage`.
    pub(crate) fn add(&mut self, reading: Reading, now: Moment) {
        let period = now.since(self.usage.heartbeat);
        let millicpus =
            reading.cpu.saturating_sub(self.last.cpu).as_micros() * 1000 / period.as_micros().max(1);
        let millicpus = u64::try_from(millicpus).unwrap_or(u64::MAX);
        // A tree that is starved gets little CPU time, but is found runnable at every reading.
        if millicpus >= MIN_BUSY_MILLICPUS || (reading.is_runnable && self.last.is_runnable) {
            self.last_worked = now;
            self.busy_for += period;
        }
        if reading.is_compiling {
            self.cpu_when_compiling = Some(reading.cpu);
            self.busy_for = Duration::ZERO;
        }
        if self.has_new_kill(reading.memory_kills) && reading.bytes <= self.last.bytes / 3 * 2 {
            self.shrank_at_a_kill = true;
        }
        let is_busy = now.since(self.last_worked) < IDLE_AFTER;
        self.usage = Usage { heartbeat: now, bytes: reading.bytes, millicpus, is_busy };
        self.peak_bytes = self.peak_bytes.max(reading.bytes);
        self.last = reading;
    }

    /// Starts a new period after a pause. The tree counts as busy, as it does at its start.
    pub(crate) fn restart(&mut self, now: Moment) {
        self.last_worked = now;
        self.usage = Usage { bytes: self.usage.bytes, ..Usage::at_start(now) };
    }

    pub(crate) fn cpu(&self) -> Duration {
        self.last.cpu
    }

    /// Returns the CPU time that the tree has used since its last compiler, or since its start.
    pub(crate) fn late_cpu(&self) -> Duration {
        self.cpu().saturating_sub(self.cpu_when_compiling.unwrap_or_default())
    }

    pub(crate) fn workload(&self) -> Workload {
        if self.last.is_compiling {
            Workload::Compiling
        } else if self.busy_for > SETTLING_TIME {
            Workload::Heavy
        } else {
            Workload::Light
        }
    }

    /// Returns whether the command failed for lack of memory. A killer outside the kernel leaves no count,
    /// so a SIGKILL near the limit is also taken for such a kill.
    pub(crate) fn ran_out_of_memory(&self, failure: Failure) -> bool {
        let was_near_limit = failure.available_bytes.is_some_and(|room| self.peak_bytes >= room / 10 * 9);
        self.shrank_at_a_kill
            || self.has_new_kill(failure.memory_kills)
            || (failure.by_sigkill && was_near_limit)
    }

    fn has_new_kill(&self, memory_kills: Option<u64>) -> bool {
        self.last.memory_kills.zip(memory_kills).is_some_and(|(before, now)| now > before)
    }
}

/// Returns whether the process that measures a tree has stopped publishing its usage.
pub(crate) fn is_suspended(usage: &Usage, now: Moment) -> bool {
    Heartbeat::USAGE.has_stopped(now.since(usage.heartbeat))
}

/// Returns whether a tree is busy, according to a measurement that is still fresh.
pub(crate) fn is_working(usage: &Usage, now: Moment) -> bool {
    usage.is_busy && !is_suspended(usage, now)
}
