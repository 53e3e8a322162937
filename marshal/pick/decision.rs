use std::collections::BTreeMap;

use serde::Serialize;

use super::{Holder, Rank, Time};

/// The answer for every job, each list in rank order.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Decision {
    /// Jobs that may start, all together.
    pub granted: Vec<Grant>,
    /// Jobs that may not.
    pub refused: Vec<Refused>,
}

/// Permission for one job to start.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Grant {
    /// The job's id.
    pub job: String,
    /// The resources it now has.
    pub holds: Vec<String>,
    /// Why it came when it did.
    pub rank: Rank,
}

/// A job that may not start.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Refused {
    /// The job's id.
    pub job: String,
    /// The first obstacle it met.
    pub blocked: Refusal,
}

impl Refused {
    /// A refusal that the caller makes itself, to list among those of [`pick`](super::pick).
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
        /// Who has the units.
        holders: Vec<Holder>,
    },
    /// An exclusive resource is taken.
    #[non_exhaustive]
    ResourceHeld {
        /// The resource's name.
        resource: String,
        /// Who has it.
        by: Holder,
    },
    /// The resource is closed, or in no family.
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
        /// The latest reset among the windows that are short.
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
        /// Whatever else explains it.
        #[serde(flatten)]
        details: BTreeMap<String, String>,
    },
}

impl Refusal {
    /// A refusal of the caller's own kind. [`pick`](super::pick) never makes one.
    pub fn custom(
        kind: impl Into<String>,
        resource: impl Into<String>,
        details: impl IntoIterator<Item = (String, String)>,
    ) -> Self {
        Self::Custom { kind: kind.into(), resource: resource.into(), details: details.into_iter().collect() }
    }

    /// The resource that was the obstacle.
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
