//! The size of a run, which is the CPU time that it needs. Smaller runs go first.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// How far a run that has started has got.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct RunSize {
    /// The CPU time that it has used.
    pub(crate) spent: Duration,
    /// The CPU time that it is expected to use from now on. It is `None` if nothing is known of the run, or
    /// if the run has outlasted all that is known.
    pub(crate) estimate: Option<Duration>,
}

/// What the past runs of a command suggest, as its ticket carries it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct CommandSize {
    /// The CPU time that it needs apart from its paced compilers, or `None` if it has never run.
    pub(crate) cpu: Option<Duration>,
    /// How many CPUs it keeps busy at once, if that is known.
    pub(crate) parallelism: Option<u32>,
    /// How many CPUs the machine has, according to the command's config.
    pub(crate) machine_cpus: u32,
}

impl RunSize {
    /// Returns the CPU time that is left. A run with no estimate is taken to be half done, so its size keeps
    /// growing for as long as it works.
    pub(crate) fn left(self) -> Duration {
        self.estimate.unwrap_or(self.spent)
    }

    pub(crate) fn total(self) -> Duration {
        self.spent.saturating_add(self.left())
    }
}

/// Rounds an estimate up to whole seconds. Users are shown no more than that, and a reason to wait that changed
/// with every measurement would be stored and printed again each time.
pub(crate) fn whole_seconds(estimate: Duration) -> u64 {
    estimate.as_secs().saturating_add(u64::from(estimate.subsec_nanos() > 0))
}
