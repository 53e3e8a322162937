//! The tests of whether one need fits one limit. [`pick`](super::pick) and the queue's policy both use
//! them, so the two cannot disagree.

use super::Amount;

/// The units of a counted resource.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Units {
    pub(crate) capacity: u64,
    /// The units in use. The type is wide enough that no sum of holdings can overflow it.
    pub(crate) used: u128,
}

impl Units {
    pub(crate) fn has_room_for(self, wanted: u64) -> bool {
        self.used + u128::from(wanted) <= u128::from(self.capacity)
    }
}

/// One window of a budget, with its reset on the caller's clock.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Allowance<Clock> {
    pub(crate) limit: Amount,
    pub(crate) spent: Amount,
    pub(crate) resets: Clock,
}

/// Returns the latest reset among the windows that `price` does not fit, or `None` if it fits them all.
pub(crate) fn exhausted_until<Clock: Ord>(
    windows: impl IntoIterator<Item = Allowance<Clock>>,
    price: Amount,
) -> Option<Clock> {
    let exhausted = windows.into_iter().filter(|window| window.spent.saturating_add(price) > window.limit);
    exhausted.map(|window| window.resets).max()
}

/// Returns whether a gate that ends at `until`, or has no end, is still closed.
pub(crate) fn is_closed<Clock: Ord>(until: Option<Clock>, now: Clock) -> bool {
    until.is_none_or(|until| until > now)
}
