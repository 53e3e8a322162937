use serde::{Deserialize, Serialize};

use super::{Moment, Seniority, TicketId};

/// A step that uses one CPU, and has been lent `lent` more.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Loan {
    pub(crate) ticket: TicketId,
    pub(crate) label: String,
    pub(crate) lent: u32,
    pub(crate) since: Moment,
    #[serde(rename = "seen")]
    pub(crate) heartbeat: Moment,
    /// None of its tokens lies unused, so it may be able to use more.
    pub(crate) wants_more: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) paced: Option<PacedLoan>,
}

/// Of a cargo whose compilers take turns. It may hold tokens for which it has no CPU.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct PacedLoan {
    pub(crate) seniority: Seniority,
    pub(crate) is_early: bool,
    /// The tokens that it uses, with its own. 0 if it sleeps.
    pub(crate) in_use: u32,
}
