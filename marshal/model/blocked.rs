//! The documented form of a reason to wait, which the library returns and which all JSON has.
//!
//! Marshal itself works with `WaitReason`, which has a variant for each case.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Party;

/// Why a request cannot start now. As JSON it is the refusal that the command line prints.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Blocked {
    /// Too few units are free.
    #[non_exhaustive]
    NoCapacity {
        /// The resource's name.
        resource: String,
        /// The runs that have the units.
        holders: Vec<Party>,
        /// If measured memory is short, the run's expected peak, or 0 if that is unknown.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        wanted_bytes: Option<u64>,
        /// If measured memory is short, how much is left for the run.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        free_bytes: Option<u64>,
        /// If the run waits to reuse what another worktree's build is compiling, how many crates that is.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        awaited_crates: Option<usize>,
    },
    /// An exclusive resource is taken.
    #[non_exhaustive]
    ResourceHeld {
        /// The resource's name.
        resource: String,
        /// The run that holds it.
        by: Party,
    },
    /// The resource is closed, too little memory or disk is free, a stopped process has the queue's lock,
    /// or the team's server does not answer.
    #[non_exhaustive]
    NotReady {
        /// The resource's name.
        resource: String,
        /// When it opens, if that is known.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        until: Option<Timestamp>,
        /// The reason that was given for closing it, or a description of the obstacle.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        reason: Option<String>,
        /// If the queue's lock is the obstacle, the pid of the process that has it, or 0 if that is
        /// unknown.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        lock_held_by: Option<u32>,
        /// If too little memory or disk is free, the minimum that the resource declares.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        min_free_bytes: Option<u64>,
        /// If too little memory or disk is free, how much is.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        free_bytes: Option<u64>,
        /// If the team's server is the obstacle, its host, port and database.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        server: Option<String>,
    },
    /// The amount does not fit every window.
    #[non_exhaustive]
    BudgetExhausted {
        /// The resource's name.
        resource: String,
        /// The latest reset among the windows that the amount does not fit.
        resets: Timestamp,
    },
    /// There is room, but it is reserved for an earlier waiter.
    #[non_exhaustive]
    Behind {
        /// The resource's name.
        resource: String,
        /// The earlier waiter.
        by: Party,
    },
    /// Waiting would be a deadlock, because the holder cannot end before this nested run has.
    #[non_exhaustive]
    Cycle {
        /// The resource's name.
        resource: String,
        /// The run that holds it.
        by: Party,
        /// The run that this one is nested in.
        inside: Party,
    },
    /// A kind that a later release has stored. This release never refuses with it.
    #[serde(untagged, with = "unknown_kind")]
    #[non_exhaustive]
    Unknown {
        /// The resource's name.
        resource: String,
    },
}

impl Blocked {
    /// Returns the name of the resource that is the obstacle.
    pub fn resource(&self) -> &str {
        match self {
            Self::NoCapacity { resource, .. }
            | Self::ResourceHeld { resource, .. }
            | Self::NotReady { resource, .. }
            | Self::BudgetExhausted { resource, .. }
            | Self::Behind { resource, .. }
            | Self::Cycle { resource, .. }
            | Self::Unknown { resource } => resource,
        }
    }

    /// Returns the `kind` field of its JSON form.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::NoCapacity { .. } => "no-capacity",
            Self::ResourceHeld { .. } => "resource-held",
            Self::NotReady { .. } => "not-ready",
            Self::BudgetExhausted { .. } => "budget-exhausted",
            Self::Behind { .. } => "behind",
            Self::Cycle { .. } => "cycle",
            Self::Unknown { .. } => "unknown",
        }
    }
}

/// Serializes `Blocked::Unknown`. Any unknown `kind` is read as it, and it is written as `unknown`.
mod unknown_kind {
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    /// A record of one of these kinds gets here only if it did not parse as its own variant, so it is
    /// damaged.
    const KNOWN: [&str; 6] =
        ["no-capacity", "resource-held", "not-ready", "budget-exhausted", "behind", "cycle"];

    #[derive(Serialize, Deserialize)]
    struct AnyRefusal {
        kind: String,
        #[serde(default)]
        resource: String,
    }

    pub(super) fn serialize<S: Serializer>(resource: &str, serializer: S) -> Result<S::Ok, S::Error> {
        AnyRefusal { kind: "unknown".to_owned(), resource: resource.to_owned() }.serialize(serializer)
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
        let AnyRefusal { kind, resource } = AnyRefusal::deserialize(deserializer)?;
        if KNOWN.contains(&kind.as_str()) {
            Err(D::Error::custom("its fields do not match its kind"))
        } else {
            Ok(resource)
        }
    }
}
