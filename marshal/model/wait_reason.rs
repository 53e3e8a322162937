//! Why a request waits or is refused.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{BUILD, Blocked, MEMORY, Party, RunKey};

/// Why a request cannot start now. It is stored and printed in the documented form, [`Blocked`].
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Blocked", into = "Blocked")]
pub(crate) enum WaitReason {
    /// Too few units are free. For `build` on `auto` these are busy slots, and for a compiler they are CPUs.
    Full { resource: String, holders: Vec<Party> },
    /// Measured memory is short. `wanted_bytes` is the run's expected peak, or 0 if that is unknown.
    NoMemory { wanted_bytes: u64, free_bytes: u64, holders: Vec<Party> },
    /// A build waits to reuse this many crates, which another worktree's build is compiling.
    AwaitingCrates { crates: usize, builders: Vec<Party> },
    /// An exclusive resource is taken.
    Held { resource: String, by: Party },
    /// The resource's gate is closed, with the reason that was given for closing it.
    Closed { resource: String, until: Option<Timestamp>, reason: Option<String> },
    /// Less memory or disk is free than the resource's `min-free-*` setting demands.
    LowFreeSpace { resource: String, description: String, min_bytes: u64, free_bytes: u64 },
    /// A stopped process has the queue's lock. Its pid is not always known.
    LockStuck { resource: String, description: String, pid: Option<u32> },
    /// The team's server does not answer. `server` is its host, port and database.
    ServerDown { resource: String, server: String, cause: String },
    /// The amount does not fit every window of a budget. `resets` is when it will.
    BudgetExhausted { resource: String, resets: Timestamp },
    /// There is room, but it is reserved for an earlier waiter.
    Behind { resource: String, by: Party },
    /// Waiting would be a deadlock: the holder `by` cannot end before the run that this one is `inside`.
    Cycle { resource: String, by: Party, inside: Party },
    /// A later release stored a reason that this one does not know.
    Unknown { resource: String },
}

/// Why a waiter waits, and its position in the queue.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Wait {
    pub(crate) blocked: WaitReason,
    /// Its position among the waiters for the resource that blocks it, counting from 1.
    #[serde(rename = "place")]
    pub(crate) position: usize,
}

impl WaitReason {
    pub(crate) fn full(resource: &str, holders: Vec<Party>) -> Self {
        Self::Full { resource: resource.to_owned(), holders }
    }

    /// The name of the resource that is the obstacle.
    pub(crate) fn resource(&self) -> &str {
        match self {
            Self::NoMemory { .. } => MEMORY,
            Self::AwaitingCrates { .. } => BUILD,
            Self::Full { resource, .. }
            | Self::Held { resource, .. }
            | Self::Closed { resource, .. }
            | Self::LowFreeSpace { resource, .. }
            | Self::LockStuck { resource, .. }
            | Self::ServerDown { resource, .. }
            | Self::BudgetExhausted { resource, .. }
            | Self::Behind { resource, .. }
            | Self::Cycle { resource, .. }
            | Self::Unknown { resource } => resource,
        }
    }

