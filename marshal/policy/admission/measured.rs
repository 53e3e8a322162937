//! The two checks that depend on what the holders are measured to use: busy slots and memory.
//!
//! **Busy slots.** With `build` on `auto` there is no limit on holders, only on how many are busy at once.
//! A holder that sleeps frees its busy slot. Short commands and cargo start without waiting for one, and
//! occupy one only if they turn out to do heavy work outside their compilers.
//!
//! **Memory.** A waiter fits if its expected peak is no more than what will be left once every other run
//! has grown to its own. One that does not fit waits only for runs whose end is worth waiting for. If there
//! are none it starts anyway, so a run that is too large for the machine still runs, alone.

use super::Snapshot;
use super::reservations::Reservations;
use crate::model::{Moment, Need, RunUsage, Ticket, Workload};
use crate::policy::usage::{
    MemoryShortage, MemoryUse, SMALL_DIVISOR, is_small_demand, is_working, outermost,
};

/// Returns whether a holder, or a waiter that is about to start, occupies a busy slot.
pub(crate) fn uses_busy_slot(ticket: &Ticket, usage: Option<&RunUsage>, now: Moment) -> bool {
    let waited_for_slot = !ticket.shape.skips_busy_slot();
    match usage {
        Some(usage) => is_working(&usage.tree, now) && (waited_for_slot || usage.work == Workload::Heavy),
        None => waited_for_slot,
    }
}

/// Returns the runs that occupy the busy slots, if too few are left for `need`. Returns `None` if the
/// waiter passes this check.
pub(super) fn busy_slot_blockers<'a>(
    ticket: &Ticket,
    need: &Need,
    reservations: &Reservations<'a>,
    snapshot: &Snapshot,
) -> Option<Vec<&'a Ticket>> {
    let shape = &ticket.shape;
    if need.limits.busy_slots.is_none() || shape.skips_busy_slot() {
        return None;
    }
    let pool = reservations.lane_pool(shape, need);
    let busy_slots = pool.limit.busy_slots?;

    let mut all_busy = reservations.competing_tickets(shape, &need.resource);
    all_busy.retain(|other| uses_busy_slot(other, snapshot.usage_of(other.id()), snapshot.now.moment));
    // A nested run and its ancestor share one busy slot, so only the innermost of them is counted.
    let has_busy_descendant =
        |other: &Ticket| all_busy.iter().any(|inner| inner.shape.ancestors.contains(&other.id()));
    let busy: Vec<&Ticket> = all_busy.iter().copied().filter(|other| !has_busy_descendant(other)).collect();

    // The first run inside a holder uses that holder's busy slot.
    let shares_an_ancestor =
        |other: &&Ticket| other.shape.ancestors.iter().any(|id| shape.ancestors.contains(id));
    if pool.inherited.count() > 0 && !busy.iter().any(shares_an_ancestor) {
        return None;
    }
    let reserved = reservations.reserved_ahead_of(shape, &need.resource).units;
    let units = busy.iter().filter_map(|other| other.need(&need.resource)).map(|need| need.demand.units);
    let used = units.fold(reserved, u64::saturating_add);
    let fits = used == 0 || used.saturating_add(need.demand.units) <= busy_slots;
    if fits { None } else { Some(busy) }
}

/// Returns how much memory the waiter lacks, and the runs whose end it waits for. Returns `None` if the
/// waiter fits, or has nothing to wait for.
pub(super) fn memory_blockers<'a>(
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
pub(super) fn should_reserve_memory(blockers: &[&Ticket], snapshot: &Snapshot) -> bool {
    blockers.is_empty() || blockers.iter().any(|other| is_active(other, snapshot))
}

/// Returns whether a run is working. One that has not been measured yet is assumed to be.
fn is_active(ticket: &Ticket, snapshot: &Snapshot) -> bool {
    snapshot.usage_of(ticket.id()).is_none_or(|usage| is_working(&usage.tree, snapshot.now.moment))
}

/// Returns whether a run is light enough to ignore the memory that is reserved for earlier waiters.
fn is_small(ticket: &Ticket) -> bool {
    ticket.shape.skips_busy_slot() && ticket.shape.memory().is_none_or(is_small_demand)
}
