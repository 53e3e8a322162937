//! The check of memory, which depends on what the holders are measured to use.
//!
//! A waiter fits if its expected peak is no more than what will be left once every other run
//! has grown to its own. One that does not fit waits only for runs whose end is worth waiting for. If there
//! are none it starts anyway, so a run that is too large for the machine still runs, alone.

use super::Snapshot;
use super::reservations::Reservations;
use crate::model::Ticket;
use crate::policy::usage::{
    MemoryShortage, MemoryUse, SMALL_DIVISOR, is_small_demand, is_working, outermost,
};

/// Returns how much memory the waiter lacks, and the runs whose end it waits for. Returns `None` if the
/// waiter fits, or has nothing to wait for.
pub(super) fn blockers<'a>(
    ticket: &Ticket,
    reservations: &Reservations<'a>,
    snapshot: &Snapshot,
) -> Option<(MemoryShortage, Vec<&'a Ticket>)> {
    let demand = ticket.shape.memory()?;
    let others = reservations
        .holders_and_ready()
        .filter(|other| !ticket.shape.awaiting_runs().any(|id| id == other.id()));
    let reserved = if is_small(ticket) { 0 } else { reservations.memory_reserved_ahead_of(&ticket.shape) };

    let used_by = |other: &Ticket| snapshot.usage_of(other.id()).map_or(0, |usage| usage.own_bytes);
    let run_growth = others.clone().map(|other| other.shape.expected_bytes().saturating_sub(used_by(other)));
    let compiler_growth = snapshot.usage.iter().map(|run| run.compiler_growth);
    let memory = MemoryUse {
        in_use: outermost(&snapshot.usage).map(|run| run.tree.bytes).fold(0, u64::saturating_add),
        expected_growth: run_growth.chain(compiler_growth).fold(reserved, u64::saturating_add),
    };
    let shortage = memory.shortage(demand, snapshot.free.memory)?;

    let is_worth_waiting_for = |other: &&Ticket| {
        let is_active = is_active(other, snapshot);
        if is_small(other) {
            // Small runs bypass the queue, so a wait for those that arrive later might never end.
            return is_active && other.name.since < ticket.name.since;
        }
        let is_accounted_for = other.shape.usage_estimate.is_some() || other.shape.expected_bytes() > 0;
        let is_large = other.shape.expected_bytes().max(used_by(other)) > demand.bytes / SMALL_DIVISOR;
        // A sleeping holder may be waiting for a nested run that waits for this waiter's ancestor. So a
        // waiter that a holder awaits never waits for a sleeper.
        is_accounted_for && (is_active || (is_large && !reservations.is_awaited(&ticket.shape)))
    };
    let blockers: Vec<&Ticket> = others.filter(is_worth_waiting_for).collect();
    if reserved == 0 && blockers.is_empty() { None } else { Some((shortage, blockers)) }
}

/// Returns whether to reserve memory for a waiter that `blockers` keep out. Nothing is reserved if all of
/// them sleep, because a sleeper may never end and must not stop the whole queue.
pub(super) fn should_reserve(blockers: &[&Ticket], snapshot: &Snapshot) -> bool {
    blockers.is_empty() || blockers.iter().any(|other| is_active(other, snapshot))
}

/// Returns whether a run is working. One that has not been measured yet is assumed to be.
fn is_active(ticket: &Ticket, snapshot: &Snapshot) -> bool {
    snapshot.usage_of(ticket.id()).is_none_or(|usage| is_working(&usage.tree, snapshot.now.moment))
}

/// Returns whether a run is known to be light enough to ignore the memory that is reserved for earlier waiters.
fn is_small(ticket: &Ticket) -> bool {
    match ticket.shape.memory() {
        Some(demand) => demand.bytes > 0 && is_small_demand(demand),
        None => ticket.shape.skips_busy_slot(),
    }
}
