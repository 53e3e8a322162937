use std::rc::Rc;

use super::admission::{Against, Standing};
use super::books::Books;
use super::ticket::Ticket;
use super::{Blocked, Error};

/// Whether `ticket`, one of the `nested` waiters, would wait for ever.
///
/// A holder with no waiter inside it will end. Take those away, admit whoever then fits, and
/// repeat: a waiter that is never admitted waits, through others, for its own ancestor.
pub(super) fn find(
    ticket: &Ticket,
    holders: &[Rc<Ticket>],
    mut nested: Vec<Rc<Ticket>>,
    books: &mut Books,
) -> Result<Option<Blocked>, Error> {
    loop {
        let pinned = holders.iter().filter(|holder| nested.iter().any(|waiter| waiter.is_inside(holder)));
        let standing = Standing::of(pinned.cloned().collect());
        let Some(shortfall) = standing.shortfall(ticket, Against::Holders, books)? else { return Ok(None) };

        let mut still_waiting = Vec::new();
        for waiter in &nested {
            if standing.shortfall(waiter, Against::Holders, books)?.is_some() {
                still_waiting.push(waiter.clone());
            }
        }
        if still_waiting.len() == nested.len() {
            let resource = shortfall.resource;
            let ancestors =
                ticket.shape.ancestors.iter().filter_map(|id| holders.iter().find(|h| h.id() == *id));
            let inside = ancestors
                .filter_map(|holder| Some(holder.party(Some(&holder.shape.needs.first()?.resource))))
                .next();
            let by = standing.in_the_way(ticket, &resource).into_iter().next().or_else(|| inside.clone());
            return Ok(by.zip(inside).map(|(by, inside)| Blocked::Cycle {
                resource: resource.name,
                by,
                inside,
            }));
        }
        nested = still_waiting;
    }
}
