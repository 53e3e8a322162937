//! When a waiter is likely to start: the line, played forward through `decide`.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;

use super::decision::Place;
use super::{Snapshot, Unread, Verdict, decide};
use crate::model::{Granted, Party, Ticket, TicketId};

/// Each start or end takes a round.
const MOST_ROUNDS: usize = 256;

/// `usual_length` says how long a run takes. There is no estimate if one in the way has no usual
/// length, or is already past it. Only earlier waiters that may share a resource with it are played.
pub(crate) fn expected_start(
    snapshot: &Snapshot,
    id: TicketId,
    usual_length: impl Fn(&Ticket) -> Option<Duration>,
) -> Result<Option<Timestamp>, Unread> {
    let decision = decide(snapshot)?;
    let Some((ahead, own)) = decision.up_to(id) else { return Ok(None) };
    let competes = |place: &&Place| place.waiter.name.mask.overlaps(own.waiter.name.mask);
    let played: Vec<&Place> = ahead.iter().filter(competes).chain([own]).collect();
    let unread: Vec<usize> =
        played.iter().filter(|place| place.waiter.is_unread()).map(|place| place.index).collect();
    if !unread.is_empty() {
        return Err(Unread(unread));
    }
    let line = played.iter().map(|place| place.waiter.clone()).collect();
    Ok(play_forward(Snapshot { line, ..snapshot.clone() }, id, usual_length))
}

fn play_forward(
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

    for _ in 0..MOST_ROUNDS {
        let decision = decide(&snapshot).ok()?;
        let (ahead, own) = decision.up_to(id)?;
        let blocked = match &own.verdict {
            Verdict::Ready(_) => return Some(snapshot.now.wall),
            Verdict::Blocked(shortfall) => decision.reason(shortfall),
            _ => return None,
        };
        let has_end = |holder: &Party| holder.id.parse().is_ok_and(|id| ends.contains_key(&id));
        if blocked.ends().is_some() || !blocked.holders().iter().all(has_end) {
            return blocked.ends();
        }
        let with_grant = |place: &Place| match &place.verdict {
            Verdict::Ready(lanes) => Some((place.index, decision.grant(lanes))),
            _ => None,
        };
        if let Some((index, grant)) = ahead.iter().find_map(with_grant) {
            ends.extend(expected_end(start(&mut snapshot, index, grant)?));
        } else {
            let (&first, &end) = ends.iter().min_by_key(|(_, end)| **end)?;
            ends.remove(&first);
            snapshot.holders.retain(|holder| holder.id() != first);
            snapshot.now.wall = end;
        }
    }
    None
}

/// Makes a holder of the waiter at `index`.
fn start(snapshot: &mut Snapshot, index: usize, grant: Granted) -> Option<&Ticket> {
    let holder = Ticket { grant: Some(grant), ..snapshot.line.swap_remove(index).ticket()?.clone() };
    if let Some(ledger) = &mut snapshot.ledger {
        ledger.debit(&holder, snapshot.now.wall);
    }
    snapshot.holders.push(holder);
    snapshot.holders.last()
}
