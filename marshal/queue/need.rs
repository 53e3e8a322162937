use std::path::Path;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{Error, Scope};
use crate::pick::Amount;

pub(crate) const MOST_NEEDS: usize = 64;

/// A resource's identity: its name, among those who share the same place.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct Resource {
    pub(crate) name: String,
    pub(crate) scope: Scope,
    pub(crate) place: Option<String>,
}

impl Resource {
    /// Stands for the resource in file names, which its own name never enters.
    pub(super) fn digest(&self) -> Uuid {
        let identity = [&self.name, self.scope.name(), self.place.as_deref().unwrap_or_default()].join("\0");
        Uuid::new_v5(&Uuid::NAMESPACE_OID, identity.as_bytes())
    }
}

/// What a resource's units stand for.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Measure {
    #[default]
    Count,
    Bytes,
}

/// One resource that a request must have, with the limits that the caller declares for it.
///
/// The queue does not read `marshal.toml`. Where callers declare different capacities for a name,
/// the smallest among those holding or waiting governs.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Need {
    pub(crate) resource: Resource,
    pub(crate) units: u64,
    pub(crate) measure: Measure,
    pub(crate) capacity: Option<u64>,
    pub(crate) exclusive: bool,
    #[serde(with = "millionths")]
    pub(crate) amount: Amount,
    pub(crate) windows: Vec<Window>,
    pub(crate) tolerance: f64,
}

/// An allowance that comes back after a time.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Window {
    #[serde(with = "millionths")]
    pub(crate) limit: Amount,
    pub(crate) period: Period,
}

/// Windows of one resource with the same period share their spending.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Period {
    pub(crate) every_ms: i64,
    pub(crate) from: Option<Timestamp>,
}

impl Period {
    pub(crate) fn every(self) -> Duration {
        Duration::from_millis(self.every_ms.unsigned_abs())
    }
}

impl Window {
    /// At most `limit` in each period of `every`, counted from the period's first debit.
    pub fn new(limit: impl Into<Amount>, every: Duration) -> Self {
        let every_ms = i64::try_from(every.as_millis()).unwrap_or(i64::MAX);
        Self { limit: limit.into(), period: Period { every_ms, from: None } }
    }

    /// Keeps the periods to a grid that passes through `anchor`.
    #[must_use]
    pub fn anchored(mut self, anchor: Timestamp) -> Self {
        self.period.from = Some(anchor);
        self
    }
}

impl Need {
    /// One unit of the machine-wide resource `name`, with no limit declared yet.
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            resource: Resource { name: name.into(), scope: Scope::Machine, place: None },
            units: 1,
            measure: Measure::Count,
            capacity: None,
            exclusive: false,
            amount: Amount::from(1),
            windows: Vec::new(),
            tolerance: 0.5,
        }
    }

    /// Declares how many units there are.
    #[must_use]
    pub fn capacity(self, capacity: u64) -> Self {
        Self { capacity: Some(capacity), ..self }
    }

    /// Declares that the resource has one holder at most.
    #[must_use]
    pub fn exclusive(self) -> Self {
        Self { exclusive: true, ..self }
    }

    /// Declares a budget window. The amount must fit every one.
    #[must_use]
    pub fn window(mut self, window: Window) -> Self {
        self.windows.push(window);
        self
    }

    /// Sets how many units to hold. The default is 1.
    #[must_use]
    pub fn units(self, units: u64) -> Self {
        Self { units, ..self }
    }

    /// Sets the estimate that the grant debits from each window. The default is 1.
    #[must_use]
    pub fn amount(self, amount: impl Into<Amount>) -> Self {
        Self { amount: amount.into(), ..self }
    }

    /// Shares the resource only with those in the same `scope` as `folder`.
    pub fn scope(self, scope: Scope, folder: impl AsRef<Path>) -> Result<Self, Error> {
        let folder = folder.as_ref();
        let place = scope.place(folder);
        self.placed(scope, folder, place)
    }

    pub(crate) fn placed(
        mut self,
        scope: Scope,
        folder: &Path,
        place: Result<Option<std::path::PathBuf>, String>,
    ) -> Result<Self, Error> {
        let unplaced =
            |cause| Error::Scope { resource: self.resource.name.clone(), folder: folder.into(), cause };
        self.resource.place = place.map_err(unplaced)?.map(|place| place.to_string_lossy().into_owned());
        self.resource.scope = scope;
        Ok(self)
    }

    pub(crate) fn name(&self) -> &str {
        &self.resource.name
    }

    /// Whether it has lanes that a command could pick a port by.
    pub(crate) fn is_counted(&self) -> bool {
        self.exclusive || self.capacity.is_some()
    }

    /// Refuses a need that no amount of waiting could meet.
    pub(crate) fn check(&self) -> Result<(), Error> {
        let Self { units, amount, .. } = self;
        let name = self.name();
        let complaint = if name.is_empty() {
            "a resource's name cannot be empty".to_owned()
        } else if *units == 0 {
            format!("a need of `{name}` must be for at least 1 unit")
        } else if let Some(capacity) = self.capacity.filter(|capacity| capacity < units) {
            let bytes = if self.measure == Measure::Bytes { " bytes" } else { "" };
            format!("{units}{bytes} of `{name}` can never fit its capacity of {capacity}{bytes}")
        } else if self.exclusive && self.capacity.is_none() && *units > 1 {
            format!("{units} of `{name}` can never fit: it is exclusive, so there is 1")
        } else if self.windows.iter().any(|window| window.period.every_ms <= 0) {
            format!("a window of `{name}` must last at least a millisecond")
        } else if let Some(window) = self.windows.iter().find(|window| window.limit < *amount) {
            format!("{amount} of `{name}` can never fit its window's limit of {}", window.limit)
        } else {
            return Ok(());
        };
        Err(Error::Invalid(complaint))
    }
}

/// Amounts are stored as whole millionths, which no JSON reader rounds.
pub(super) mod millionths {
    use serde::{Deserialize, Deserializer, Serializer};

    use crate::pick::Amount;

    pub(crate) fn serialize<S: Serializer>(amount: &Amount, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_u64(amount.millionths())
    }

    pub(crate) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Amount, D::Error> {
        u64::deserialize(deserializer).map(Amount::from_millionths)
    }
}
