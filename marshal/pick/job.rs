//! The jobs that `pick` decides on, and their needs.

use serde::{Deserialize, Serialize};

use super::{Amount, Time};

/// Work that wants to start.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Job {
    /// The caller's name for it, unique among the jobs of one decision.
    pub id: String,
    /// The resources that it must have all at once. They are checked in this order.
    pub needs: Vec<Need>,
    /// The points of rank that it starts with.
    #[serde(default)]
    pub priority: i64,
    /// When it began to wait. With `None`, it has just arrived.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub since: Option<Time>,
}

impl Job {
    /// Creates a job of priority 0 that has just arrived.
    pub fn new(id: impl Into<String>, needs: impl IntoIterator<Item = Need>) -> Self {
        Self { id: id.into(), needs: needs.into_iter().collect(), priority: 0, since: None }
    }

    /// Sets the priority.
    #[must_use]
    pub fn priority(self, priority: i64) -> Self {
        Self { priority, ..self }
    }

    /// Sets when it began to wait.
    #[must_use]
    pub fn since(self, since: impl Into<Time>) -> Self {
        Self { since: Some(since.into()), ..self }
    }
}

/// One resource that a job must have.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Need {
    /// The resource's name.
    pub resource: String,
    /// How much of a counted resource it holds while it runs.
    #[serde(default = "one_unit")]
    pub units: u64,
    /// Its price against a budget. With `None`, the caller's `cost` function is asked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub amount: Option<Amount>,
}

fn one_unit() -> u64 {
    1
}

impl Need {
    /// Creates a need for one unit of `resource`, with no price of its own.
    pub fn new(resource: impl Into<String>) -> Self {
        Self { resource: resource.into(), units: one_unit(), amount: None }
    }

    /// Sets the units.
    #[must_use]
    pub fn units(self, units: u64) -> Self {
        Self { units, ..self }
    }

    /// Sets the price.
    #[must_use]
    pub fn amount(self, amount: impl Into<Amount>) -> Self {
        Self { amount: Some(amount.into()), ..self }
    }
}
