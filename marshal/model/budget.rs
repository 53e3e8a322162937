//! What the ledger says of a budget.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Window, millionths};
use crate::pick::Amount;

/// A window as it stands. It has no reset until its first debit, unless it keeps to a grid.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct WindowUse {
    pub(crate) window: Window,
    #[serde(with = "millionths")]
    pub(crate) spent: Amount,
    pub(crate) resets: Option<Timestamp>,
}

/// A debit's final cost.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Settled {
    pub(crate) resource: String,
    #[serde(with = "millionths")]
    pub(crate) estimate: Amount,
    #[serde(with = "millionths")]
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
