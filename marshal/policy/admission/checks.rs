//! Checks each of a waiter's needs against what is available.
//!
//! The checks come in a fixed order: gates, budgets, exclusive resources, counted resources by rising
//! capacity, busy slots, and then memory. The order decides what is reserved for a blocked waiter, which is
//! everything up to the first check that it fails.
//!
//! Every process that shares a queue must use this order, whatever its release. Two processes that reserved
//! different things could each believe that the other goes first.

use bytesize::ByteSize;
use jiff::Timestamp;

use super::reservations::Reservations;
use super::{FreeSpace, Snapshot, busy_slots, memory};
use crate::model::{ClosedGate, MEMORY, Need, Resource, Shape, Ticket, WaitReason};
use crate::pick::checks::{self, Units};
use crate::policy::usage::MemoryShortage;

/// The result of checking one need against one kind of limit.
pub(super) struct Check<'a> {
    pub(super) need: &'a Need,
    pub(super) kind: CheckKind,
    /// Why the check failed, or `None` if it passed.
    pub(super) obstacle: Option<Obstacle<'a>>,
}

/// The kinds of check. Their derived ordering is the order in which they are checked.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum CheckKind {
    Gate,
    Budget,
    Exclusive,
    Counted { capacity: u64 },
    BusySlot,
    Memory,
}

/// Why a check failed.
#[derive(Debug, Clone)]
pub(super) enum Obstacle<'a> {
    /// A gate is closed, or less memory or disk is free than the resource's minimum.
    Closed(Box<WaitReason>),
    /// The amount does not fit the budget until it resets.
    BudgetExhausted { resets: Timestamp },
    /// An exclusive resource is held or reserved, or another checkout has the target folder.
    ResourceHeld,
    /// Too few units of a counted resource are free.
    NoCapacity,
    /// These runs occupy the busy slots.
    NoBusySlot(Vec<&'a Ticket>),
    /// Too little memory is free, and the waiter is waiting for these runs to end.
    NoMemory(MemoryShortage, Vec<&'a Ticket>),
}

/// A stored record that a waiter's checks need, and that could not be read into the snapshot.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum UnreadableRecord {
    Gate(Box<Resource>),
    Ledger,
}

impl CheckKind {
    /// Returns whether a waiter that gets as far as this check has the need's units reserved for it.
    pub(super) fn is_about_units(self) -> bool {
        self >= Self::Exclusive
    }
}

/// Runs every check of `ticket`, and returns the results in order. A gate or memory check that passes is
/// left out, since nothing is reserved for it.
pub(super) fn run_all<'a>(
    ticket: &'a Ticket,
    reservations: &Reservations<'a>,
    snapshot: &'a Snapshot,
) -> Result<Vec<Check<'a>>, UnreadableRecord> {
    let shape = &ticket.shape;
    let mut checks = run_gate_and_budget_checks(shape, reservations, snapshot)?;
    checks.extend(run_unit_checks(shape, reservations));
    for need in shape.needs.iter().filter(|need| need.limits.busy_slots.is_some()) {
        let busy = busy_slots::blockers(ticket, need, reservations, snapshot);
        checks.push(Check { need, kind: CheckKind::BusySlot, obstacle: busy.map(Obstacle::NoBusySlot) });
    }
    if let Some(need) =
        shape.needs.iter().find(|need| need.limits.busy_slots.is_some() || need.name() == MEMORY)
        && let Some((shortage, blockers)) = memory::blockers(ticket, reservations, snapshot)
    {
        let obstacle = Some(Obstacle::NoMemory(shortage, blockers));
        checks.push(Check { need, kind: CheckKind::Memory, obstacle });
    }
    Ok(checks)
}

