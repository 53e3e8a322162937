//! The records that pacing publishes about compilers: one for each call, and totals for each run.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Moment, TicketId, Usage};

/// One call of the compiler, which is waiting for a compiler permit or running.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Compiler {
    /// The ticket of the run that it belongs to.
    pub(crate) run: TicketId,
    pub(crate) kind: CompileKind,
    /// Which of cargo's units it compiles, if its command line says so.
    #[serde(default)]
    pub(crate) unit: Option<CompiledUnit>,
    /// The peak memory that earlier compiles of its crate suggest, or 0 if there were none.
    pub(crate) expected_bytes: u64,
    pub(crate) arrived: Moment,
    /// Whether it has asked for a permit and been denied. Until then it has only just arrived, and does not
    /// count as held back.
    #[serde(rename = "was_turned_away")]
    pub(crate) was_denied: bool,
    /// When it got its permit, or `None` while it waits.
    pub(crate) started: Option<Moment>,
    pub(crate) usage: Usage,
}

/// One of cargo's units of work, which is one target of a package, built in one way.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct CompiledUnit {
    /// Cargo's `PACKAGE-HASH`, which is the same in every worktree.
    pub(crate) name: String,
    /// The folder that the compiler writes to.
    pub(crate) out_dir: String,
}

/// Whether a compiler can build on an earlier compile of its crate.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum CompileKind {
    /// A crate that the target folder already has an earlier build of.
    Rebuild,
    /// An unknown kind is read as this too.
    #[serde(other)]
    FirstBuild,
}

/// The running totals of one run's compilers.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct CompileTotals {
    pub(crate) run: TicketId,
    /// When its latest compiler ended.
    pub(crate) last_end: Option<Moment>,
    /// When its recent compilers ended, newest first, without those that another has followed. A permit
    /// stays briefly reserved for each.
    pub(crate) gaps: Vec<Moment>,
    /// The total of its past waits in which none of its compilers ran. A wait that is still going on is not
    /// included.
    pub(crate) held_back: Duration,
    /// Whether one of its compilers was killed for lack of memory.
    pub(crate) ran_out_of_memory: bool,
}

impl CompileTotals {
    pub(crate) fn empty(run: TicketId) -> Self {
        Self { run, last_end: None, gaps: Vec::new(), held_back: Duration::ZERO, ran_out_of_memory: false }
    }
}
