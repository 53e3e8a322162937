//! What the ledger says of a budget.

use jiff::Timestamp;

use super::Window;
use crate::pick::Amount;

/// A window as it stands. It has no reset until its first debit, unless it keeps to a grid.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct WindowUse {
    pub(crate) window: Window,
    pub(crate) spent: Amount,
    pub(crate) resets: Option<Timestamp>,
}

/// A debit's final cost.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Settled {
    pub(crate) resource: String,
    pub(crate) estimate: Amount,
    pub(crate) actual: Amount,
    pub(crate) beyond_tolerance: bool,
    /// As they stand afterwards.
    pub(crate) windows: Vec<WindowUse>,
}

impl Settled {
    pub(crate) fn is_overspent(&self) -> bool {
        self.actual > self.estimate
    }
}
