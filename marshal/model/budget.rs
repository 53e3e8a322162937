//! What the ledger reports about a budget: the state of its windows, and what a run cost.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Window, millionths};
use crate::pick::Amount;

/// The present state of one budget window.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct WindowUse {
    pub(crate) window: Window,
    #[serde(with = "millionths")]
    pub(crate) spent: Amount,
    /// When the window ends. A window with no anchor has no end until its first debit.
    pub(crate) resets: Option<Timestamp>,
}

/// What one run finally cost of one budget.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Settlement {
    pub(crate) resource: String,
    #[serde(with = "millionths")]
    pub(crate) estimate: Amount,
    #[serde(with = "millionths")]
    pub(crate) actual: Amount,
    /// Whether the actual cost was far enough from the estimate to deserve a warning.
    pub(crate) beyond_tolerance: bool,
    /// The state of the budget's windows after the settlement.
    pub(crate) windows: Vec<WindowUse>,
}

impl Settlement {
    pub(crate) fn is_overspent(&self) -> bool {
        self.actual > self.estimate
    }
}
