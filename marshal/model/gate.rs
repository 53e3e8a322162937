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
    pub(crate) fn refusal(&self) -> Blocked {
        Blocked::NotReady {
            resource: self.resource.name.clone(),
            until: self.until,
            reason: self.reason.clone(),
            lock_held_by: None,
            min_free_bytes: None,
            free_bytes: None,
        }
    }
}
