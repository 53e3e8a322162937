use crate::model::{Limits, Need};

/// The limit on a resource's units. Where callers declare different ones, the strictest governs.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct UnitLimit {
    pub(super) capacity: Option<u64>,
    /// It binds only those who declare one.
    pub(super) turns: Option<u64>,
    pub(super) exclusive: bool,
}

impl UnitLimit {
    pub(super) fn and(self, declared: &Limits) -> Self {
        let capacity = [self.capacity, declared.capacity].into_iter().flatten().min();
        let turns = [self.turns, declared.turns].into_iter().flatten().min();
        Self { capacity, turns, exclusive: self.exclusive || declared.exclusive }
    }

    pub(super) fn is_counted(self) -> bool {
        self.exclusive || self.capacity.is_some()
    }

    /// The capacity to show for these needs of one resource. Sole use of one unit leaves room for no more.
    pub(crate) fn shown(needs: &[&Need]) -> Option<u64> {
        if needs.iter().any(|need| need.limits.exclusive && need.demand.units == 1) {
            return Some(1);
        }
        let limit = needs.iter().fold(Self::default(), |limit, need| limit.and(&need.limits));
        limit.capacity.or(limit.turns)
    }
}