    /// The `kind` field of the documented form.
    pub(crate) fn kind(&self) -> &'static str {
        Blocked::from(self.clone()).kind()
    }

    /// The holders that the reason names as the obstacle.
    pub(crate) fn holders(&self) -> &[Party] {
        match self {
            Self::Full { holders, .. } | Self::NoMemory { holders, .. } => holders,
            Self::AwaitingCrates { builders, .. } => builders,
            Self::Held { by, .. } => std::slice::from_ref(by),
            _ => &[],
        }
    }

    /// Marks each run that the reason names as paused, if it is among the `paused` runs.
    pub(crate) fn mark_paused(&mut self, paused: &[RunKey]) {
        for party in self.parties_mut() {
            party.is_paused = paused.contains(&party.run_key());
        }
    }

    /// Every run that the reason names.
    pub(crate) fn parties_mut(&mut self) -> Vec<&mut Party> {
        match self {
            Self::Full { holders, .. } | Self::NoMemory { holders, .. } => holders.iter_mut().collect(),
            Self::AwaitingCrates { builders, .. } => builders.iter_mut().collect(),
            Self::Held { by, .. } | Self::Behind { by, .. } => vec![by],
            Self::Cycle { by, inside, .. } => vec![by, inside],
            Self::Closed { .. }
            | Self::LowFreeSpace { .. }
            | Self::LockStuck { .. }
            | Self::ServerDown { .. }
            | Self::BudgetExhausted { .. }
            | Self::Unknown { .. } => Vec::new(),
        }
    }

    /// Whether the resource admits nobody at all just now, however many of its units are free.
    pub(crate) fn is_unavailable(&self) -> bool {
        match self {
            Self::Closed { .. }
            | Self::LowFreeSpace { .. }
            | Self::LockStuck { .. }
            | Self::ServerDown { .. } => true,
            Self::Full { .. }
            | Self::NoMemory { .. }
            | Self::AwaitingCrates { .. }
            | Self::Held { .. }
            | Self::BudgetExhausted { .. }
            | Self::Behind { .. }
            | Self::Cycle { .. }
            | Self::Unknown { .. } => false,
        }
    }

    /// Whether memory or disk space is short. A process in another container may see different figures.
    pub(crate) fn is_about_free_space(&self) -> bool {
        matches!(self, Self::NoMemory { .. } | Self::LowFreeSpace { .. })
    }

    /// When the obstacle goes away by itself, if that is known.
    pub(crate) fn known_end(&self) -> Option<Timestamp> {
        match self {
            Self::Closed { until, .. } => *until,
            Self::BudgetExhausted { resets, .. } => Some(*resets),
            _ => None,
        }
    }
}

impl From<WaitReason> for Blocked {
    fn from(reason: WaitReason) -> Self {
        let no_capacity = |resource: &str, holders, memory: Option<(u64, u64)>, awaited_crates| {
            let (wanted_bytes, free_bytes) = memory.unzip();
            Self::NoCapacity {
                resource: resource.to_owned(),
                holders,
                wanted_bytes,
                free_bytes,
                awaited_crates,
            }
        };
        let not_ready = |resource, details: NotReadyDetails| {
            let NotReadyDetails { until, reason, lock_held_by, space, server } = details;
            let (min_free_bytes, free_bytes) = space.unzip();
            Self::NotReady { resource, until, reason, lock_held_by, min_free_bytes, free_bytes, server }
        };
        let described = |reason| NotReadyDetails { reason: Some(reason), ..NotReadyDetails::default() };
        match reason {
            WaitReason::Full { resource, holders } => no_capacity(&resource, holders, None, None),
            WaitReason::NoMemory { wanted_bytes, free_bytes, holders } => {
                no_capacity(MEMORY, holders, Some((wanted_bytes, free_bytes)), None)
            }
            WaitReason::AwaitingCrates { crates, builders } => {
                no_capacity(BUILD, builders, None, Some(crates))
            }
            WaitReason::Held { resource, by } => Self::ResourceHeld { resource, by },
            WaitReason::Closed { resource, until, reason } => {
                not_ready(resource, NotReadyDetails { until, reason, ..NotReadyDetails::default() })
            }
            WaitReason::LowFreeSpace { resource, description, min_bytes, free_bytes } => not_ready(
                resource,
                NotReadyDetails { space: Some((min_bytes, free_bytes)), ..described(description) },
            ),
            WaitReason::LockStuck { resource, description, pid } => not_ready(
                resource,
                NotReadyDetails { lock_held_by: Some(pid.unwrap_or(0)), ..described(description) },
            ),
            WaitReason::ServerDown { resource, server, cause } => {
                not_ready(resource, NotReadyDetails { server: Some(server), ..described(cause) })
            }
            WaitReason::BudgetExhausted { resource, resets } => Self::BudgetExhausted { resource, resets },
            WaitReason::Behind { resource, by } => Self::Behind { resource, by },
            WaitReason::Cycle { resource, by, inside } => Self::Cycle { resource, by, inside },
            WaitReason::Unknown { resource } => Self::Unknown { resource },
        }
    }
}

