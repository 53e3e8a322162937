//! What stands in a waiter's way: the holders, and what is kept for earlier waiters.

use std::collections::{BTreeMap, BTreeSet};

use super::share::{Claim, Share};
use super::{DamagedHolder, UnitLimit};
use crate::model::{Clocks, LaneSet, Mask, Need, Party, Resource, Shape, Ticket, TicketId};
use crate::pick::Amount;

#[derive(Clone)]
pub(super) struct Reservations<'a> {
    /// The holders that hold something.
    holding: BTreeSet<TicketId>,
    holding_elsewhere: Option<&'a BTreeSet<TicketId>>,
    damaged_holders: &'a [DamagedHolder],
    claimed: BTreeMap<&'a Resource, Vec<Claim<'a>>>,
    kept: BTreeMap<&'a Resource, Kept<'a>>,
    /// The holders, and the waiters that are ready.
    tickets: Vec<&'a Ticket>,
    /// The earlier waiters that lack only memory.
    lacking_memory: Vec<&'a Ticket>,
}

/// What earlier waiters withhold of one resource from later ones.
#[derive(Clone, Copy, Default)]
pub(super) struct Kept<'a> {
    pub(super) units: u64,
    pub(super) amount: Amount,
    /// The first that units or an amount are kept for.
    first: Option<&'a Ticket>,
    /// The strictest that the blocked among them declare.
    limit: UnitLimit,
}

impl<'a> Reservations<'a> {
    pub(super) fn of_holders(holders: Vec<&'a Ticket>, damaged_holders: &'a [DamagedHolder]) -> Self {
        let mut claimed: BTreeMap<&Resource, Vec<Claim>> = BTreeMap::new();
        for &ticket in &holders {
            for (need, lanes) in ticket.held() {
                claimed.entry(&need.resource).or_default().push(Claim { ticket, need, lanes: lanes.clone() });
            }
        }
        let holding =
            holders.iter().filter(|holder| !holder.needs().is_empty()).map(|holder| holder.id()).collect();
        Self {
            holding,
            holding_elsewhere: None,
            damaged_holders,
            claimed,
            kept: BTreeMap::new(),
            tickets: holders,
            lacking_memory: Vec::new(),
        }
    }

    pub(super) fn beside(self, holders_elsewhere: &'a BTreeSet<TicketId>) -> Self {
        Self { holding_elsewhere: Some(holders_elsewhere), ..self }
    }

    /// Sets aside all that a ready waiter will take when it wakes, and returns its lanes.
    pub(super) fn add_ready(&mut self, ticket: &'a Ticket) -> Vec<LaneSet> {
        let lowest_free = |need: &Need| self.share(&ticket.shape, need).lowest_free(need.demand.units);
        let lanes: Vec<LaneSet> = ticket.needs().iter().map(lowest_free).collect();
        for (need, lanes) in ticket.needs().iter().zip(&lanes) {
            self.claimed.entry(&need.resource).or_default().push(Claim {
                ticket,
                need,
                lanes: lanes.clone(),
            });
        }
        ticket.budgets().for_each(|need| self.keep_amount(ticket, need));
        self.tickets.push(ticket);
        lanes
    }

    /// Binds later waiters to the limits that a blocked one declares.
    pub(super) fn keep_limits(&mut self, ticket: &'a Ticket) {
        for need in ticket.needs() {
            let kept = self.kept.entry(&need.resource).or_default();
            kept.limit = kept.limit.and(&need.limits);
        }
    }

    pub(super) fn keep_units(&mut self, ticket: &'a Ticket, need: &'a Need) {
        let kept = self.keep_for(ticket, need);
        kept.units = kept.units.saturating_add(need.demand.units);
    }

    pub(super) fn keep_amount(&mut self, ticket: &'a Ticket, need: &'a Need) {
        let kept = self.keep_for(ticket, need);
        kept.amount = kept.amount.saturating_add(need.demand.amount);
    }

