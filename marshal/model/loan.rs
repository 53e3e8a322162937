use serde::{Deserialize, Serialize};

use super::TicketId;
use crate::sys::Moment;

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
}