/// The optional fields of [`Blocked::NotReady`], of which each case sets only a few.
#[derive(Default)]
struct NotReadyDetails {
    until: Option<Timestamp>,
    reason: Option<String>,
    lock_held_by: Option<u32>,
    /// The least bytes that must be free, and the bytes that are.
    space: Option<(u64, u64)>,
    server: Option<String>,
}

/// The documented form tells the cases of one kind apart by which optional fields it has.
impl From<Blocked> for WaitReason {
    fn from(blocked: Blocked) -> Self {
        match blocked {
            Blocked::NoCapacity { holders, awaited_crates: Some(crates), .. } => {
                Self::AwaitingCrates { crates, builders: holders }
            }
            Blocked::NoCapacity {
                holders,
                wanted_bytes: Some(wanted_bytes),
                free_bytes: Some(free_bytes),
                ..
            } => Self::NoMemory { wanted_bytes, free_bytes, holders },
            Blocked::NoCapacity { resource, holders, .. } => Self::Full { resource, holders },
            Blocked::ResourceHeld { resource, by } => Self::Held { resource, by },
            Blocked::NotReady { resource, reason, lock_held_by: Some(pid), .. } => Self::LockStuck {
                resource,
                description: reason.unwrap_or_default(),
                pid: (pid != 0).then_some(pid),
            },
            Blocked::NotReady { resource, reason, server: Some(server), .. } => {
                Self::ServerDown { resource, server, cause: reason.unwrap_or_default() }
            }
            Blocked::NotReady {
                resource,
                reason,
                min_free_bytes: Some(min_bytes),
                free_bytes: Some(free_bytes),
                ..
            } => Self::LowFreeSpace {
                resource,
                description: reason.unwrap_or_default(),
                min_bytes,
                free_bytes,
            },
            Blocked::NotReady { resource, until, reason, .. } => Self::Closed { resource, until, reason },
            Blocked::BudgetExhausted { resource, resets } => Self::BudgetExhausted { resource, resets },
            Blocked::Behind { resource, by } => Self::Behind { resource, by },
            Blocked::Cycle { resource, by, inside } => Self::Cycle { resource, by, inside },
            Blocked::Unknown { resource } => Self::Unknown { resource },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_reason_is_the_same_after_being_stored() {
        let resource = || "r".to_owned();
        let text = || "why".to_owned();
        let party = || Party::unknown("id".into(), "label".into(), Timestamp::UNIX_EPOCH);
        for (reason, kind) in [
            (WaitReason::full("r", vec![party()]), "no-capacity"),
            (WaitReason::NoMemory { wanted_bytes: 0, free_bytes: 2, holders: Vec::new() }, "no-capacity"),
            (WaitReason::AwaitingCrates { crates: 3, builders: vec![party()] }, "no-capacity"),
            (WaitReason::Held { resource: resource(), by: party() }, "resource-held"),
            (
                WaitReason::Closed { resource: resource(), until: Some(Timestamp::UNIX_EPOCH), reason: None },
                "not-ready",
            ),
            (
                WaitReason::LowFreeSpace {
                    resource: resource(),
                    description: text(),
                    min_bytes: 2,
                    free_bytes: 1,
                },
                "not-ready",
            ),
            (WaitReason::LockStuck { resource: resource(), description: text(), pid: None }, "not-ready"),
            (WaitReason::LockStuck { resource: resource(), description: text(), pid: Some(7) }, "not-ready"),
            (
                WaitReason::ServerDown { resource: resource(), server: "db:5432".into(), cause: text() },
                "not-ready",
            ),
            (
                WaitReason::BudgetExhausted { resource: resource(), resets: Timestamp::UNIX_EPOCH },
                "budget-exhausted",
            ),
            (WaitReason::Behind { resource: resource(), by: party() }, "behind"),
            (WaitReason::Cycle { resource: resource(), by: party(), inside: party() }, "cycle"),
            (WaitReason::Unknown { resource: resource() }, "unknown"),
        ] {
            let stored = serde_json::to_value(&reason).unwrap();
            assert_eq!(
                (stored["kind"].as_str(), stored["resource"].as_str()),
                (Some(kind), Some(reason.resource()))
            );
            assert_eq!(serde_json::from_value::<WaitReason>(stored).unwrap(), reason);
        }
    }
}
