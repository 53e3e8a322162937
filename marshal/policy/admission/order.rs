//! Sorts the waiters into the order in which they are served.
//!
//! Nested runs go first, because their ancestors hold resources while they wait. The rest go by rank, then
//! by age, then by id.
//!
//! Every process that shares a queue must compute the same order, whatever its release. Two waiters that
//! each believed the other to be first would wait for ever. A waiter can therefore be moved forward only
//! through the `since` and `priority` in its ticket's name, which all of them read.

use std::collections::BTreeMap;

use super::reservations::Reservations;
use super::{Snapshot, UnreadTickets};
use crate::model::ShapeHash;
use crate::policy::seniority::rank;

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
    Ok(order)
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
