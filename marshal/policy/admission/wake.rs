//! Chooses which waiters to wake after the queue has changed.
//!
//! Waking a waiter grants it nothing: it reads the queue again and takes its own grant, under the lock. So
//! waking too many costs only time, while waking too few leaves a waiter asleep until the next heartbeat.

use std::collections::BTreeSet;

use super::decision::{QueueDecision, QueueEntry};
use super::{Snapshot, UnreadTickets, Verdict, decide};
use crate::model::{Need, Resource, ResourceMask, Ticket, TicketId, TicketName};
use crate::pick::Amount;
use crate::policy::budgets::Ledger;

/// Returns the waiters to wake after a ticket has left the queue. `overspent` is that ticket, if its run
/// cost more than its estimate.
pub(crate) fn after_leaving(
    snapshot: &Snapshot,
    overspent: Option<&Ticket>,
) -> Result<Vec<TicketId>, UnreadTickets> {
    let decision = decide(snapshot)?;
    let mut tickets = waiters_that_must_act(&decision);
    if let (Some(spender), Some(ledger)) = (overspent, &snapshot.ledger) {
        tickets.extend(waiters_over_budget(&decision, spender, ledger));
    }
    Ok(tickets)
}

/// Returns every waiter that may need `resource`, judging by file names alone. These are the ones to wake
/// after `close`, `open` or `spend` has changed its gate or its budget.
pub(crate) fn waiters_for(resource: &Resource, waiters: impl Iterator<Item = TicketName>) -> Vec<TicketId> {
    let mask = ResourceMask::from_resources([resource]);
    waiters.filter(|name| name.mask.overlaps(mask)).map(|name| name.id).collect()
}

/// Returns the waiters that can start, must rewrite their tickets, or must report an unreadable record.
pub(super) fn waiters_that_must_act(decision: &QueueDecision) -> Vec<TicketId> {
    let must_act = |entry: &&QueueEntry| match entry.verdict {
        Verdict::Ready(_) | Verdict::Damaged | Verdict::Unreadable(_) => true,
        Verdict::Blocked(_) | Verdict::BlockedLocally(_) | Verdict::Suspended => false,
    };
    decision.entries.iter().filter(must_act).map(QueueEntry::id).collect()
}

/// Returns the first other waiter for each resource of `ticket`, which has stopped waiting for one of them.
/// That waiter may have been watching `ticket`, and may have to watch the holders instead.
pub(super) fn next_waiter_for_each_need(decision: &QueueDecision, ticket: &Ticket) -> Vec<TicketId> {
    let next_waiter = |need: &Need| {
        let mut others = decision.entries.iter().filter(|entry| entry.id() != ticket.id());
        others.find(|entry| entry.is_short_of(&need.resource)).map(QueueEntry::id)
    };
    ticket.needs().iter().filter_map(next_waiter).collect()
}

/// Returns the waiters whose amounts do not fit a budget that `spender` has just charged. The reset may lie
/// past their deadlines, in which case they must give up at once.
pub(super) fn waiters_over_budget(
    decision: &QueueDecision,
    spender: &Ticket,
    ledger: &Ledger,
) -> Vec<TicketId> {
    let now = decision.snapshot.now.wall;
    let is_over_budget = |entry: &&QueueEntry| {
        let Some(shortfall) = entry.shortfall() else { return false };
        let mut shared = spender.budgets().filter_map(|spent| shortfall.checked_ticket.need(&spent.resource));
        shared.any(|need| ledger.exhausted_until(need, Amount::ZERO, now).is_some())
    };
    decision.entries.iter().filter(is_over_budget).map(QueueEntry::id).collect()
}

/// Removes repeated ids, and keeps the order of the rest.
pub(super) fn without_duplicates(mut tickets: Vec<TicketId>) -> Vec<TicketId> {
    let mut seen = BTreeSet::new();
    tickets.retain(|id| seen.insert(*id));
    tickets
}
