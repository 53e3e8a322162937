//! The order of the line.
//!
//! Every process, of every release, must find the same order: two waiters that each think the other
//! first wait for ever. So a head start can only be given through `since` and `priority`.

use std::collections::BTreeMap;

use super::reservations::Reservations;
use super::{Snapshot, Unread};
use crate::model::{Moment, Seniority, ShapeHash, TicketName};
use crate::pick::{Aging, Rank, Time};

const MINUTE_NANOS: i128 = 60_000_000_000;

/// A point for each of its priority, and one for each whole minute waited.
pub(crate) fn rank(name: &TicketName, now: Moment) -> Rank {
    Aging::by_the_minute().rank(name.priority.into(), milliseconds(name.since), milliseconds(now))
}

/// When a run would have had to arrive to stand as it does with no priority. The least goes first.
pub(crate) fn head_start(Seniority { since, priority }: Seniority) -> i128 {
    i128::from(since.nanos()) - i128::from(priority) * MINUTE_NANOS
}

/// The priority that puts a run before all the `others`, and keeps it there as whole points come due.
pub(crate) fn front_priority(own: Seniority, others: impl Iterator<Item = Seniority>) -> i32 {
    let Some(front) = others.map(head_start).min() else { return own.priority };
    let points = (i128::from(own.since.nanos()) - front).div_euclid(MINUTE_NANOS) + 2;
    points.clamp(own.priority.into(), i32::MAX.into()) as i32
}

/// Indexes into the snapshot's line: nested runs, then the highest rank, then the oldest.
pub(super) fn of_line(snapshot: &Snapshot, holders: &Reservations) -> Result<Vec<usize>, Unread> {
    let nested = nested_shapes(snapshot, holders)?;
    let line = &snapshot.line;
    let mut order: Vec<usize> = (0..line.len()).filter(|&index| !line[index].is_gone()).collect();
    order.sort_by_key(|&index| {
        let name = &line[index].name;
        let is_nested = name.has_ancestors && nested.get(&name.shape) == Some(&true);
        // The id decides between two that arrived on one tick of the clock.
        (!is_nested, rank(name, snapshot.now.moment).highest_first(), name.since, name.id)
    });
    Ok(order)
}

/// Whether each shape with ancestors is nested. One ticket says so for all of its shape.
fn nested_shapes(snapshot: &Snapshot, holders: &Reservations) -> Result<BTreeMap<ShapeHash, bool>, Unread> {
    let with_ancestors = || snapshot.line.iter().enumerate().filter(|(_, waiter)| waiter.name.has_ancestors);
    let mut nested = BTreeMap::new();
    // One more is asked for with each that has proved dead or damaged, to keep the rounds few.
    let mut quota = 0;
    for (_, waiter) in with_ancestors().filter(|(_, waiter)| !waiter.is_unread()) {
        match waiter.ticket() {
            Some(ticket) => _ = nested.insert(waiter.name.shape, holders.is_nested(&ticket.shape)),
            None => quota += 1,
        }
    }
    let mut asked: BTreeMap<ShapeHash, usize> = BTreeMap::new();
    let mut wanted = Vec::new();
    for (index, waiter) in
        with_ancestors().filter(|(_, one)| one.is_unread() && !nested.contains_key(&one.name.shape))
    {
        let count = asked.entry(waiter.name.shape).or_default();
        wanted.extend((*count <= quota).then_some(index));
        *count += 1;
    }
    if wanted.is_empty() { Ok(nested) } else { Err(Unread(wanted)) }
}

fn milliseconds(moment: Moment) -> Time {
    Time::from(moment.nanos() as f64 / 1e6)
}
