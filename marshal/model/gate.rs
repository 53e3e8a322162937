use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Blocked, Resource};

/// What `close` leaves: nobody new is admitted to the resource until the end, if there is one.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct ClosedGate {
    pub(crate) resource: Resource,
    pub(crate) since: Timestamp,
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

    pub(crate) fn refusal(&self) -> Blocked {
        Blocked::not_ready(self.resource.name.clone(), self.until, self.reason.clone())
    }
}
