//! What runs are measured to use of the CPUs and memory, and what they are expected to use.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{CommandSize, Moment, RunSize, Seniority, TicketId, WaitReason};

/// What a tree of processes used when it was last measured.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Usage {
    /// When it was measured.
    pub(crate) heartbeat: Moment,
    pub(crate) bytes: u64,
    /// Its CPU use, in thousandths of a CPU.
    pub(crate) millicpus: u64,
    /// Whether it has recently used the CPU, or has been waiting for it.
    pub(crate) is_busy: bool,
}

/// The entry that a running step publishes about itself in the live registry.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct RunUsage {
    pub(crate) ticket: TicketId,
    pub(crate) ancestors: Vec<TicketId>,
    /// The usage of its whole process tree.
    pub(crate) tree: Usage,
    /// The memory that it uses, without that of its paced compilers.
    pub(crate) own_bytes: u64,
    /// The peak that `own_bytes` is expected to reach.
    pub(crate) expected_bytes: u64,
    /// How many more bytes its running compilers will use at their expected peaks.
    #[serde(rename = "compilers_to_grow")]
    pub(crate) compiler_growth: u64,
    pub(crate) work: Workload,
    #[serde(default)]
    pub(crate) size: RunSize,
    /// For how long it has been held back or paused since its start.
    #[serde(default)]
    pub(crate) stalled: Duration,
    /// How its compilers are paced, or `None` if they are not.
    pub(crate) pacing: Option<Pacing>,
}

/// The entry that a compile or a build script publishes while another worktree does the same work.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct WarmWait {
    /// The runs that it is nested in.
    pub(crate) runs: Vec<TicketId>,
    pub(crate) blocked: WaitReason,
}

/// What a run has been doing.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Workload {
    /// The run has paced compilers, running or waiting.
    Compiling,
    /// The run has hardly been busy since its start or its last compiler.
    Light,
    /// The run keeps working without a compiler. An unknown workload is read as this too.
    #[serde(other)]
    Heavy,
}

/// The settings by which a run's compilers get their permits.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Pacing {
    pub(crate) seniority: Seniority,
    pub(crate) cpus: u32,
    pub(crate) memory_capacity: Option<u64>,
    /// Whether nobody waits for the run any more, so that its compilers go last.
    #[serde(default)]
    pub(crate) is_orphan: bool,
}

/// What kind of command a step runs, as far as admission cares.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum WorkKind {
    /// A cargo command that mostly compiles.
    Cargo,
    /// A cargo command that goes on to run tests or benchmarks.
    CargoTests,
    Other,
}

/// What is expected of a run that is admitted by measurement.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct UsageEstimate {
    /// Whether the run starts without waiting for a busy slot, as cargo does. Its compilers wait for permits
    /// instead.
    #[serde(rename = "skips_turn")]
    pub(crate) skips_busy_slot: bool,
    /// The memory that must be free for it, or `None` if it starts however little is free.
    pub(crate) memory: Option<MemoryDemand>,
    /// The size by which it competes for a busy slot, or `None` if it needs none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) size: Option<CommandSize>,
}

/// The memory that a run or a compiler needs in order to start.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct MemoryDemand {
    /// Its learned peak, or 0 if that is unknown.
    pub(crate) bytes: u64,
    /// The capacity of the `memory` resource, which all running work must fit together.
    pub(crate) capacity: Option<u64>,
}

impl Usage {
    /// Returns the usage of a tree that has not been measured yet. It counts as busy.
    pub(crate) fn at_start(now: Moment) -> Self {
        Self { heartbeat: now, bytes: 0, millicpus: 0, is_busy: true }
    }

    /// Returns its CPU use, rounded to whole CPUs.
    pub(crate) fn whole_cpus(&self) -> u64 {
        self.millicpus.saturating_add(500) / 1000
    }
}

impl WarmWait {
    /// Adds up those of the `waits` that are inside `run`, if any is.
    pub(crate) fn inside(waits: &[Self], run: TicketId) -> Option<WaitReason> {
        let mut waits = waits.iter().filter(|wait| wait.runs.contains(&run));
        match waits.next()?.blocked.clone() {
            WaitReason::AwaitingCrates { crates, builders } => {
                Some(WaitReason::AwaitingCrates { crates: crates.saturating_add(waits.count()), builders })
            }
            other => Some(other),
        }
    }
}