    pub(super) fn keep_bytes(&mut self, ticket: &'a Ticket) {
        self.lacking_memory.push(ticket);
    }

    fn keep_for(&mut self, ticket: &'a Ticket, need: &'a Need) -> &mut Kept<'a> {
        let kept = self.kept.entry(&need.resource).or_default();
        kept.first.get_or_insert(ticket);
        kept
    }

    /// Whether it is inside a run that holds something, which cannot end before it does.
    pub(super) fn is_nested(&self, shape: &Shape) -> bool {
        shape.ancestors.iter().any(|id| self.holding.contains(id))
    }

    /// The same, or such a run follows its job.
    pub(super) fn is_awaited(&self, shape: &Shape) -> bool {
        let holds_elsewhere = |id| self.holding_elsewhere.is_some_and(|holders| holders.contains(&id));
        shape.enclosing().any(|id| self.holding.contains(&id) || holds_elsewhere(id))
    }

    /// Nothing is kept from a run that a holder awaits, since the earlier waiter may be waiting for that holder.
    pub(super) fn kept_from(&self, shape: &Shape, resource: &Resource) -> Kept<'a> {
        self.kept.get(resource).filter(|_| !self.is_awaited(shape)).copied().unwrap_or_default()
    }

    pub(super) fn bytes_kept_from(&self, shape: &Shape) -> u64 {
        let earlier = self.lacking_memory.iter().filter(|_| !self.is_awaited(shape));
        earlier.map(|ticket| ticket.shape.expected_bytes()).fold(0, u64::saturating_add)
    }

    pub(super) fn all(&self) -> impl Iterator<Item = &'a Ticket> + Clone {
        self.tickets.iter().copied()
    }

    /// Those with a claim on the resource, less the runs that this one is inside or is awaited by.
    pub(super) fn competing(&self, shape: &Shape, resource: &Resource) -> Vec<&'a Ticket> {
        let tickets = self.on(resource).iter().map(|claim| claim.ticket);
        tickets.filter(|ticket| !shape.enclosing().any(|id| id == ticket.id())).collect()
    }

    pub(super) fn share(&self, shape: &Shape, need: &Need) -> Share<'_> {
        let ahead = self.kept_from(shape, &need.resource).limit;
        Share::new(need, &shape.ancestors, self.on(&need.resource), ahead)
    }

    /// The earlier waiter that the resource is kept for, or else the first that is about to take it.
    pub(super) fn earlier_waiter(&self, resource: &Resource) -> Option<&'a Ticket> {
        let first_ready =
            self.on(resource).iter().map(|claim| claim.ticket).find(|ticket| ticket.grant.is_none());
        let any_ready = || self.all().find(|ticket| ticket.grant.is_none());
        let for_memory = || self.lacking_memory.first().copied().or_else(any_ready);
        self.kept.get(resource).and_then(|kept| kept.first).or(first_ready).or_else(for_memory)
    }

    pub(super) fn damaged_holder(&self, resource: &Resource) -> Option<&DamagedHolder> {
        self.damaged_holders.iter().find(|holder| holder.mask.overlaps(Mask::of([resource])))
    }

    /// Those that a need competes with, oldest first, after any whose ticket is damaged.
    pub(super) fn competitors(&self, shape: &Shape, need: &Need, now: Clocks) -> Vec<Party> {
        let claims = self.share(shape, need).competitors;
        let mut parties: Vec<Party> =
            claims.iter().map(|claim| claim.ticket.party(Some(&need.resource), now)).collect();
        parties.sort_by_key(|party| party.since);
        let damaged = self.damaged_holder(&need.resource).map(|holder| holder.party(now));
        damaged.into_iter().chain(parties).collect()
    }

    fn on(&self, resource: &Resource) -> &[Claim<'a>] {
        self.claimed.get(resource).map_or(&[], Vec::as_slice)
    }
}
