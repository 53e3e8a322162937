//! The check of busy slots, which limits how many commands work at once while `build` is on `auto`.
//!
//! A running test cannot be held back, because it would time out. So a command is decided once, when it starts.
//! It may start in any of three ways:
//!
//! - An ordinary slot is free. A holder that sleeps frees its slot.
//! - It would finish before the commands that have the ordinary slots, or has never run. It then takes one of
//!   the extra slots, of which there are as many again. That limit holds whatever the estimates say.
//! - It and the busy commands are known to use few CPUs each, and together no more than the machine has.
//!
//! Cargo starts without a slot, and occupies one only if it goes on to work without its compilers.

use std::time::Duration;

use super::Snapshot;
use super::reservations::Reservations;
use crate::model::{CommandSize, Moment, Need, RunSize, RunUsage, Ticket, Workload};
use crate::policy::size_order::Contender;
use crate::policy::usage::is_working;

/// A busy command with no estimate is taken to need at least this much more CPU time. Otherwise nothing could
/// overtake a long command that has only just started.
const MIN_UNKNOWN_WORK: Duration = Duration::from_secs(5);

/// A command that occupies busy slots.
struct Busy<'a> {
    ticket: &'a Ticket,
    usage: Option<&'a RunUsage>,
    units: u64,
}

/// Returns whether a holder, or a waiter that is about to start, occupies a busy slot.
fn uses_busy_slot(ticket: &Ticket, usage: Option<&RunUsage>, now: Moment) -> bool {
    let waited_for_slot = !ticket.shape.skips_busy_slot();
    match usage {
        Some(usage) => is_working(&usage.tree, now) && (waited_for_slot || usage.work == Workload::Heavy),
        None => waited_for_slot,
    }
}

/// Returns the runs that occupy the busy slots, if too few are left for `need`. Returns `None` if the
/// waiter passes this check.
pub(super) fn blockers<'a>(
    ticket: &Ticket,
    need: &Need,
    reservations: &Reservations<'a>,
    snapshot: &'a Snapshot,
) -> Option<Vec<&'a Ticket>> {
    let shape = &ticket.shape;
    if need.limits.busy_slots.is_none() || shape.skips_busy_slot() {
        return None;
    }
    let pool = reservations.lane_pool(shape, need);
    let slots = pool.limit.busy_slots?;
    let busy = busy_commands(ticket, need, reservations, snapshot);

    // The first run inside a holder uses that holder's busy slot.
    let shares_an_ancestor =
        |other: &Busy| other.ticket.shape.ancestors.iter().any(|id| shape.ancestors.contains(id));
    if pool.inherited.count() > 0 && !busy.iter().any(shares_an_ancestor) {
        return None;
    }
    let reserved = reservations.reserved_ahead_of(shape, &need.resource);
    let wanted = need.demand.units;
    let used = units(&busy, |_| true).saturating_add(reserved.units);
    let has_ordinary_slot = used == 0 || used.saturating_add(wanted) <= slots;
    let fits_by_size = |size: CommandSize| {
        let newcomer = Newcomer { ticket, size, wanted, first_in_line: reserved.first_waiter };
        newcomer.has_extra_slot(&busy, slots) || newcomer.fits_idle_cpus(&busy)
    };
    if has_ordinary_slot || shape.size().is_some_and(fits_by_size) {
        return None;
    }
    Some(busy.iter().map(|other| other.ticket).collect())
}

/// Describes a waiter for the order by size. One that has never run counts as tiny, so that it gets to show how
/// large it is.
pub(super) fn as_contender(waiter: &Ticket, size: CommandSize) -> Contender {
    Contender::new(waiter.id(), waiter.name.seniority(), size.cpu.unwrap_or_default(), size.machine_cpus)
}

