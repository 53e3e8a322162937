//! Estimates when a waiter will start, by simulating the queue with the real `decide`.
//!
//! The simulation assumes that each run takes its usual length. In each round it either starts a ready
//! waiter, or moves the clock on to the next holder's end. It stops when the waiter in question is ready.
//! Only the earlier waiters that may share a resource with it take part.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;

use super::decision::QueueEntry;
use super::{Snapshot, UnreadTickets, Verdict, decide};
use crate::model::{Granted, Party, Ticket, TicketId};

/// The simulation gives up after this many starts and ends.
const MAX_ROUNDS: usize = 256;

/// Returns when the waiter `id` is likely to start, given how long each run usually takes.
///
/// There is no estimate if a run in its way has no usual length, or has already outlasted it.
pub(crate) fn expected_start(
    snapshot: &Snapshot,
    id: TicketId,
    usual_length: impl Fn(&Ticket) -> Option<Duration>,
) -> Result<Option<Timestamp>, UnreadTickets> {
    let decision = decide(snapshot)?;
    let Some((ahead, own)) = decision.split_at_waiter(id) else { return Ok(None) };
    let competes = |entry: &&QueueEntry| entry.waiter.name.mask.overlaps(own.waiter.name.mask);
    let relevant: Vec<&QueueEntry> = ahead.iter().filter(competes).chain([own]).collect();
    let unread: Vec<usize> =
        relevant.iter().filter(|entry| entry.waiter.is_unread()).map(|entry| entry.index).collect();
    if !unread.is_empty() {
        return Err(UnreadTickets(unread));
    }
    let line = relevant.iter().map(|entry| entry.waiter.clone()).collect();
    Ok(simulate(Snapshot { waiters: line, ..snapshot.clone() }, id, usual_length))
}

fn simulate(
    mut snapshot: Snapshot,
    id: TicketId,
    usual_length: impl Fn(&Ticket) -> Option<Duration>,
) -> Option<Timestamp> {
    let expected_end = |holder: &Ticket| {
        let end = holder.grant.as_ref()?.since.checked_add(usual_length(holder)?).ok()?;
        Some((holder.id(), end))
    };
    let mut ends: BTreeMap<TicketId, Timestamp> = snapshot.holders.iter().filter_map(expected_end).collect();
    ends.retain(|_, end| *end > snapshot.now.wall);

    for _ in 0..MAX_ROUNDS {
        let decision = decide(&snapshot).ok()?;
        let (ahead, own) = decision.split_at_waiter(id)?;
        let blocked = match &own.verdict {
            Verdict::Ready(_) => return Some(snapshot.now.wall),
            Verdict::Blocked(shortfall) => decision.reason(shortfall),
            _ => return None,
        };
        let has_end = |holder: &Party| holder.id.parse().is_ok_and(|id| ends.contains_key(&id));
        // A gate or a budget has a known end, which is the estimate. Behind a holder with no known end
        // there is none.
        if blocked.known_end().is_some() || !blocked.holders().iter().all(has_end) {
            return blocked.known_end();
        }
        let with_grant = |entry: &QueueEntry| match &entry.verdict {
            Verdict::Ready(lanes) => Some((entry.index, decision.grant(lanes))),
            _ => None,
        };
        if let Some((index, grant)) = ahead.iter().find_map(with_grant) {
            let holder = admit_waiter(&mut snapshot, index, grant)?;
            if let Some((id, end)) = expected_end(holder) {
                ends.insert(id, end);
            }
        } else {
            let (&first, &end) = ends.iter().min_by_key(|(_, end)| **end)?;
            ends.remove(&first);
            snapshot.holders.retain(|holder| holder.id() != first);
            snapshot.now.wall = end;
        }
    }
    None
}

/// Turns the waiter at `index` into a holder, and debits its budgets.
fn admit_waiter(snapshot: &mut Snapshot, index: usize, grant: Granted) -> Option<&Ticket> {
    let holder = Ticket { grant: Some(grant), ..snapshot.waiters.swap_remove(index).ticket()?.clone() };
    if let Some(ledger) = &mut snapshot.ledger {
        ledger.debit(&holder, snapshot.now.wall);
    }
    snapshot.holders.push(holder);
    snapshot.holders.last()
}
