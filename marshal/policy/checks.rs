//! A waiter's needs as a list of checks: gates, budgets, exclusive resources, counted ones by
//! rising capacity, busy turns, then memory.
//!
//! The last two must stay last. Release 81766bf knows neither, and takes a waiter that fails one for
//! ready. Since all else is then kept for that waiter, the two releases agree on those behind it.

use bytesize::ByteSize;
use jiff::Timestamp;

use super::reservations::Reservations;
use super::room::{self, MemoryShortage};
use super::{FreeSpace, Ledger, Snapshot};
use crate::model::{Blocked, ClosedGate, MEMORY, Need, Resource, Shape, Ticket};
use crate::pick::Amount;
use crate::pick::checks::{self, Allowance, Units};

pub(super) struct Check<'a> {
    pub(super) need: &'a Need,
    pub(super) kind: CheckKind,
    /// None if it passes.
    pub(super) obstacle: Option<Obstacle<'a>>,
}

/// In the order that they are checked.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum CheckKind {
    Gate,
    Budget,
    Exclusive,
    Counted { capacity: u64 },
    BusySlot,
    Memory,
}

#[derive(Debug, Clone)]
pub(super) enum Obstacle<'a> {
    Closed(Box<Blocked>),
    Exhausted { resets: Timestamp },
    ResourceHeld,
    NoCapacity,
    NoTurn(Vec<&'a Ticket>),
    NoMemory(MemoryShortage, Vec<&'a Ticket>),
}

/// A record that a waiter's checks need, and that the snapshot lacks.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Unreadable {
    Gate(Box<Resource>),
    Ledger,
}

/// Every check, in order.
pub(super) fn all<'a>(
    ticket: &'a Ticket,
    claims: &Reservations<'a>,
    snapshot: &'a Snapshot,
) -> Result<Vec<Check<'a>>, Unreadable> {
    let (shape, now) = (&ticket.shape, snapshot.now.wall);
    let mut checks = Vec::new();
    for need in &shape.needs {
        let resource = &need.resource;
        let gate = snapshot.gates.get(resource).ok_or_else(|| Unreadable::Gate(resource.clone().into()))?;
        let closed = gate.as_ref().filter(|gate| is_closed(gate, now)).map(ClosedGate::refusal);
        // A gate lets holders finish, and a nested run is part of its ancestor's work.
        if let Some(closed) = closed.or_else(|| too_little_free(need, &snapshot.free))
            && claims.share(shape, need).inherited.count() == 0
        {
            checks.push(Check {
                need,
                kind: CheckKind::Gate,
                obstacle: Some(Obstacle::Closed(closed.into())),
            });
        }
        if need.limits.is_budget() {
            let ledger = snapshot.ledger.as_ref().ok_or(Unreadable::Ledger)?;
            let resets = exhausted_until(need, claims.kept_from(shape, resource).amount, ledger, now);
            let obstacle = resets.map(|resets| Obstacle::Exhausted { resets });
            checks.push(Check { need, kind: CheckKind::Budget, obstacle });
        }
    }
    checks.sort_by_key(|check| check.kind);
    checks.extend(of_units(shape, claims));
    for need in shape.needs.iter().filter(|need| need.limits.turns.is_some()) {
        let obstacle = room::in_the_way_of_turn(ticket, need, claims, snapshot).map(Obstacle::NoTurn);
        checks.push(Check { need, kind: CheckKind::BusySlot, obstacle });
    }
    if let Some(need) = shape.needs.iter().find(|need| need.limits.turns.is_some() || need.name() == MEMORY)
        && let Some((shortage, holders)) = room::in_the_way_of_memory(ticket, claims, snapshot)
    {
        checks.push(Check {
            need,
            kind: CheckKind::Memory,
            obstacle: Some(Obstacle::NoMemory(shortage, holders)),
        });
    }
    Ok(checks)
}

/// The refusal, if the machine or a disk has less free than the need's resource asks for.
pub(crate) fn too_little_free(need: &Need, free: &FreeSpace) -> Option<Blocked> {
    let least = &need.limits.min_free;
    let memory = least.memory.zip(free.memory).map(|figures| ("the machine".to_owned(), "memory", figures));
    let disk = |folder: &String| {
        let figures = least.disk.zip(free.disks.get(folder).copied())?;
        Some((format!("the disk of {folder}"), "disk", figures))
    };
    let mut found = memory.into_iter().chain(least.folders.iter().filter_map(disk));
    let (what, key, (least, free)) = found.find(|(_, _, (least, free))| free < least)?;
    Some(Blocked::NotReady {
        resource: need.name().to_owned(),
        until: None,
        reason: Some(format!(
            "{what} has {} free, and `min-free-{key}` is {}",
            ByteSize(free),
            ByteSize(least)
        )),
        lock_held_by: None,
        min_free_bytes: Some(least),
        free_bytes: Some(free),
        server: None,
    })
}

/// The checks that no passing of time can change, in order.
pub(super) fn of_units<'a>(shape: &'a Shape, claims: &Reservations) -> Vec<Check<'a>> {
    let mut checks = Vec::new();
    for need in &shape.needs {
        let share = claims.share(shape, need);
        let used = u128::from(share.used.count()) + u128::from(claims.kept_from(shape, &need.resource).units);
        let has_damaged_holder = claims.damaged_holder(&need.resource).is_some();
        if share.limit.exclusive || has_damaged_holder {
            let obstacle = (used > 0 || has_damaged_holder).then_some(Obstacle::ResourceHeld);
            checks.push(Check { need, kind: CheckKind::Exclusive, obstacle });
        }
        if let Some(capacity) = share.limit.capacity {
            let obstacle = (!Units { capacity, used }.fit(need.demand.units)).then_some(Obstacle::NoCapacity);
            checks.push(Check { need, kind: CheckKind::Counted { capacity }, obstacle });
        }
    }
    checks.sort_by_key(|check| check.kind);
    checks
}

pub(crate) fn is_closed(gate: &ClosedGate, now: Timestamp) -> bool {
    checks::is_closed(gate.until, now)
}

/// When the need's amount will fit beside what is `kept`, or none if it fits now.
pub(super) fn exhausted_until(
    need: &Need,
    kept: Amount,
    ledger: &Ledger,
    now: Timestamp,
) -> Option<Timestamp> {
    let windows = ledger.usages(&need.resource, &need.limits, now).into_iter().map(|used| Allowance {
        limit: used.window.limit,
        spent: used.spent.saturating_add(kept),
        resets: used.resets.unwrap_or(now),
    });
    checks::exhausted_until(windows, need.demand.amount)
}
