use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::pick::Amount;

/// What one caller declares of a resource. Callers may disagree, and `policy` says whose limits govern.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Limits {
    pub(crate) measure: Measure,
    pub(crate) capacity: Option<u64>,
    pub(crate) exclusive: bool,
    pub(crate) windows: Vec<Window>,
    /// How far an actual cost may be from its estimate before a warning, as a share of the estimate.
    pub(crate) tolerance: f64,
}

/// What a resource's units stand for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Measure {
    Count,
    Bytes,
    /// From a later release.
    #[serde(other)]
    Unknown,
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

impl Limits {
    pub(crate) const NONE: Self = Self {
        measure: Measure::Count,
        capacity: None,
        exclusive: false,
        windows: Vec::new(),
        tolerance: 0.5,
    };

    /// Whether holders can fill it.
    pub(crate) fn is_counted(&self) -> bool {
        self.exclusive || self.capacity.is_some()
    }

    pub(crate) fn is_budget(&self) -> bool {
        !self.windows.is_empty()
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

impl Period {
    pub(crate) fn every(self) -> Duration {
        Duration::from_millis(self.every_ms.unsigned_abs())
    }
}

/// Amounts are stored as whole millionths, which no JSON reader rounds.
pub(crate) mod millionths {
    use serde::{Deserialize, Deserializer, Serializer};

    use crate::pick::Amount;

    pub(crate) fn serialize<S: Serializer>(amount: &Amount, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_u64(amount.millionths())
    }

    pub(crate) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Amount, D::Error> {
        u64::deserialize(deserializer).map(Amount::from_millionths)
    }
}
