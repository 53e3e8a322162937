//! Whether a waiter fits beside what the others are measured to use: busy turns, and memory.

use super::reservations::Reservations;
use super::{Snapshot, is_working};
use crate::model::{MemoryDemand, Moment, Need, RunUsage, Ticket, Workload};

/// A run that skips its turn is small if it expects at most this part of the capacity. So is a
/// sleeper with at most this part of what a waiter wants.
const SMALL_PART: u64 = 16;

/// The memory of what is running.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct MemoryUse {
    pub(super) in_use: u64,
    /// What it has yet to grow, to reach its known peaks.
    pub(super) to_grow: u64,
}

/// Too little memory for a run or a compiler.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct MemoryShortage {
    pub(crate) wanted: u64,
    pub(crate) free: u64,
}

impl MemoryUse {
    /// None if the demand fits both its capacity and what is really `free`.
    pub(super) fn shortage(self, demand: MemoryDemand, free: Option<u64>) -> Option<MemoryShortage> {
        let under_capacity = demand.capacity.map(|capacity| capacity.saturating_sub(self.in_use));
        let free = under_capacity.into_iter().chain(free).min()?.saturating_sub(self.to_grow);
        (demand.bytes.max(1) > free).then_some(MemoryShortage { wanted: demand.bytes, free })
    }
}

/// A nested run is measured again as part of its ancestor's tree.
pub(crate) fn outermost(runs: &[RunUsage]) -> impl Iterator<Item = &RunUsage> {
    runs.iter().filter(|run| !run.ancestors.iter().any(|&id| runs.iter().any(|other| other.ticket == id)))
}

/// Whether a holder, or a waiter that is about to start, takes up one of the busy turns.
pub(crate) fn uses_busy_slot(ticket: &Ticket, usage: Option<&RunUsage>, now: Moment) -> bool {
    let waited_for_it = !ticket.shape.skips_turn();
    usage.map_or(waited_for_it, |usage| {
        is_working(&usage.tree, now) && (waited_for_it || usage.work == Workload::Heavy)
    })
}

/// Those whose turns leave none for the need. None if it may go.
pub(super) fn in_the_way_of_turn<'a>(
    ticket: &Ticket,
    need: &Need,
    claims: &Reservations<'a>,
    snapshot: &Snapshot,
) -> Option<Vec<&'a Ticket>> {
    let (shape, share) = (&ticket.shape, claims.share(&ticket.shape, need));
    let turns = share.limit.turns.filter(|_| need.limits.turns.is_some() && !shape.skips_turn())?;
    let mut busy = claims.competing(shape, &need.resource);
    busy.retain(|other| uses_busy_slot(other, snapshot.usage_of(other.id()), snapshot.now.moment));
    let inner = busy.clone();
    busy.retain(|other| !inner.iter().any(|one| one.shape.ancestors.contains(&other.id())));

    // The first run inside a holder has that holder's turn.
    let shares_lender = |other: &&Ticket| other.shape.ancestors.iter().any(|id| shape.ancestors.contains(id));
    if share.inherited.count() > 0 && !busy.iter().any(shares_lender) {
        return None;
    }
    let units = busy.iter().filter_map(|other| other.need(&need.resource)).map(|need| need.demand.units);
    let used = units.fold(claims.kept_from(shape, &need.resource).units, u64::saturating_add);
    (used > 0 && used.saturating_add(need.demand.units) > turns).then_some(busy)
}

/// What memory the waiter lacks, and those whose end it waits for. With none of those it starts anyway.
pub(super) fn in_the_way_of_memory<'a>(
    ticket: &Ticket,
    claims: &Reservations<'a>,
    snapshot: &Snapshot,
) -> Option<(MemoryShortage, Vec<&'a Ticket>)> {
    let demand = ticket.shape.memory()?;
    let others = claims.all().filter(|other| !ticket.shape.enclosing().any(|id| id == other.id()));
    let kept = if is_small(ticket) { 0 } else { claims.bytes_kept_from(&ticket.shape) };

    let reached = |other: &Ticket| snapshot.usage_of(other.id()).map_or(0, |usage| usage.own_bytes);
    let of_runs = others.clone().map(|other| other.shape.expected_bytes().saturating_sub(reached(other)));
    let of_compilers = snapshot.usage.iter().map(|run| run.compilers_to_grow);
    let memory = MemoryUse {
        in_use: outermost(&snapshot.usage).map(|run| run.tree.bytes).fold(0, u64::saturating_add),
        to_grow: of_runs.chain(of_compilers).fold(kept, u64::saturating_add),
    };
    let shortage = memory.shortage(demand, snapshot.free.memory)?;

    let is_in_the_way = |other: &&Ticket| {
        let works = is_at_work(other, snapshot);
        if is_small(other) {
            // These pass the line, so waiting for the later ones might never end.
            works && other.name.since < ticket.name.since
        } else {
            let counts = other.shape.outlook.is_some() || other.shape.expected_bytes() > 0;
            let is_large = other.shape.expected_bytes().max(reached(other)) > demand.bytes / SMALL_PART;
            // A holder that sleeps may be waiting for a run inside it, which waits for this one's ancestor.
            counts && (works || (is_large && !claims.is_awaited(&ticket.shape)))
        }
    };
    let in_the_way: Vec<&Ticket> = others.filter(is_in_the_way).collect();
    (kept > 0 || !in_the_way.is_empty()).then_some((shortage, in_the_way))
}

/// Whether memory is kept for a waiter. A sleeper may never end, and must not stop the whole line.
pub(super) fn is_worth_keeping_for(in_its_way: &[&Ticket], snapshot: &Snapshot) -> bool {
    in_its_way.is_empty() || in_its_way.iter().any(|other| is_at_work(other, snapshot))
}

fn is_at_work(ticket: &Ticket, snapshot: &Snapshot) -> bool {
    snapshot.usage_of(ticket.id()).is_none_or(|usage| is_working(&usage.tree, snapshot.now.moment))
}

fn is_small(ticket: &Ticket) -> bool {
    ticket.shape.skips_turn() && ticket.shape.memory().is_none_or(is_small_demand)
}

pub(super) fn is_small_demand(demand: MemoryDemand) -> bool {
    demand.bytes <= demand.capacity.unwrap_or(0) / SMALL_PART
}
