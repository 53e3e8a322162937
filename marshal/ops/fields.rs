//! Groups of fields that several replies have.

use serde::{Serialize, Serializer};

use crate::model::{AnyScope, Ending, OutcomeName, Resource};

#[derive(Serialize)]
pub(crate) struct ResourceFields {
    pub(crate) name: String,
    #[serde(serialize_with = "shown")]
    pub(crate) scope: AnyScope,
    pub(crate) place: Option<String>,
}

/// The first three are null until there is an ending.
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
    pub(super) fn of(ending: Option<&Ending>) -> Self {
        Self {
            outcome: ending.map(|ending| ending.outcome.name()),
            exit_code: ending.map(|ending| ending.exit_code),
            signal: ending.and_then(Ending::signal),
            out_of_memory: ending.is_some_and(|ending| ending.killed_at_bytes.is_some()),
        }
    }
}

fn shown<S: Serializer>(scope: &AnyScope, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(scope.display_name())
}
