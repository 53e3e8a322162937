//! Decides whether a run or a compiler fits in memory.
//!
//! What is free now is not enough to go by, because work that has just started is still growing. So the
//! growth that running work has ahead of it is subtracted first.

use crate::model::{MemoryDemand, RunUsage};

/// An amount of memory is small beside another if it is at most the other divided by this.
pub(crate) const SMALL_DIVISOR: u64 = 16;

/// The memory of everything that is running, in bytes.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct MemoryUse {
    pub(crate) in_use: u64,
    /// How much more it will use once everything has reached its known peak.
    pub(crate) expected_growth: u64,
}

/// How much memory a run or a compiler wants, and the smaller amount that is left for it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct MemoryShortage {
    pub(crate) wanted: u64,
    pub(crate) free: u64,
}

impl MemoryUse {
    /// Returns `None` if `demand` fits both its declared capacity and what the machine has free. A limit
    /// that is not known is not applied.
    pub(crate) fn shortage(
        self,
        demand: MemoryDemand,
        free_on_machine: Option<u64>,
    ) -> Option<MemoryShortage> {
        let left_of_capacity = demand.capacity.map(|capacity| capacity.saturating_sub(self.in_use));
        let free_now = [left_of_capacity, free_on_machine].into_iter().flatten().min()?;
        let free = free_now.saturating_sub(self.expected_growth);
        // Work whose peak is unknown asks for 0 bytes, and must still wait when nothing is left.
        let fits = demand.bytes.max(1) <= free;
        if fits { None } else { Some(MemoryShortage { wanted: demand.bytes, free }) }
    }
}

/// Returns the runs that are not nested in another of `runs`. A nested run is also measured as part of its
/// ancestor's tree, so a sum over all the runs would count it twice.
pub(crate) fn outermost(runs: &[RunUsage]) -> impl Iterator<Item = &RunUsage> {
    runs.iter().filter(|run| !run.ancestors.iter().any(|&id| runs.iter().any(|other| other.ticket == id)))
}

/// Returns whether the demand is small beside the memory capacity.
pub(crate) fn is_small_demand(demand: MemoryDemand) -> bool {
    demand.bytes <= demand.capacity.unwrap_or(0) / SMALL_DIVISOR
}

/// Adds half to the peak of a process that was killed, since it had not reached its true peak.
pub(super) fn corrected_peak(peak_bytes: u64, was_killed: bool) -> u64 {
    peak_bytes.saturating_add(if was_killed { peak_bytes / 2 } else { 0 })
}
