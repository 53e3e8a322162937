//! The units of one resource that are open to one waiter. A nested run borrows its ancestor's.

use super::UnitLimit;
use crate::model::{LaneSet, Need, Ticket, TicketId};

/// The lanes of one resource that a holder has, or that a ready waiter is about to take.
#[derive(Debug, Clone)]
pub(super) struct Claim<'a> {
    pub(super) ticket: &'a Ticket,
    pub(super) need: &'a Need,
    pub(super) lanes: LaneSet,
}

pub(super) struct Share<'a> {
    pub(super) limit: UnitLimit,
    /// The claims that count against the limit, and their lanes.
    pub(super) competitors: Vec<&'a Claim<'a>>,
    pub(super) used: LaneSet,
    /// The lanes of the nearest ancestor, if it can lend all that is needed. The waiter stays within them.
    pub(super) lent: Option<&'a LaneSet>,
    /// The lanes of all its ancestors.
    pub(super) inherited: LaneSet,
}

impl<'a> Share<'a> {
    /// `ahead` is what earlier waiters declare of the resource.
    pub(super) fn new(
        need: &Need,
        ancestors: &[TicketId],
        claims: &'a [Claim<'a>],
        ahead: UnitLimit,
    ) -> Self {
        let (of_ancestors, mut competitors): (Vec<&Claim>, Vec<&Claim>) =
            claims.iter().partition(|claim| ancestors.contains(&claim.ticket.id()));
        let inherited = LaneSet::union(of_ancestors.iter().map(|claim| &claim.lanes));
        let mut limit =
            claims.iter().fold(ahead.and(&need.limits), |limit, claim| limit.and(&claim.need.limits));

        let claim_of = |id: &TicketId| claims.iter().find(|claim| claim.ticket.id() == *id);
        let nearest = ancestors.iter().find_map(claim_of);
        let lent =
            nearest.filter(|lender| limit.is_counted() && can_lend(lender, need)).map(|lender| &lender.lanes);

        let mut used = LaneSet::union(competitors.iter().map(|claim| &claim.lanes));
        if let Some(lent) = lent {
            competitors.retain(|claim| claim.lanes.overlaps(lent));
            used = used.within(lent);
            limit = UnitLimit { capacity: Some(lent.count()), turns: None, exclusive: need.limits.exclusive };
        }
        Self { limit, competitors, used, lent, inherited }
    }

    /// The lowest free lanes, with an ancestor's first.
    pub(super) fn lowest_free(&self, units: u64) -> LaneSet {
        let borrowed = self.lent.unwrap_or(&self.inherited).without(&self.used).lowest(units);
        let free = LaneSet::everything().without(&self.used).without(&borrowed);
        LaneSet::union([&borrowed, &free.lowest(units - borrowed.count())])
    }
}

/// A run that shares a resource cannot lend sole use of it.
fn can_lend(lender: &Claim, need: &Need) -> bool {
    lender.lanes.count() >= need.demand.units && (lender.need.limits.exclusive || !need.limits.exclusive)
}
