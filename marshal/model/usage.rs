//! What runs are measured to use, and what they are expected to.

use serde::{Deserialize, Serialize};

use super::{Blocked, Moment, Seniority, TicketId};

/// What a tree of processes used when it was last measured.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Usage {
    pub(crate) heartbeat: Moment,
    pub(crate) bytes: u64,
    /// Thousandths of a CPU.
    pub(crate) millicpus: u64,
    /// It has lately had the CPU, or has wanted it.
    pub(crate) is_busy: bool,
}

/// What a running step says of itself.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct RunUsage {
    pub(crate) ticket: TicketId,
    pub(crate) ancestors: Vec<TicketId>,
    pub(crate) tree: Usage,
    /// Apart from its paced compilers: what it uses, and what it is expected to reach.
    pub(crate) own_bytes: u64,
    pub(crate) expected_bytes: u64,
    /// What its running compilers have yet to grow.
    pub(crate) compilers_to_grow: u64,
    pub(crate) work: Workload,
    /// None if its compilers do not take turns.
    pub(crate) pacing: Option<Pacing>,
}

/// What a cargo command says while it waits for another worktree's build, before it starts.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct WarmWait {
    /// Those that it is inside.
    pub(crate) runs: Vec<TicketId>,
    pub(crate) blocked: Blocked,
}

/// What a run has been doing.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Workload {
    /// It has paced compilers, running or waiting.
    Compiling,
    /// It has not been busy for long since its start, or its last compiler.
    Light,
    /// Also what a later release may add.
    #[serde(other)]
    Heavy,
}

/// The terms on which a run's compilers take turns.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Pacing {
    pub(crate) seniority: Seniority,
    pub(crate) cpus: u32,
    pub(crate) memory_capacity: Option<u64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum WorkKind {
    Cargo,
    /// Cargo, which goes on to run tests or benchmarks.
    CargoTests,
    Other,
}

/// What is expected of a run that is admitted by measurement.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct UsageEstimate {
    /// It is short, or it is cargo, whose compilers take turns in its place.
    pub(crate) skips_turn: bool,
    /// None if it starts whatever memory is free.
    pub(crate) memory: Option<MemoryDemand>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct MemoryDemand {
    /// Its learned peak, or 0.
    pub(crate) bytes: u64,
    pub(crate) capacity: Option<u64>,
}

impl Usage {
    /// Of what has yet to be measured.
    pub(crate) fn at_start(now: Moment) -> Self {
        Self { heartbeat: now, bytes: 0, millicpus: 0, is_busy: true }
    }
}
