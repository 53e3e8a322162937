//! Whom to wake. Waking too many costs only time, since each takes its own grant under the lock.

use std::collections::BTreeSet;

use super::decision::{LineDecision, Place};
use super::{Ledger, Snapshot, Unread, Verdict, checks, decide};
use crate::model::{Mask, Need, Resource, Ticket, TicketId, TicketName};
use crate::pick::Amount;

/// After a ticket has left the queue. It is `overspent` if it cost more than its estimate.
pub(crate) fn after_leaving(
    snapshot: &Snapshot,
    overspent: Option<&Ticket>,
) -> Result<Vec<TicketId>, Unread> {
    let decision = decide(snapshot)?;
    let mut tickets = with_something_to_do(&decision);
    if let (Some(spender), Some(ledger)) = (overspent, &snapshot.ledger) {
        tickets.extend(over_budget(&decision, spender, ledger));
    }
    Ok(tickets)
}

/// After a resource's gate or budget was changed from outside: all who may need it.
pub(crate) fn users_of(resource: &Resource, line: impl Iterator<Item = TicketName>) -> Vec<TicketId> {
    let mask = Mask::of([resource]);
    line.filter(|name| name.mask.overlaps(mask)).map(|name| name.id).collect()
}

/// Those that can go, or have a ticket to rewrite or a record to report.
pub(super) fn with_something_to_do(decision: &LineDecision) -> Vec<TicketId> {
    let is_idle = |place: &Place| {
        matches!(place.verdict, Verdict::Blocked(_) | Verdict::HeldUp(_) | Verdict::Suspended)
    };
    decision.places.iter().filter(|place| !is_idle(place)).map(Place::id).collect()
}

/// After `ticket` has stopped waiting for a resource: the first other waiter for each of its
/// resources, which may now have to watch the holders.
pub(super) fn first_in_each_line(decision: &LineDecision, ticket: &Ticket) -> Vec<TicketId> {
    let front = |need: &Need| {
        let mut others = decision.places.iter().filter(|place| place.id() != ticket.id());
        others.find(|place| place.is_short_of(&need.resource)).map(Place::id)
    };
    ticket.needs().iter().filter_map(front).collect()
}

/// After `spender` has changed the ledger: those whose amount no longer fits, and who may have to give up.
pub(super) fn over_budget(decision: &LineDecision, spender: &Ticket, ledger: &Ledger) -> Vec<TicketId> {
    let now = decision.snapshot.now.wall;
    let is_over = |waiter: &Ticket| {
        let mut shared = spender.budgets().filter_map(|spent| waiter.need(&spent.resource));
        shared.any(|need| checks::exhausted_until(need, Amount::ZERO, ledger, now).is_some())
    };
    let places = decision.places.iter();
    places
        .filter(|place| place.shortfall().is_some_and(|short| is_over(short.example)))
        .map(Place::id)
        .collect()
}

/// In the same order.
pub(super) fn each_once(mut tickets: Vec<TicketId>) -> Vec<TicketId> {
    let mut seen = BTreeSet::new();
    tickets.retain(|id| seen.insert(*id));
    tickets
}
