use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Moment, TicketId, Usage};

/// One call of the compiler, which waits for its turn or runs.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Compiler {
    pub(crate) run: TicketId,
    pub(crate) kind: CompileKind,
    /// Its learned peak, or 0.
    pub(crate) expected_bytes: u64,
    pub(crate) arrived: Moment,
    /// It has asked for a lane in vain. Until then it is only on its way in.
    pub(crate) was_turned_away: bool,
    pub(crate) started: Option<Moment>,
    pub(crate) usage: Usage,
}

/// From the least like a cold build to the most.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum CompileKind {
    /// The target folder already has an earlier build of its crate.
    Rebuild,
    FirstBuild,
    /// The first build of a crate from a registry or from git.
    #[serde(other)]
    Dependency,
}

/// What the compilers of one run have come to so far.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct CompileTotals {
    pub(crate) run: TicketId,
    /// What those that have ended took of the run's first seconds.
    pub(crate) spent: Duration,
    pub(crate) last_end: Option<Moment>,
    /// The latest ends that no compiler has followed yet.
    pub(crate) gaps: Vec<Moment>,
    /// The waits that are over, in which none of its compilers ran.
    pub(crate) held_back: Duration,
    /// One of them was killed for memory.
    pub(crate) ran_out_of_memory: bool,
}

impl CompileTotals {
    pub(crate) fn empty(run: TicketId) -> Self {
        Self {
            run,
            spent: Duration::ZERO,
            last_end: None,
            gaps: Vec::new(),
            held_back: Duration::ZERO,
            ran_out_of_memory: false,
        }
    }
}
