//! The result of `pick`: a grant or a refusal for each job.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{Holder, Rank, Time};

/// The answer for every job. Each list is in order of rank.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Decision {
    /// The jobs that may start. All of them fit together.
    pub granted: Vec<Grant>,
    /// The jobs that may not start.
    pub refused: Vec<Refused>,
}

/// Permission for one job to start.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Grant {
    /// The job's id.
    pub job: String,
    /// The resources that it has been granted.
    pub holds: Vec<String>,
    /// The rank that decided its position in the order.
    pub rank: Rank,
}

/// A job that may not start.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Refused {
    /// The job's id.
    pub job: String,
    /// The first obstacle that it met.
    pub blocked: Refusal,
}

impl Refused {
    /// Creates a refusal of the caller's own, to list among those of [`pick`](super::pick).
    pub fn new(job: impl Into<String>, blocked: Refusal) -> Self {
        Self { job: job.into(), blocked }
    }
}

/// Why a job may not start.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Refusal {
    /// Too few units are free.
    #[non_exhaustive]
    NoCapacity {
        /// The resource's name.
        resource: String,
        /// The holders that have the units.
        holders: Vec<Holder>,
    },
    /// An exclusive resource is taken.
    #[non_exhaustive]
    ResourceHeld {
        /// The resource's name.
        resource: String,
        /// Its holder.
        by: Holder,
    },
    /// The resource is closed, or the capacity does not list it at all.
    #[non_exhaustive]
    NotReady {
        /// The resource's name.
        resource: String,
        /// When it opens, if that is known.
        #[serde(skip_serializing_if = "Option::is_none")]
        until: Option<Time>,
    },
    /// The price does not fit every window.
    #[non_exhaustive]
    BudgetExhausted {
        /// The resource's name.
        resource: String,
        /// The latest reset among the windows that the price does not fit.
        resets: Time,
    },
    /// A kind of the caller's own, made by [`Refusal::custom`].
    #[serde(untagged)]
    #[non_exhaustive]
    Custom {
        /// The caller's name for the kind.
        kind: String,
        /// The resource's name.
        resource: String,
        /// Any further fields that explain it.
        #[serde(flatten)]
        details: BTreeMap<String, String>,
    },
}

impl Refusal {
    /// Creates a refusal of the caller's own kind. [`pick`](super::pick) never makes one.
    pub fn custom(
        kind: impl Into<String>,
        resource: impl Into<String>,
        details: impl IntoIterator<Item = (String, String)>,
    ) -> Self {
        Self::Custom { kind: kind.into(), resource: resource.into(), details: details.into_iter().collect() }
    }

    /// Returns the name of the resource that was the obstacle.
    pub fn resource(&self) -> &str {
        match self {
            Self::NoCapacity { resource, .. }
            | Self::ResourceHeld { resource, .. }
            | Self::NotReady { resource, .. }
            | Self::BudgetExhausted { resource, .. }
            | Self::Custom { resource, .. } => resource,
        }
    }
}
