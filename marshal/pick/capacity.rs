use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::checks::Allowance;
use super::{Amount, Time};

/// Every resource and its present use, by family. A name in several families obeys them all.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Capacity {
    /// Resources with a number of units.
    pub counting: BTreeMap<String, Counting>,
    /// Resources with one holder at most.
    pub exclusive: BTreeMap<String, Exclusive>,
    /// Resources that are closed.
    pub unavailable: BTreeMap<String, Gate>,
    /// Resources that are spent, each with its windows.
    pub budget: BTreeMap<String, Vec<Window>>,
}

/// Whoever has a resource, as a refusal names them.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Holder {
    /// The caller's name for the holder.
    pub id: String,
    /// What it is doing.
    #[serde(default)]
    pub what: String,
    /// Since when, in the caller's own words.
    #[serde(default)]
    pub since: String,
}

impl Holder {
    /// A holder with all three of its descriptions.
    pub fn new(id: impl Into<String>, what: impl Into<String>, since: impl Into<String>) -> Self {
        Self { id: id.into(), what: what.into(), since: since.into() }
    }
}

/// A holder's share of a counted resource.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Holding {
    /// Who holds it.
    pub holder: Holder,
    /// How much.
    pub units: u64,
}

/// A resource with a number of units.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Counting {
    /// The units there are.
    pub limit: u64,
    /// Who has some of them.
    #[serde(default)]
    pub holders: Vec<Holding>,
}

impl Counting {
    /// `limit` units, all free.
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

/// A resource with one holder at most. The default is free.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Exclusive {
    /// Who has it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub by: Option<Holder>,
}

impl Exclusive {
    /// Held by `holder`.
    pub fn held(holder: Holder) -> Self {
        Self { by: Some(holder) }
    }
}

/// A closed resource. The default has no known end.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Gate {
    /// When it opens again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub until: Option<Time>,
}

impl Gate {
    /// Closed until `until`.
    pub fn until(until: impl Into<Time>) -> Self {
        Self { until: Some(until.into()) }
    }
}

/// One allowance of a budget. The caller starts it afresh when it resets.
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
    /// When the spending is forgotten.
    pub resets: Time,
}

impl Window {
    /// A window with `spent` of `limit` used.
    pub fn new(name: impl Into<String>, limit: Amount, spent: Amount, resets: impl Into<Time>) -> Self {
        Self { name: name.into(), limit, spent, resets: resets.into() }
    }

    pub(super) fn allowance(&self) -> Allowance<Time> {
        Allowance { limit: self.limit, spent: self.spent, resets: self.resets }
    }
}
