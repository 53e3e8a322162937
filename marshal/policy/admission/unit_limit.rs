//! Combines the limits that different callers declare for one resource.
//!
//! There is no central config, so each ticket carries its own limits, and they may disagree. The strictest
//! one governs.

use crate::model::{Limits, Need};

/// The limit that governs a resource's units. The default is no limit.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct UnitLimit {
    pub(super) capacity: Option<u64>,
    /// How many holders may be busy at once. It binds only the waiters that declare such a limit.
    pub(super) busy_slots: Option<u64>,
    pub(super) exclusive: bool,
}

impl UnitLimit {
    /// Returns the stricter of this limit and the `declared` one, field by field.
    pub(super) fn tightened_by(self, declared: &Limits) -> Self {
        let capacity = [self.capacity, declared.capacity].into_iter().flatten().min();
        let busy_slots = [self.busy_slots, declared.busy_slots].into_iter().flatten().min();
        Self { capacity, busy_slots, exclusive: self.exclusive || declared.exclusive }
    }

    /// Returns whether holders can fill the resource.
    pub(super) fn is_counted(self) -> bool {
        self.exclusive || self.capacity.is_some()
    }

    /// Returns the capacity to show to users, given all the `needs` of one resource. It is 1 if any of them
    /// wants sole use of a single unit, since that leaves room for no more.
    pub(crate) fn displayed_capacity(needs: &[&Need]) -> Option<u64> {
        if needs.iter().any(|need| need.limits.exclusive && need.demand.units == 1) {
            return Some(1);
        }
        let limit = needs.iter().fold(Self::default(), |limit, need| limit.tightened_by(&need.limits));
        limit.capacity.or(limit.busy_slots)
    }
}
