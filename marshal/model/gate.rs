//! A gate, which keeps new runs from a resource for a time.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Resource, WaitReason};

/// The record that `close` leaves. Holders may finish, but nobody new is admitted to the resource.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct ClosedGate {
    pub(crate) resource: Resource,
    pub(crate) since: Timestamp,
    /// When the gate opens by itself. With `None`, it stays closed until `open`.
    pub(crate) until: Option<Timestamp>,
    pub(crate) reason: Option<String>,
}

impl ClosedGate {
    pub(crate) fn new(
        resource: Resource,
        since: Timestamp,
        length: Option<Duration>,
        reason: Option<String>,
    ) -> Self {
        let until = length.map(|length| since.checked_add(length).unwrap_or(Timestamp::MAX));
        Self { resource, since, until, reason }
    }

    /// Returns the reason that a waiter at this gate is given.
    pub(crate) fn refusal(&self) -> WaitReason {
        WaitReason::Closed {
            resource: self.resource.name.clone(),
            until: self.until,
            reason: self.reason.clone(),
        }
    }
}
