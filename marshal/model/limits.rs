//! The limits that a caller can declare for a resource: a capacity, sole use, free space and budget
//! windows.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::pick::Amount;

/// The limits that one caller declares for a resource. Callers may disagree, and `policy` decides whose
/// limits govern.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Limits {
    pub(crate) measure: Measure,
    /// How many units there are.
    pub(crate) capacity: Option<u64>,
    /// How many busy slots there are. This takes the place of a capacity, and limits only how many holders
    /// may be busy at once. Holders that sleep do not count.
    pub(crate) busy_slots: Option<u64>,
    /// Whether the resource has at most one holder.
    pub(crate) exclusive: bool,
    pub(crate) min_free: MinFree,
    pub(crate) windows: Vec<Window>,
    /// How far an actual cost may be from its estimate without a warning, as a fraction of the estimate.
    pub(crate) tolerance: f64,
}

/// The memory and disk space, in bytes, that must be free for anyone to be admitted.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct MinFree {
    pub(crate) memory: Option<u64>,
    pub(crate) disk: Option<u64>,
    /// The folders that the run builds in, whose disks are checked if `disk` is set.
    pub(crate) folders: Vec<String>,
}

/// What a resource's units stand for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Measure {
    Count,
    Bytes,
    /// A measure that a later release has written.
    #[serde(other)]
    Unknown,
}

/// One limit of a budget: an allowance that comes back after a period of time.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Window {
    #[serde(with = "millionths")]
    pub(crate) limit: Amount,
    pub(crate) period: Period,
    /// Whether its anchor was written with no UTC offset. A caller in another time zone then arrives at a
    /// different instant for the same window.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_local: bool,
}

/// The timing of a window. Windows of one resource that have the same period share their spending.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Period {
    pub(crate) every_ms: i64,
    /// The anchor: an instant at which a period starts. Without one, a period starts at its first debit.
    pub(crate) from: Option<Timestamp>,
}

impl Limits {
    /// No limit of any kind.
    pub(crate) const NONE: Self = Self {
        measure: Measure::Count,
        capacity: None,
        busy_slots: None,
        exclusive: false,
        min_free: MinFree { memory: None, disk: None, folders: Vec::new() },
        windows: Vec::new(),
        tolerance: 0.5,
    };

    /// Returns whether holders can fill the resource.
    pub(crate) fn is_counted(&self) -> bool {
        self.exclusive || self.capacity.is_some()
    }

    /// Returns the capacity, or else the number of busy slots.
    pub(crate) fn nominal_capacity(&self) -> Option<u64> {
        self.capacity.or(self.busy_slots)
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
    /// Allows at most `limit` in each period of length `every`. A period starts at its first debit.
    pub fn new(limit: impl Into<Amount>, every: Duration) -> Self {
        let every_ms = i64::try_from(every.as_millis()).unwrap_or(i64::MAX);
        Self { limit: limit.into(), period: Period { every_ms, from: None }, is_local: false }
    }

    /// Makes the periods follow each other at fixed times, with one of them starting at `anchor`.
    #[must_use]
    pub fn anchored(mut self, anchor: Timestamp) -> Self {
        self.period.from = Some(anchor);
        self
    }
}

impl Period {
    /// Returns whether the two periods could be the same, with the anchor read in two time zones.
    pub(crate) fn differs_by_zone(self, other: Self) -> bool {
        // Time zones differ by whole quarters of an hour, and by 26 hours at most.
        const QUARTER_HOUR_MS: i64 = 15 * 60 * 1000;
        const MAX_ZONE_DIFFERENCE_MS: i64 = 26 * 4 * QUARTER_HOUR_MS;

        let (Some(own_anchor), Some(other_anchor)) = (self.from, other.from) else { return false };
        let apart = (own_anchor.as_millisecond() - other_anchor.as_millisecond()).abs();
        self.every_ms == other.every_ms && apart <= MAX_ZONE_DIFFERENCE_MS && apart % QUARTER_HOUR_MS == 0
    }

    pub(crate) fn every(self) -> Duration {
        Duration::from_millis(self.every_ms.unsigned_abs())
    }
}

/// Stores an `Amount` as a whole number of millionths, so that no JSON reader rounds it as a fraction.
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
