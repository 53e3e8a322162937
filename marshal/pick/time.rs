//! Time as the caller of `pick` counts it.

use std::cmp::Ordering;
use std::fmt;

use serde::{Deserialize, Serialize, Serializer};

/// A moment, or a length of time, in whatever unit the caller counts in.
#[derive(Debug, Clone, Copy, Default, Deserialize)]
#[serde(transparent)]
pub struct Time(f64);

impl Time {
    /// Returns the number that the caller gave.
    pub fn to_f64(self) -> f64 {
        self.0
    }
}

impl From<i64> for Time {
    fn from(number: i64) -> Self {
        Self(number as f64)
    }
}

impl From<i32> for Time {
    fn from(number: i32) -> Self {
        Self(number.into())
    }
}

impl From<f64> for Time {
    fn from(number: f64) -> Self {
        Self(number)
    }
}

impl Ord for Time {
    fn cmp(&self, other: &Self) -> Ordering {
        self.0.total_cmp(&other.0)
    }
}

impl PartialOrd for Time {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Time {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Time {}

impl fmt::Display for Time {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(out)
    }
}

/// A whole number is written without a decimal point.
impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let whole = self.0 as i64;
        if whole as f64 == self.0 {
            serializer.serialize_i64(whole)
        } else {
            serializer.serialize_f64(self.0)
        }
    }
}
