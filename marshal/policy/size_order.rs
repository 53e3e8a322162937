//! The order in which runs get the CPUs: the one that will finish sooner goes first.
//!
//! With no tool, the kernel shares the CPUs among all runs, and the smallest ends first. Giving that run the
//! CPUs to itself ends it sooner still, and costs the others nothing, because they would have given up that
//! much CPU time to it anyway.
//!
//! Sizes are only estimates. So runs start out in order of seniority, and one overtakes another only if it is
//! clearly smaller. Admission and pacing both use this order.

use std::time::Duration;

use super::seniority::{MINUTE_NANOS, effective_arrival};
use crate::model::{Seniority, TicketId};

/// Two runs are about the same size unless one is larger than the other by more than a fifth. If the larger goes
/// first, the smaller then ends at most a tenth later than it would with no tool.
const SAME_SIZE_DIVISOR: u32 = 5;

/// A run that competes for the CPUs.
#[derive(Debug, Clone, Copy)]
pub(super) struct Contender {
    pub(super) id: TicketId,
    pub(super) seniority: Seniority,
    /// How long it would take to finish, if it had every CPU.
    pub(super) time_left: Duration,
    /// What it has earned by waiting. To overtake it, a run must be smaller by this much too.
    pub(super) credit: Duration,
}

impl Contender {
    /// Describes a run that needs `cpu_left` of a machine with `cpus`, and has earned nothing by waiting.
    pub(super) fn new(id: TicketId, seniority: Seniority, cpu_left: Duration, cpus: u32) -> Self {
        Self { id, seniority, time_left: cpu_left / cpus.max(1), credit: Duration::ZERO }
    }

    /// Returns whether this run would clearly finish before `other`. Each point of priority counts as finishing
    /// a minute sooner.
    pub(super) fn overtakes(&self, other: &Self) -> bool {
        let nanos = |length: Duration| length.as_nanos().cast_signed();
        let points = i128::from(self.seniority.priority) - i128::from(other.seniority.priority);
        let own = nanos(with_margin(self.time_left)) - points * MINUTE_NANOS;
        own < nanos(other.time_left) - nanos(other.credit)
    }

    pub(super) fn is_senior_to(&self, other: &Self) -> bool {
        self.seniority_key() < other.seniority_key()
    }

    /// The id decides between two runs that arrived on the same tick of the clock.
    fn seniority_key(&self) -> (i128, TicketId) {
        (effective_arrival(self.seniority), self.id)
    }
}

/// Sorts `runs` into the order in which they are served. Each place goes to the most senior of the remaining
/// runs that no junior one overtakes.
pub(super) fn sort<T>(runs: &mut [T], contender: impl Fn(&T) -> Contender) {
    runs.sort_by_key(|run| contender(run).seniority_key());
    for place in 0..runs.len() {
        let remaining = &mut runs[place..];
        let holds_its_place = |&index: &usize| {
            let senior = contender(&remaining[index]);
            !remaining[index + 1..].iter().any(|junior| contender(junior).overtakes(&senior))
        };
        // The most junior run always qualifies.
        let next = (0..remaining.len()).find(holds_its_place).unwrap_or(0);
        remaining[..=next].rotate_right(1);
    }
}

pub(super) fn are_about_equal(left: Duration, right: Duration) -> bool {
    left.max(right) <= with_margin(left.min(right))
}

fn with_margin(size: Duration) -> Duration {
    size.saturating_add(size / SAME_SIZE_DIVISOR)
}
