//! The resources that `pick` hands out, and how much of each is in use.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::checks::Allowance;
use super::{Amount, Time};

/// Every resource and its present use, grouped by the kind of limit. A name that appears in several groups
/// must satisfy all of them.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Capacity {
    /// Resources with a number of units.
    pub counting: BTreeMap<String, Counting>,
    /// Resources with at most one holder.
    pub exclusive: BTreeMap<String, Exclusive>,
    /// Resources that are closed.
    pub unavailable: BTreeMap<String, Gate>,
    /// Budgets, each with its windows.
    pub budget: BTreeMap<String, Vec<Window>>,
}

/// The holder of a resource, as a refusal describes it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Holder {
    /// The caller's name for the holder.
    pub id: String,
    /// What it is doing.
    #[serde(default)]
    pub what: String,
    /// When it took the resource, in whatever form the caller likes.
    #[serde(default)]
    pub since: String,
}

impl Holder {
    /// Creates a holder from its three fields.
    pub fn new(id: impl Into<String>, what: impl Into<String>, since: impl Into<String>) -> Self {
        Self { id: id.into(), what: what.into(), since: since.into() }
    }
}

/// A holder's share of a counted resource.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Holding {
    /// The holder.
    pub holder: Holder,
    /// How many units it holds.
    pub units: u64,
}

/// A resource with a number of units.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Counting {
    /// How many units there are.
    pub limit: u64,
    /// The holders that have some of them.
    #[serde(default)]
    pub holders: Vec<Holding>,
}

impl Counting {
    /// Creates a resource of `limit` units, all of them free.
    pub fn new(limit: u64) -> Self {
        Self { limit, holders: Vec::new() }
    }

    /// Adds a holder.
    #[must_use]
    pub fn held(mut self, holder: Holder, units: u64) -> Self {
        self.holders.push(Holding { holder, units });
        self
    }

    pub(super) fn used(&self) -> u128 {
        self.holders.iter().map(|holding| u128::from(holding.units)).sum()
    }
}

/// A resource with at most one holder. By default it is free.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Exclusive {
    /// Its holder, if it has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub by: Option<Holder>,
}

impl Exclusive {
    /// Creates a resource that `holder` has.
    pub fn held(holder: Holder) -> Self {
        Self { by: Some(holder) }
    }
}

/// A closed resource. By default it has no known end.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Gate {
    /// When it opens again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub until: Option<Time>,
}

impl Gate {
    /// Creates a gate that is closed until the given time.
    pub fn until(until: impl Into<Time>) -> Self {
        Self { until: Some(until.into()) }
    }
}

/// One allowance of a budget. The caller must clear `spent` when the window resets.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Window {
    /// The caller's name for it.
    #[serde(default)]
    pub name: String,
    /// The most that may be spent.
    pub limit: Amount,
    /// What has been spent.
    pub spent: Amount,
    /// When the window ends and its allowance comes back.
    pub resets: Time,
}

impl Window {
    /// Creates a window in which `spent` of `limit` has been used.
    pub fn new(name: impl Into<String>, limit: Amount, spent: Amount, resets: impl Into<Time>) -> Self {
        Self { name: name.into(), limit, spent, resets: resets.into() }
    }

    pub(super) fn allowance(&self) -> Allowance<Time> {
        Allowance { limit: self.limit, spent: self.spent, resets: self.resets }
    }
}
