//! Waits that could never end.

use super::claims::Claims;
use super::decision::LineDecision;
use super::{Snapshot, checks};
use crate::model::{Blocked, Need, Party, Shape, Ticket, TicketId};
use crate::sys::Clocks;

/// A waiter that some holders wait for, and so cannot end without.
#[derive(Clone, Copy)]
struct Awaited<'a> {
    shape: &'a Shape,
    awaited_by: &'a [TicketId],
}

/// The need that can never be met, and the oldest holder in its way.
struct Deadlock<'a> {
    need: &'a Need,
    holder: Option<Party>,
}

/// The cycle that a nested run would wait in.
pub(super) fn through_nesting<'a>(ticket: &'a Ticket, decision: &LineDecision<'a>) -> Option<Blocked> {
    let nested = |ticket: &'a Ticket| {
        let shape = &ticket.shape;
        decision.holders.is_nested(shape).then_some(Awaited { shape, awaited_by: &shape.ancestors })
    };
    let Snapshot { line, holders, now, .. } = decision.snapshot;
    let asker = nested(ticket)?;
    let waiters = line.iter().filter_map(|waiter| nested(waiter.ticket()?));
    let Deadlock { need, holder } = find(asker, waiters.collect(), holders, *now)?;

    let as_party = |id: &TicketId| {
        let ancestor = holders.iter().find(|holder| holder.id() == *id)?;
        Some(ancestor.party(Some(&ancestor.needs().first()?.resource), *now))
    };
    let inside = ticket.shape.ancestors.iter().find_map(as_party)?;
    Some(Blocked::Cycle { resource: need.name().to_owned(), by: holder.unwrap_or(inside.clone()), inside })
}

/// The cycle that `callers` would be in, if they waited for a job with these needs.
///
/// A job borrows nothing. It cannot count on spare units either, since their holders may wait for
/// jobs too, and the queue does not show that. So it is checked as if it wanted sole use.
pub(crate) fn through_job(needs: &[&Need], callers: &[Ticket], now: Clocks) -> Option<Blocked> {
    callers.iter().find_map(|caller| {
        let is_contested = |held: &&Need| {
            let mut wanted = needs.iter().filter(|need| need.resource == held.resource);
            wanted.any(|need| need.limits.is_counted() || held.limits.is_counted())
        };
        let for_sole_use = caller.needs().iter().filter(is_contested).map(|held| held.clone().exclusive());
        let shape = Shape { needs: for_sole_use.collect(), ancestors: Vec::new() };
        let job = Awaited { shape: &shape, awaited_by: &[caller.id()] };
        let Deadlock { need, holder } = find(job, vec![job], callers, now)?;
        holder.map(|by| Blocked::Cycle { resource: need.name().to_owned(), inside: by.clone(), by })
    })
}

/// A holder that awaits no waiter will end. Take those away, admit whoever then fits, and repeat.
/// If `asker`, which is one of `waiters`, is never admitted, it waits for a holder that awaits it.
fn find<'a>(
    asker: Awaited<'a>,
    mut waiters: Vec<Awaited>,
    holders: &[Ticket],
    now: Clocks,
) -> Option<Deadlock<'a>> {
    loop {
        let awaits_a_waiter =
            |holder: &&Ticket| waiters.iter().any(|waiter| waiter.awaited_by.contains(&holder.id()));
        let lasting = Claims::of_holders(holders.iter().filter(awaits_a_waiter).collect(), &[]);
        let need = first_short(asker.shape, &lasting)?;
        let before = waiters.len();
        waiters.retain(|waiter| first_short(waiter.shape, &lasting).is_some());
        if waiters.len() == before {
            return Some(Deadlock {
                need,
                holder: lasting.competitors(asker.shape, need, now).into_iter().next(),
            });
        }
    }
}

fn first_short<'a>(shape: &'a Shape, claims: &Claims) -> Option<&'a Need> {
    checks::of_units(shape, claims).into_iter().find(|check| check.obstacle.is_some()).map(|check| check.need)
}
