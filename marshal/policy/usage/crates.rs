//! What is learned about compiling each crate, and the size of a build that follows from it.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::memory::corrected_peak;
use crate::model::{CompileKind, milliseconds};

/// The CPU time that is expected of a crate that has never been compiled on this machine.
const UNKNOWN_CRATE: Duration = Duration::from_secs(1);
/// A build's estimate is corrected as if it had begun with this much work that went as expected. One slow crate
/// at the start then does not change the order of two builds.
const STEADYING_WORK: Duration = Duration::from_secs(2);

/// One figure about a crate, for each kind of compile that has been seen.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
struct ByKind {
    first_build: Option<u64>,
    rebuild: Option<u64>,
}

/// The peak memory, in bytes, that the compiler is expected to need for one crate.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct CratePeaks(ByKind);

/// The CPU time, in milliseconds, that the compiler is expected to need for one of cargo's units.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct CrateTimes {
    cpu_ms: ByKind,
}

/// How a build has gone since its units were first listed.
#[derive(Debug, Clone, Copy)]
pub(crate) struct CompileProgress {
    /// The CPU time that it has used.
    pub(crate) spent: Duration,
    /// The expected CPU time of the units that it has finished, or is compiling.
    pub(crate) begun: Duration,
    /// The expected CPU time of the units that it has not finished.
    pub(crate) unfinished: Duration,
}

impl ByKind {
    /// Returns the figure for this kind of compile, or else for the other kind.
    fn get(self, kind: CompileKind) -> Option<u64> {
        match kind {
            CompileKind::Rebuild => self.rebuild.or(self.first_build),
            CompileKind::FirstBuild => self.first_build.or(self.rebuild),
        }
    }

    fn updated(mut self, kind: CompileKind, update: impl FnOnce(Option<u64>) -> u64) -> Self {
        let known = match kind {
            CompileKind::Rebuild => &mut self.rebuild,
            CompileKind::FirstBuild => &mut self.first_build,
        };
        *known = Some(update(*known));
        self
    }
}

impl CratePeaks {
    /// Returns the expected peak, or 0 if none is known.
    pub(crate) fn expected(self, kind: CompileKind) -> u64 {
        self.0.get(kind).unwrap_or(0)
    }

    /// Records a compile. The expected peak rises to the new one at once, and falls by at most a quarter.
    pub(crate) fn with_compile(self, kind: CompileKind, peak_bytes: u64, was_killed: bool) -> Self {
        let peak = corrected_peak(peak_bytes, was_killed);
        Self(self.0.updated(kind, |known| peak.max(known.unwrap_or(0) / 4 * 3)))
    }
}

impl CrateTimes {
    pub(crate) fn expected(self, kind: CompileKind) -> Duration {
        self.cpu_ms.get(kind).map_or(UNKNOWN_CRATE, Duration::from_millis)
    }

    /// Records a compile, which counts as much as all the earlier ones together.
    pub(crate) fn with_compile(self, kind: CompileKind, cpu: Duration) -> Self {
        let cpu_ms = milliseconds(cpu);
        Self { cpu_ms: self.cpu_ms.updated(kind, |known| cpu_ms.midpoint(known.unwrap_or(cpu_ms))) }
    }
}

impl CompileProgress {
    /// Returns the CPU time that the build has left. If its crates have been slower than expected so far, the
    /// rest are expected to be slower by as much.
    pub(crate) fn left(self) -> Duration {
        let steadied = |work: Duration| work.saturating_add(STEADYING_WORK);
        let slowness = steadied(self.spent).div_duration_f64(steadied(self.begun)).max(1.0);
        Duration::try_from_secs_f64(self.unfinished.as_secs_f64() * slowness).unwrap_or(Duration::MAX)
    }
}
