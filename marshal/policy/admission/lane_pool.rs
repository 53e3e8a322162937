//! Works out which lanes of one resource a waiter may use, and with whom it competes for them.
//!
//! An ordinary waiter draws on the whole resource. A nested run would deadlock if it waited for units that
//! its own ancestor holds, so it borrows them instead:
//!
//! - If its nearest ancestor with the resource holds enough, the nested run is confined to that ancestor's
//!   lanes, and competes only with the other runs that use them.
//! - Otherwise it draws on the whole resource, and its ancestors' lanes count as free.

use super::UnitLimit;
use crate::model::{LaneSet, Need, Ticket, TicketId};

/// The lanes of one resource that a holder has, or that a ready waiter is about to take.
#[derive(Debug, Clone)]
pub(super) struct LaneReservation<'a> {
    pub(super) ticket: &'a Ticket,
    pub(super) need: &'a Need,
    pub(super) lanes: LaneSet,
}

/// One resource as one waiter sees it.
pub(super) struct LanePool<'a> {
    /// The limit that the waiter must fit within.
    pub(super) limit: UnitLimit,
    /// The reservations that count against the limit.
    pub(super) competitors: Vec<&'a LaneReservation<'a>>,
    /// The lanes of the pool that the competitors occupy.
    pub(super) used: LaneSet,
    /// The lanes of the nearest ancestor, if it can lend all that is needed. The waiter then stays within
    /// them.
    pub(super) lent: Option<&'a LaneSet>,
    /// The lanes of all the waiter's ancestors.
    pub(super) inherited: LaneSet,
}

impl<'a> LanePool<'a> {
    /// `reservations` are those of the need's resource, and `earlier_limit` is the strictest limit that the
    /// blocked waiters ahead have declared for it.
    pub(super) fn new(
        need: &Need,
        ancestors: &[TicketId],
        reservations: &'a [LaneReservation<'a>],
        earlier_limit: UnitLimit,
    ) -> Self {
        let (of_ancestors, mut competitors): (Vec<&LaneReservation>, Vec<&LaneReservation>) =
            reservations.iter().partition(|other| ancestors.contains(&other.ticket.id()));
        let inherited = LaneSet::union(of_ancestors.iter().map(|ancestor| &ancestor.lanes));
        let mut limit = earlier_limit.tightened_by(&need.limits);
        for other in reservations {
            limit = limit.tightened_by(&other.need.limits);
        }

        let reservation_of = |id: &TicketId| reservations.iter().find(|other| other.ticket.id() == *id);
        let lent = match ancestors.iter().find_map(reservation_of) {
            Some(nearest) if limit.is_counted() && can_lend(nearest, need) => Some(&nearest.lanes),
            _ => None,
        };

        if need.builds.is_some() {
            competitors.retain(|other| need.builds_against(other.need));
        }
        let mut used = LaneSet::union(competitors.iter().map(|other| &other.lanes));
        if let Some(lent) = lent {
            competitors.retain(|other| other.lanes.overlaps(lent));
            used = used.intersection(lent);
            limit = UnitLimit {
                capacity: Some(lent.count()),
                busy_slots: None,
                exclusive: need.limits.exclusive,
            };
        }
        Self { limit, competitors, used, lent, inherited }
    }

    /// Chooses `units` free lanes: first those of the ancestors, and then the lowest of the rest.
    pub(super) fn lowest_free(&self, units: u64) -> LaneSet {
        let borrowed = self.lent.unwrap_or(&self.inherited).without(&self.used).lowest(units);
        let free = LaneSet::everything().without(&self.used).without(&borrowed);
        LaneSet::union([&borrowed, &free.lowest(units - borrowed.count())])
    }
}

/// Returns whether `lender` holds all that `need` asks for. A run that shares a resource cannot lend sole
/// use of it.
fn can_lend(lender: &LaneReservation, need: &Need) -> bool {
    lender.lanes.count() >= need.demand.units && (lender.need.limits.exclusive || !need.limits.exclusive)
}
