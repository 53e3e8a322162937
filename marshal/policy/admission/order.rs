//! Sorts the waiters into the order in which they are served.
//!
//! Nested runs go first, because their ancestors hold resources while they wait. The rest go by rank, then
//! by age, then by id. Neighbours that need nothing but a busy slot are then put in order of size.
//!
//! Every process that shares a queue must compute the same order, whatever its release. Two waiters that
//! each believed the other to be first would wait for ever. A waiter can therefore be moved forward only
//! through the `since` and `priority` in its ticket's name, which all of them read, or past waiters whose
//! tickets have a size, and whose processes therefore know that rule.

use std::collections::BTreeMap;

use super::reservations::Reservations;
use super::{Snapshot, UnreadTickets, busy_slots};
use crate::model::{BUILD, Resource, ResourceMask, ShapeHash};
use crate::policy::seniority::rank;
use crate::policy::size_order::{self, Contender};

/// Only this many of the waiters for `build` are put in order of size, because each must be read for that.
const MAX_SORTED_BY_SIZE: usize = 32;

/// Returns the indexes of the waiters in `Snapshot::waiters`, in order. Those that are gone are left out.
pub(super) fn sort_waiters(snapshot: &Snapshot, holders: &Reservations) -> Result<Vec<usize>, UnreadTickets> {
    let nested = nested_shapes(snapshot, holders)?;
    let waiters = &snapshot.waiters;
    let mut order: Vec<usize> = (0..waiters.len()).filter(|&index| !waiters[index].is_gone()).collect();
    order.sort_by_key(|&index| {
        let name = &waiters[index].name;
        let is_nested = name.has_ancestors && nested.get(&name.shape) == Some(&true);
        // The id decides between two waiters that arrived on the same tick of the clock.
        (!is_nested, rank(name, snapshot.now.moment).highest_first(), name.since, name.id)
    });
    sort_by_size(snapshot, &nested, &mut order)?;
    Ok(order)
}

/// Reorders each unbroken series of waiters that need only a busy slot. Any other waiter for `build` keeps its
/// place, and nobody is moved past it, so that declared limits are served in order.
fn sort_by_size(
    snapshot: &Snapshot,
    nested: &BTreeMap<ShapeHash, bool>,
    order: &mut [usize],
) -> Result<(), UnreadTickets> {
    let waiters = &snapshot.waiters;
    let build = ResourceMask::from_resources([&Resource::machine_wide(BUILD)]);
    let mut places: Vec<usize> =
        (0..order.len()).filter(|&place| waiters[order[place]].name.mask.overlaps(build)).collect();
    let waiter_at = |place: usize| &waiters[order[place]];
    // Waiters of one shape have one size, so a long queue of the same command stays unread.
    if places.windows(2).all(|pair| waiter_at(pair[0]).name.shape == waiter_at(pair[1]).name.shape) {
        return Ok(());
    }
    places.truncate(MAX_SORTED_BY_SIZE);
    let unread = places.iter().map(|&place| order[place]).filter(|&index| waiters[index].is_unread());
    let unread: Vec<usize> = unread.collect();
    if !unread.is_empty() {
        return Err(UnreadTickets(unread));
    }

    let contender = |place: usize| {
        let ticket = waiter_at(place).ticket()?;
        let is_movable = matches!(ticket.needs(), [need] if need.resource == Resource::machine_wide(BUILD))
            && nested.get(&ticket.name.shape) != Some(&true);
        let size = ticket.shape.size().filter(|_| is_movable)?;
        // Once a waiter has waited for as long as it would run, nothing overtakes it.
        let credit = snapshot.now.moment.since(ticket.name.since);
        Some((order[place], Contender { credit, ..busy_slots::as_contender(ticket, size) }))
    };
    let contenders: Vec<_> = places.iter().map(|&place| (place, contender(place))).collect();
    for series in contenders.split(|(_, contender)| contender.is_none()) {
        let mut sorted: Vec<(usize, Contender)> = series.iter().filter_map(|(_, entry)| *entry).collect();
        size_order::sort(&mut sorted, |(_, contender)| *contender);
        for (&(place, _), (index, _)) in series.iter().zip(sorted) {
            order[place] = index;
        }
    }
    Ok(())
}

/// Works out, for each shape that has ancestors, whether one of them holds something. The ancestors are
/// part of the shape, so one readable ticket answers for all of its shape.
fn nested_shapes(
    snapshot: &Snapshot,
    holders: &Reservations,
) -> Result<BTreeMap<ShapeHash, bool>, UnreadTickets> {
    let with_ancestors =
        || snapshot.waiters.iter().enumerate().filter(|(_, waiter)| waiter.name.has_ancestors);
    let mut nested = BTreeMap::new();
    // The quota is how many tickets of each unknown shape to ask for. It grows with each ticket that has
    // proved to be dead or damaged, which keeps the rounds few.
    let mut quota = 1;
    for (_, waiter) in with_ancestors() {
        if let Some(ticket) = waiter.ticket() {
            nested.insert(waiter.name.shape, holders.is_nested(&ticket.shape));
        } else if !waiter.is_unread() {
            quota += 1;
        }
    }
    let mut asked: BTreeMap<ShapeHash, usize> = BTreeMap::new();
    let mut to_read = Vec::new();
    for (index, waiter) in with_ancestors() {
        if waiter.is_unread() && !nested.contains_key(&waiter.name.shape) {
            let count = asked.entry(waiter.name.shape).or_default();
            if *count < quota {
                *count += 1;
                to_read.push(index);
            }
        }
    }
    if to_read.is_empty() { Ok(nested) } else { Err(UnreadTickets(to_read)) }
}
