//! A waiter's needs as a list of checks: gates, budgets, exclusive resources, then counted ones by
//! rising capacity.

use jiff::Timestamp;

use super::claims::Claims;
use super::{Ledger, Snapshot};
use crate::model::{ClosedGate, Need, Resource, Shape};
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
}

#[derive(Debug, Clone, Copy)]
pub(super) enum Obstacle<'a> {
    Closed(&'a ClosedGate),
    Exhausted { resets: Timestamp },
    ResourceHeld,
    NoCapacity,
}

/// A record that a waiter's checks need, and that the snapshot lacks.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Unreadable {
    Gate(Box<Resource>),
    Ledger,
}

/// Every check, in order.
pub(super) fn all<'a>(
    shape: &'a Shape,
    claims: &Claims,
    snapshot: &'a Snapshot,
) -> Result<Vec<Check<'a>>, Unreadable> {
    let now = snapshot.now.wall;
    let mut checks = Vec::new();
    for need in &shape.needs {
        let resource = &need.resource;
        let gate = snapshot.gates.get(resource).ok_or_else(|| Unreadable::Gate(resource.clone().into()))?;
        // A gate lets holders finish, and a nested run is part of its ancestor's work.
        if let Some(gate) = gate
            && is_closed(gate, now)
            && claims.share(shape, need).inherited.count() == 0
        {
            checks.push(Check { need, kind: CheckKind::Gate, obstacle: Some(Obstacle::Closed(gate)) });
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
    Ok(checks)
}

/// The checks that no passing of time can change, in order.
pub(super) fn of_units<'a>(shape: &'a Shape, claims: &Claims) -> Vec<Check<'a>> {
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
