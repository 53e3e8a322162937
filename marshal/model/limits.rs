use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::pick::Amount;

/// What one caller declares of a resource. Callers may disagree, and `policy` says whose limits govern.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Limits {
    pub(crate) measure: Measure,
    pub(crate) capacity: Option<u64>,
    /// In place of a capacity: how many holders may be busy at once. Those that sleep do not count.
    pub(crate) turns: Option<u64>,
    pub(crate) exclusive: bool,
    pub(crate) min_free: MinFree,
    pub(crate) windows: Vec<Window>,
    /// How far an actual cost may be from its estimate before a warning, as a share of the estimate.
    pub(crate) tolerance: f64,
}

/// Nobody is admitted while less than this is free.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct MinFree {
    pub(crate) memory: Option<u64>,
    pub(crate) disk: Option<u64>,
    /// Where the run builds, if `disk` is set.
    pub(crate) folders: Vec<String>,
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
    /// Its anchor was written with no offset, so a caller in another time zone has another.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_local: bool,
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
        turns: None,
        exclusive: false,
        min_free: MinFree { memory: None, disk: None, folders: Vec::new() },
        windows: Vec::new(),
        tolerance: 0.5,
    };

    /// Whether holders can fill it.
    pub(crate) fn is_counted(&self) -> bool {
        self.exclusive || self.capacity.is_some()
    }

    /// The number that stands for either kind of limit.
    pub(crate) fn nominal_capacity(&self) -> Option<u64> {
        self.capacity.or(self.turns)
    }

    pub(crate) fn is_budget(&self) -> bool {
        !self.windows.is_empty()
    }
}

impl MinFree {
    pub(crate) fn is_unset(&self) -> bool {
        self.memory.is_none() && self.disk.is_none()
    }
}

impl Window {
    /// At most `limit` in each period of `every`, counted from the period's first debit.
    pub fn new(limit: impl Into<Amount>, every: Duration) -> Self {
        let every_ms = i64::try_from(every.as_millis()).unwrap_or(i64::MAX);
        Self { limit: limit.into(), period: Period { every_ms, from: None }, is_local: false }
    }

    /// Keeps the periods to a grid that passes through `anchor`.
    #[must_use]
    pub fn anchored(mut self, anchor: Timestamp) -> Self {
        self.period.from = Some(anchor);
        self
    }
}

impl Period {
    /// Whether the two could be one date and time, read in two zones.
    pub(crate) fn differs_by_zone(self, other: Self) -> bool {
        const QUARTER_HOUR_MS: i64 = 15 * 60 * 1000;
        const WIDEST_MS: i64 = 26 * 4 * QUARTER_HOUR_MS;

        let apart = self
            .from
            .zip(other.from)
            .map(|(own, other)| (own.as_millisecond() - other.as_millisecond()).abs());
        self.every_ms == other.every_ms
            && apart.is_some_and(|apart| apart <= WIDEST_MS && apart % QUARTER_HOUR_MS == 0)
    }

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
