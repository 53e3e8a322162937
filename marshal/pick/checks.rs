//! Whether one need fits one limit. [`pick`](super::pick) and the queue's policy both decide by these.

use super::Amount;

/// The units of a counted resource.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Units {
    pub(crate) capacity: u64,
    /// Wide enough for any sum of holdings.
    pub(crate) used: u128,
}

impl Units {
    pub(crate) fn fit(self, wanted: u64) -> bool {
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

/// The latest reset among the windows that `price` does not fit, or none if it fits them all.
pub(crate) fn exhausted_until<Clock: Ord>(
    windows: impl IntoIterator<Item = Allowance<Clock>>,
    price: Amount,
) -> Option<Clock> {
    let short = windows.into_iter().filter(|window| window.spent.saturating_add(price) > window.limit);
    short.map(|window| window.resets).max()
}

/// Whether a gate that ends at `until`, or has no end, still holds.
pub(crate) fn is_closed<Clock: Ord>(until: Option<Clock>, now: Clock) -> bool {
    until.is_none_or(|until| until > now)
}
