//! Groups of fields that several replies have.

use jiff::Timestamp;
use serde::{Serialize, Serializer};

use crate::config::value;
use crate::model::{AnyScope, Ending, OutcomeName, Resource, WindowUse};
use crate::pick::Amount;

/// The fields that identify a resource.
#[derive(Serialize)]
pub(super) struct ResourceFields {
    pub(super) name: String,
    #[serde(serialize_with = "serialize_scope")]
    pub(super) scope: AnyScope,
    /// The repository or worktree that a scoped resource belongs to.
    pub(super) place: Option<String>,
}

/// How a run ended. The first three fields are null until it has.
#[derive(Serialize)]
pub(super) struct EndingFields {
    outcome: Option<OutcomeName>,
    exit_code: Option<u8>,
    signal: Option<i32>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    out_of_memory: bool,
}

impl From<Resource> for ResourceFields {
    fn from(Resource { name, scope, folder: place }: Resource) -> Self {
        Self { name, scope, place }
    }
}

impl EndingFields {
    pub(super) fn new(ending: Option<&Ending>) -> Self {
        Self {
            outcome: ending.map(|ending| ending.outcome.name()),
            exit_code: ending.map(|ending| ending.exit_code),
            signal: ending.and_then(Ending::signal),
            out_of_memory: ending.is_some_and(|ending| ending.killed_at_bytes.is_some()),
        }
    }
}

fn serialize_scope<S: Serializer>(scope: &AnyScope, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(scope.display_name())
}

/// How much of one window of a budget is spent.
#[derive(Serialize)]
pub(super) struct WindowStatus {
    pub(super) every: String,
    pub(super) limit: Amount,
    pub(super) spent: Amount,
    pub(super) resets: Option<Timestamp>,
}

impl From<WindowUse> for WindowStatus {
    fn from(WindowUse { window, spent, resets }: WindowUse) -> Self {
        Self { every: value::format_duration(window.period.every()), limit: window.limit, spent, resets }
    }
}
