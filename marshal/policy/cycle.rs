//! Waits that could never end.

use std::collections::BTreeSet;

use super::decision::LineDecision;
use super::reservations::Reservations;
use super::{Snapshot, checks};
use crate::model::{Blocked, Clocks, Need, Party, Shape, Ticket, TicketId};

/// A waiter that some holders wait for, and so cannot end without.
#[derive(Clone)]
struct Awaited<'a> {
    shape: &'a Shape,
    /// Nearest first.
    awaited_by: Vec<TicketId>,
}

impl<'a> Awaited<'a> {
    /// Whoever follows the job that an ancestor belongs to awaits it as well.
    fn new(shape: &'a Shape, holders: &[Ticket]) -> Self {
        let mut awaited_by: Vec<TicketId> = shape.enclosing().collect();
        let mut next = 0;
        while let Some(&id) = awaited_by.get(next) {
            let further =
                holders.iter().filter(|holder| holder.id() == id).flat_map(|holder| holder.shape.enclosing());
            let new: Vec<TicketId> = further.filter(|id| !awaited_by.contains(id)).collect();
            awaited_by.extend(new);
            next += 1;
        }
        Self { shape, awaited_by }
    }
}

/// The need that can never be met, and the oldest holder in its way.
struct Deadlock<'a> {
    need: &'a Need,
    holder: Option<Party>,
}

/// The cycle that a nested run, or a job that is followed from inside a run, would wait in.
///
/// On a machine, what its runs hold and want of the team counts too.
pub(super) fn through_nesting(ticket: &Ticket, decision: &LineDecision) -> Option<Blocked> {
    let Snapshot { line, holders, now, .. } = decision.snapshot;
    if !ticket.name.has_ancestors {
        return None;
    }
    let (ticket, holders) =
        (ticket.with_team_needs(), &Vec::from_iter(holders.iter().map(Ticket::with_team_needs)));
    let asker = Awaited::new(&ticket.shape, holders);
    let mut shapes = BTreeSet::new();
    let others = line.iter().filter(|waiter| waiter.name.has_ancestors).filter_map(|waiter| waiter.ticket());
    let one_of_each =
        others.filter(|other| shapes.insert(other.name.shape) || !other.owner.team_needs.is_empty());
    let one_of_each: Vec<Ticket> = one_of_each.map(Ticket::with_team_needs).collect();
    let waiters = one_of_each.iter().map(|other| Awaited::new(&other.shape, holders)).collect();
    let Deadlock { need, holder } = find(&asker, waiters, holders, *now)?;

    let as_party = |id: &TicketId| {
        let ancestor = holders.iter().find(|holder| holder.id() == *id)?;
        Some(ancestor.party(Some(&ancestor.needs().first()?.resource), *now))
    };
    let inside = asker.awaited_by.iter().find_map(as_party)?;
    Some(Blocked::Cycle { resource: need.name().to_owned(), by: holder.unwrap_or(inside.clone()), inside })
}

/// The cycle that `callers` would be in, if they waited for a job with these needs.
///
/// A job borrows nothing. It cannot count on spare units either, since their holders may wait for
/// jobs too, and a plain `wait` does not show in the queue. So it is checked as if it wanted sole use.
pub(crate) fn through_job(needs: &[&Need], callers: &[Ticket], now: Clocks) -> Option<Blocked> {
    let callers = &Vec::from_iter(callers.iter().map(Ticket::with_team_needs));
    callers.iter().find_map(|caller| {
        let is_contested = |held: &&Need| {
            let mut wanted = needs.iter().filter(|need| need.resource == held.resource);
            wanted.any(|need| need.limits.is_counted() || held.limits.is_counted())
        };
        let for_sole_use = caller.needs().iter().filter(is_contested).map(|held| held.clone().exclusive());
        let shape = Shape {
            needs: for_sole_use.collect(),
            ancestors: Vec::new(),
            awaited_by: vec![caller.id()],
            outlook: None,
        };
        let job = Awaited::new(&shape, &[]);
        let Deadlock { need, holder } = find(&job, vec![job.clone()], callers, now)?;
        holder.map(|by| Blocked::Cycle { resource: need.name().to_owned(), inside: by.clone(), by })
    })
}

/// A holder that awaits no waiter will end. Take those away, admit whoever then fits, and repeat.
/// If `asker`, which is one of `waiters`, is never admitted, it waits for a holder that awaits it.
fn find<'a>(
    asker: &Awaited<'a>,
    mut waiters: Vec<Awaited>,
    holders: &[Ticket],
    now: Clocks,
) -> Option<Deadlock<'a>> {
    loop {
        let awaiting: BTreeSet<&TicketId> = waiters.iter().flat_map(|waiter| &waiter.awaited_by).collect();
        let awaits_a_waiter = |holder: &&Ticket| awaiting.contains(&holder.id());
        let lasting = Reservations::of_holders(holders.iter().filter(awaits_a_waiter).collect(), &[]);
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

fn first_short<'a>(shape: &'a Shape, claims: &Reservations) -> Option<&'a Need> {
    checks::of_units(shape, claims).into_iter().find(|check| check.obstacle.is_some()).map(|check| check.need)
}
