//! The record that a step publishes about the spare CPUs that it has been lent as jobserver tokens.

use serde::{Deserialize, Serialize};

use super::{Moment, TicketId};

/// The loan of one step, which uses one CPU of its own.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Loan {
    pub(crate) ticket: TicketId,
    pub(crate) label: String,
    /// How many more CPUs it has been lent.
    pub(crate) lent: u32,
    pub(crate) since: Moment,
    #[serde(rename = "seen")]
    pub(crate) heartbeat: Moment,
    /// Whether all of its tokens are in use, so that it may be able to use more.
    pub(crate) wants_more: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) paced: Option<PacedLoan>,
}

/// The extra facts about a cargo whose compilers are paced. It may hold tokens for which it has no CPU.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct PacedLoan {
    /// How many CPUs it uses, including its own. It is 0 while the run sleeps.
    pub(crate) in_use: u32,
}