/// A waiter for which no ordinary slot is free.
struct Newcomer<'a> {
    ticket: &'a Ticket,
    size: CommandSize,
    /// How many slots it wants.
    wanted: u64,
    /// The first of the earlier waiters, which it would pass.
    first_in_line: Option<&'a Ticket>,
}

impl Newcomer<'_> {
    fn has_extra_slot(&self, busy: &[Busy], slots: u64) -> bool {
        let own = as_contender(self.ticket, self.size);
        let is_worth_waiting_for = |other: &Busy| {
            let other = other.as_contender(self.size.machine_cpus);
            // A junior command that is much smaller is in an extra slot itself.
            let has_overtaken = own.is_senior_to(&other) && other.overtakes(&own);
            !has_overtaken && !own.overtakes(&other)
        };
        // Those that pass a waiter share the extra slots, so that a stream of them cannot keep it out for ever.
        let has_passed_first_in_line =
            |other: &Busy| self.first_in_line.is_some_and(|first| first.name.since < other.ticket.name.since);
        let has_room = |used: u64, limit: u64| used.saturating_add(self.wanted) <= limit;
        has_room(units(busy, |_| true), slots.saturating_mul(2))
            && has_room(units(busy, is_worth_waiting_for), slots)
            && has_room(units(busy, has_passed_first_in_line), slots)
    }

    fn fits_idle_cpus(&self, busy: &[Busy]) -> bool {
        let Some(own) = self.size.parallelism else { return false };
        let wanted = u64::from(own).max(self.wanted);
        let in_all = busy.iter().try_fold(wanted, |sum, other| Some(sum.saturating_add(other.cpus()?)));
        self.first_in_line.is_none() && in_all.is_some_and(|cpus| cpus <= self.size.machine_cpus.into())
    }
}

impl Busy<'_> {
    fn as_contender(&self, cpus: u32) -> Contender {
        let at_start =
            RunSize { spent: Duration::ZERO, estimate: self.ticket.shape.size().and_then(|size| size.cpu) };
        let size = self.usage.map_or(at_start, |usage| usage.size);
        let left = size.estimate.unwrap_or(size.left().max(MIN_UNKNOWN_WORK));
        Contender::new(self.ticket.id(), self.ticket.name.seniority(), left, cpus)
    }

    /// Returns how many CPUs it keeps busy, which is the most of what it does now and what it usually does.
    /// Returns `None` if neither is known yet.
    fn cpus(&self) -> Option<u64> {
        let usual = self.ticket.shape.size().and_then(|size| size.parallelism).map(u64::from);
        let has_settled = |usage: &&RunUsage| usage.work == Workload::Heavy;
        let measured = self.usage.filter(has_settled).map(|usage| usage.tree.whole_cpus());
        Some(usual.max(measured)?.max(self.units))
    }
}

fn busy_commands<'a>(
    waiter: &Ticket,
    need: &Need,
    reservations: &Reservations<'a>,
    snapshot: &'a Snapshot,
) -> Vec<Busy<'a>> {
    let mut all = reservations.competing_tickets(&waiter.shape, &need.resource);
    all.retain(|other| uses_busy_slot(other, snapshot.usage_of(other.id()), snapshot.now.moment));
    // A nested run and its ancestor share one busy slot, so only the innermost of them is counted.
    let has_busy_descendant =
        |other: &Ticket| all.iter().any(|inner| inner.shape.ancestors.contains(&other.id()));
    let describe = |ticket: &'a Ticket| Busy {
        ticket,
        usage: snapshot.usage_of(ticket.id()),
        units: ticket.need(&need.resource).map_or(0, |need| need.demand.units),
    };
    all.iter().copied().filter(|other| !has_busy_descendant(other)).map(describe).collect()
}

/// Returns how many slots the selected commands occupy.
fn units(busy: &[Busy], is_selected: impl Fn(&Busy) -> bool) -> u64 {
    busy.iter().filter(|other| is_selected(other)).map(|other| other.units).fold(0, u64::saturating_add)
}
