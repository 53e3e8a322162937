use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{BUILD, MEMORY, Provenance};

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
        /// Who has the units.
        holders: Vec<Party>,
        /// If measured memory is short, the peak that is expected of the run, or 0.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        wanted_bytes: Option<u64>,
        /// What is left for it then.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        free_bytes: Option<u64>,
        /// If a warm start waits for another worktree's build, how many crates it has yet to compile for this one.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        awaited_crates: Option<usize>,
    },
    /// An exclusive resource is taken.
    #[non_exhaustive]
    ResourceHeld {
        /// The resource's name.
        resource: String,
        /// Who has it.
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
        /// What whoever closed it said.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        reason: Option<String>,
        /// If the queue's lock is the obstacle, the pid of who has it, or 0 where that is not known.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        lock_held_by: Option<u32>,
        /// If too little memory or disk is free, the least that the resource asks for.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        min_free_bytes: Option<u64>,
        /// What is free then.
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
        /// The latest reset among the windows that are short.
        resets: Timestamp,
    },
    /// There is room, but it is kept for an earlier waiter.
    #[non_exhaustive]
    Behind {
        /// The resource's name.
        resource: String,
        /// The earlier waiter.
        by: Party,
    },
    /// The holder cannot end before this nested run has, so waiting would never end.
    #[non_exhaustive]
    Cycle {
        /// The resource's name.
        resource: String,
        /// Who has it.
        by: Party,
        /// The run that this one is inside.
        inside: Party,
    },
    /// A kind that a later release wrote down. This release never refuses with it.
    #[serde(untagged, with = "unknown_kind")]
    #[non_exhaustive]
    Unknown {
        /// The resource's name.
        resource: String,
    },
}

/// Why a waiter waits, and where in line.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Wait {
    pub(crate) blocked: Blocked,
    /// From 1.
    pub(crate) place: usize,
}

impl Blocked {
    /// The resource that is the obstacle.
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

    /// The `kind` of its JSON.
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

    pub(crate) fn not_ready(resource: String, until: Option<Timestamp>, reason: Option<String>) -> Self {
        let (lock_held_by, min_free_bytes, free_bytes, server) = Default::default();
        Self::NotReady { resource, until, reason, lock_held_by, min_free_bytes, free_bytes, server }
    }

    pub(crate) fn no_capacity(resource: &str, holders: Vec<Party>) -> Self {
        let (wanted_bytes, free_bytes, awaited_crates) = Default::default();
        Self::NoCapacity { resource: resource.to_owned(), holders, wanted_bytes, free_bytes, awaited_crates }
    }

    pub(crate) fn being_compiled(crates: usize, by: Party) -> Self {
        Self::NoCapacity {
            resource: BUILD.to_owned(),
            holders: vec![by],
            wanted_bytes: None,
            free_bytes: None,
            awaited_crates: Some(crates),
        }
    }

    pub(crate) fn no_memory(wanted: u64, free: u64, holders: Vec<Party>) -> Self {
        Self::NoCapacity {
            resource: MEMORY.to_owned(),
            holders,
            wanted_bytes: Some(wanted),
            free_bytes: Some(free),
            awaited_crates: None,
        }
    }

    /// The holders that it blames.
    pub(crate) fn holders(&self) -> &[Party] {
        match self {
            Self::NoCapacity { holders, .. } => holders,
            Self::ResourceHeld { by, .. } => std::slice::from_ref(by),
            _ => &[],
        }
    }

    /// Whether memory or disk is short, which a process in another container may see otherwise.
    pub(crate) fn is_of_free_space(&self) -> bool {
        matches!(
            self,
            Self::NoCapacity { free_bytes: Some(_), .. } | Self::NotReady { free_bytes: Some(_), .. }
        )
    }

    /// When time alone will end it.
    pub(crate) fn ends(&self) -> Option<Timestamp> {
        match self {
            Self::NotReady { until, .. } => *until,
            Self::BudgetExhausted { resets, .. } => Some(*resets),
            _ => None,
        }
    }
}

/// A holder or a waiter.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Party {
    /// The ticket's id, which `cargo marshal cancel` takes.
    pub id: String,
    /// What it is doing.
    pub label: String,
    /// The process that owns the ticket, as that process sees it.
    pub pid: u32,
    /// When it began to hold, or to wait.
    pub since: Timestamp,
    /// How many units it has or wants.
    pub units: u64,
    /// The folder it was started in.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cwd: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) job: Option<Uuid>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) pid_namespace: Option<u64>,
    #[serde(flatten)]
    pub(crate) provenance: Box<Provenance>,
}

impl Party {
    /// One that is known only by a description.
    pub(crate) fn unknown(id: String, label: String, since: Timestamp) -> Self {
        let (cwd, job, pid_namespace, provenance) = Default::default();
        Self { id, label, pid: 0, since, units: 0, cwd, job, pid_namespace, provenance }
    }

    pub(crate) fn run_id(&self) -> String {
        run_id(self.job, &self.id)
    }
}

/// The one id that every view has for a run: its job's, or else its ticket's.
pub(crate) fn run_id(job: Option<Uuid>, ticket: &str) -> String {
    job.map_or_else(|| ticket.to_owned(), String::from)
}

/// Reads any other `kind`, and writes `unknown`.
mod unknown_kind {
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    /// One of these that did not read as its own variant is damaged.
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
