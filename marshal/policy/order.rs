//! The order of the line.
//!
//! Every process, of every release, must find the same order: two waiters that each think the other
//! first wait for ever. So a head start can only be given through `since` and `priority`.

use super::claims::Claims;
use super::{Snapshot, Unread};
use crate::model::TicketName;
use crate::pick::{Aging, Rank, Time};
use crate::sys::Moment;

/// A point for each of its priority, and one for each whole minute waited.
pub(crate) fn rank(name: &TicketName, now: Moment) -> Rank {
    Aging::by_the_minute().rank(name.priority.into(), milliseconds(name.since), milliseconds(now))
}

/// Indexes into the snapshot's line: nested runs, then the highest rank, then the oldest.
pub(super) fn of_line(snapshot: &Snapshot, holders: &Claims) -> Result<Vec<usize>, Unread> {
    snapshot.require(|name| name.has_ancestors)?;
    let line = &snapshot.line;
    let mut order: Vec<usize> = (0..line.len()).filter(|&index| !line[index].is_gone()).collect();
    order.sort_by_key(|&index| {
        let name = &line[index].name;
        let is_nested = line[index].ticket().is_some_and(|ticket| holders.is_nested(&ticket.shape));
        // The id decides between two that arrived on one tick of the clock.
        (!is_nested, rank(name, snapshot.now.moment).highest_first(), name.since, name.id)
    });
    Ok(order)
}

fn milliseconds(moment: Moment) -> Time {
    Time::from(moment.nanos() as f64 / 1e6)
}