fn run_gate_and_budget_checks<'a>(
    shape: &'a Shape,
    reservations: &Reservations,
    snapshot: &Snapshot,
) -> Result<Vec<Check<'a>>, UnreadableRecord> {
    let now = snapshot.now.wall;
    let mut checks = Vec::new();
    for need in &shape.needs {
        let resource = &need.resource;
        let Some(gate) = snapshot.gates.get(resource) else {
            return Err(UnreadableRecord::Gate(resource.clone().into()));
        };
        let closed = match gate {
            Some(gate) if is_closed(gate, now) => Some(gate.refusal()),
            _ => too_little_free(need, &snapshot.free),
        };
        // A gate lets holders finish, and a run that is nested in a holder is part of that holder's work.
        if let Some(closed) = closed
            && reservations.lane_pool(shape, need).inherited.count() == 0
        {
            let obstacle = Some(Obstacle::Closed(closed.into()));
            checks.push(Check { need, kind: CheckKind::Gate, obstacle });
        }
        if need.limits.is_budget() {
            let ledger = snapshot.ledger.as_ref().ok_or(UnreadableRecord::Ledger)?;
            let reserved = reservations.reserved_ahead_of(shape, resource).amount;
            let resets = ledger.exhausted_until(need, reserved, now);
            let obstacle = resets.map(|resets| Obstacle::BudgetExhausted { resets });
            checks.push(Check { need, kind: CheckKind::Budget, obstacle });
        }
    }
    checks.sort_by_key(|check| check.kind);
    Ok(checks)
}

/// Runs the checks of exclusive and counted resources, and returns the results in order. These are the
/// checks whose result cannot change with time alone.
pub(super) fn run_unit_checks<'a>(shape: &'a Shape, reservations: &Reservations) -> Vec<Check<'a>> {
    let mut checks = Vec::new();
    for need in &shape.needs {
        let pool = reservations.lane_pool(shape, need);
        let reserved = reservations.reserved_ahead_of(shape, &need.resource).units;
        let used = u128::from(pool.used.count()) + u128::from(reserved);
        let has_damaged_holder = reservations.damaged_holder(&need.resource).is_some();
        if pool.limit.exclusive || need.builds.is_some() || has_damaged_holder {
            let is_held = has_damaged_holder
                || (pool.limit.exclusive && used > 0)
                || (need.builds.is_some() && reservations.has_rival_build(shape, need));
            let obstacle = is_held.then_some(Obstacle::ResourceHeld);
            checks.push(Check { need, kind: CheckKind::Exclusive, obstacle });
        }
        if let Some(capacity) = pool.limit.capacity {
            let fits = Units { capacity, used }.has_room_for(need.demand.units);
            let obstacle = if fits { None } else { Some(Obstacle::NoCapacity) };
            checks.push(Check { need, kind: CheckKind::Counted { capacity }, obstacle });
        }
    }
    checks.sort_by_key(|check| check.kind);
    checks
}

/// Returns the reason to wait if less memory or disk is free than the need's `min-free-*` settings demand.
/// A figure that could not be measured blocks nobody.
pub(crate) fn too_little_free(need: &Need, free: &FreeSpace) -> Option<WaitReason> {
    let minimum = &need.limits.min_free;
    let too_low = |subject: &str, key: &str, min_bytes: u64, free_bytes: u64| WaitReason::LowFreeSpace {
        resource: need.name().to_owned(),
        description: format!(
            "{subject} has {} free, and `min-free-{key}` is {}",
            ByteSize(free_bytes),
            ByteSize(min_bytes)
        ),
        min_bytes,
        free_bytes,
    };
    if let (Some(min_bytes), Some(free_bytes)) = (minimum.memory, free.memory)
        && free_bytes < min_bytes
    {
        return Some(too_low("the machine", "memory", min_bytes, free_bytes));
    }
    let min_bytes = minimum.disk?;
    for folder in &minimum.folders {
        if let Some(&free_bytes) = free.disks.get(folder)
            && free_bytes < min_bytes
        {
            return Some(too_low(&format!("the disk of {folder}"), "disk", min_bytes, free_bytes));
        }
    }
    None
}

/// Returns whether a stored gate is still closed at `now`.
pub(crate) fn is_closed(gate: &ClosedGate, now: Timestamp) -> bool {
    checks::is_closed(gate.until, now)
}
