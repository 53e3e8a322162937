//! A need: one resource that a run must have, how much of it, and the limits that the run declares.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{Limits, Measure, MinFree, Resource, Window, millionths};
use crate::pick::Amount;

/// The start of the variables that tell a command its lanes.
pub(crate) const SLOT_PREFIX: &str = "MARSHAL_SLOT_";
/// The start of the variables that tell a command its fences.
pub(crate) const FENCE_PREFIX: &str = "MARSHAL_FENCE_";

/// One resource that a request must have, with the limits that the caller declares for it.
///
/// The queue does not read `marshal.toml`. Where callers declare different capacities for a name,
/// the smallest among those holding or waiting governs.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(from = "StoredNeed", into = "StoredNeed")]
pub struct Need {
    pub(crate) resource: Resource,
    pub(crate) limits: Limits,
    pub(crate) demand: Demand,
    /// This is set if the resource is a cargo target folder, and says what the run builds into it.
    pub(crate) builds: Option<CheckoutBuild>,
}

/// The crates that one checkout builds into a target folder. Runs of the same checkout can share the folder,
/// and so can checkouts that have no crate in common.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct CheckoutBuild {
    pub(crate) checkout: String,
    /// The names of the packages, and of the programs and libraries that they make.
    pub(crate) names: BTreeSet<String>,
}

/// How much of a resource one run wants.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Demand {
    /// The units that the run holds while it runs.
    pub(crate) units: u64,
    /// The estimate that is debited from each budget window.
    pub(crate) amount: Amount,
}

/// The stored form of a `Need`.
///
/// The fields must keep their names and their order. These bytes are hashed into a ticket's file name, and
/// into the stored key by which a matching job is found.
#[derive(Serialize, Deserialize)]
struct StoredNeed {
    resource: Resource,
    units: u64,
    measure: Measure,
    capacity: Option<u64>,
    exclusive: bool,
    #[serde(with = "millionths")]
    amount: Amount,
    windows: Vec<Window>,
    tolerance: f64,
    #[serde(default, skip_serializing_if = "Option::is_none", rename = "turns")]
    busy_slots: Option<u64>,
    #[serde(default, skip_serializing_if = "MinFree::is_unset")]
    min_free: MinFree,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    builds: Option<CheckoutBuild>,
}

impl Need {
    /// Creates a need for one unit of the machine-wide resource `name`, with no limit declared yet.
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            resource: Resource::machine_wide(name),
            limits: Limits::NONE,
            demand: Demand::default(),
            builds: None,
        }
    }

    /// Declares how many units there are.
    #[must_use]
    pub fn capacity(mut self, capacity: u64) -> Self {
        self.limits.capacity = Some(capacity);
        self
    }

    /// Declares that the resource has at most one holder.
    #[must_use]
    pub fn exclusive(mut self) -> Self {
        self.limits.exclusive = true;
        self
    }

    /// Declares a budget window. The amount must fit every window that is declared.
    #[must_use]
    pub fn window(mut self, window: Window) -> Self {
        self.limits.windows.push(window);
        self
    }

    /// Sets how many units to hold. The default is 1.
    #[must_use]
    pub fn units(mut self, units: u64) -> Self {
        self.demand.units = units;
        self
    }

    /// Sets the estimate that the grant debits from each window. The default is 1.
    #[must_use]
    pub fn amount(mut self, amount: impl Into<Amount>) -> Self {
        self.demand.amount = amount.into();
        self
    }

    /// Returns whether the two needs are those of different checkouts whose builds cargo would confuse.
    pub(crate) fn builds_against(&self, other: &Self) -> bool {
        let (Some(own), Some(others)) = (&self.builds, &other.builds) else { return false };
        self.resource == other.resource
            && own.checkout != others.checkout
            && !own.names.is_disjoint(&others.names)
    }

    /// Returns the name of the variable that tells the command its lane. Returns `None` if the resource has
    /// no limit or is measured in bytes, since a lane then means nothing.
    pub(crate) fn slot_variable(&self) -> Option<String> {
        let has_lanes = self.limits.is_counted() || self.limits.busy_slots.is_some();
        if has_lanes && self.limits.measure == Measure::Count {
            Some(variable_name(SLOT_PREFIX, self.name()))
        } else {
            None
        }
    }

    /// Returns the name of the variable that tells the command its fence, if the resource is the team's.
    pub(crate) fn fence_variable(&self) -> Option<String> {
        self.resource.is_team_wide().then(|| variable_name(FENCE_PREFIX, self.name()))
    }

    /// Returns the names of the variables whose values are known only once the need is granted.
    pub(crate) fn variables(&self) -> impl Iterator<Item = String> + use<> {
        self.slot_variable().into_iter().chain(self.fence_variable())
    }

    pub(crate) fn name(&self) -> &str {
        &self.resource.name
    }
}

/// Returns the name of a variable that is about one `resource`.
pub(crate) fn variable_name(prefix: &str, resource: &str) -> String {
    let upper_case = resource.to_ascii_uppercase();
    prefix.to_owned() + &upper_case.replace(|character: char| !character.is_ascii_alphanumeric(), "_")
}

impl Default for Demand {
    fn default() -> Self {
        Self { units: 1, amount: Amount::from(1) }
    }
}

impl From<StoredNeed> for Need {
    fn from(stored: StoredNeed) -> Self {
        let StoredNeed {
            resource,
            units,
            measure,
            capacity,
            exclusive,
            amount,
            windows,
            tolerance,
            busy_slots,
            min_free,
            builds,
        } = stored;
        let limits = Limits { measure, capacity, busy_slots, exclusive, min_free, windows, tolerance };
        Self { resource, limits, demand: Demand { units, amount }, builds }
    }
}

impl From<Need> for StoredNeed {
    fn from(Need { resource, limits, demand, builds }: Need) -> Self {
        let Limits { measure, capacity, busy_slots, exclusive, min_free, windows, tolerance } = limits;
        let Demand { units, amount } = demand;
        Self {
            resource,
            units,
            measure,
            capacity,
            exclusive,
            amount,
            windows,
            tolerance,
            busy_slots,
            min_free,
            builds,
        }
    }
}
