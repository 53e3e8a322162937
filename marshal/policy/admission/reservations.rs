//! What a waiter cannot have: what the holders hold, and what is reserved for earlier waiters.
//!
//! A pass starts with the holders and adds each waiter as it is decided. A ready waiter gets particular
//! lanes, just as a holder has. A blocked waiter gets only a number of units, a budget amount or an amount
//! of memory, since the lanes that it will use are not free yet.
//!
//! A run that a holder is waiting for ignores what is reserved for blocked waiters. One of those may itself
//! be waiting for that holder, and then none of the three could ever move.

use std::collections::{BTreeMap, BTreeSet};

use super::lane_pool::{LanePool, LaneReservation};
use super::{DamagedHolder, UnitLimit};
use crate::model::{Clocks, LaneSet, Need, Party, Resource, ResourceMask, Shape, Ticket, TicketId};
use crate::pick::Amount;

/// Everything that is held or reserved at one point in a pass through the queue.
#[derive(Clone)]
pub(super) struct Reservations<'a> {
    /// The ids of the holders that hold at least one resource.
    holding: BTreeSet<TicketId>,
    /// In the team's queue, the runs that may hold something on their own machines.
    holding_elsewhere: Option<&'a BTreeSet<TicketId>>,
    damaged_holders: &'a [DamagedHolder],
    /// The lanes that holders have, and that ready waiters are about to take.
    lanes: BTreeMap<&'a Resource, Vec<LaneReservation<'a>>>,
    reserved: BTreeMap<&'a Resource, Reserved<'a>>,
    holders_and_ready: Vec<&'a Ticket>,
    /// The earlier waiters that lack only memory. Their expected peaks are reserved.
    waiting_for_memory: Vec<&'a Ticket>,
    /// The needs of target folders that are reserved for earlier waiters.
    waiting_builds: Vec<&'a Need>,
}

/// How much of one resource is reserved for earlier waiters, apart from particular lanes.
#[derive(Clone, Copy, Default)]
pub(super) struct Reserved<'a> {
    pub(super) units: u64,
    /// The part of the budget that is reserved.
    pub(super) amount: Amount,
    /// The first waiter for which units or an amount are reserved.
    pub(super) first_waiter: Option<&'a Ticket>,
    /// The strictest limit that a blocked waiter has declared for the resource.
    limit: UnitLimit,
}

impl<'a> Reservations<'a> {
    /// Starts with what the holders have, and nothing reserved for any waiter.
    pub(super) fn for_holders(holders: Vec<&'a Ticket>, damaged_holders: &'a [DamagedHolder]) -> Self {
        let mut held: BTreeMap<&Resource, Vec<LaneReservation>> = BTreeMap::new();
        for &ticket in &holders {
            for (need, lanes) in ticket.held() {
                let reservation = LaneReservation { ticket, need, lanes: lanes.clone() };
                held.entry(&need.resource).or_default().push(reservation);
            }
        }
        let holding =
            holders.iter().filter(|holder| !holder.needs().is_empty()).map(|holder| holder.id()).collect();
        Self {
            holding,
            holding_elsewhere: None,
            damaged_holders,
            lanes: held,
            reserved: BTreeMap::new(),
            holders_and_ready: holders,
            waiting_for_memory: Vec::new(),
            waiting_builds: Vec::new(),
        }
    }

    pub(super) fn with_holders_elsewhere(self, holders_elsewhere: &'a BTreeSet<TicketId>) -> Self {
        Self { holding_elsewhere: Some(holders_elsewhere), ..self }
    }

    /// Reserves all that a ready waiter will take when it wakes, and returns the lanes for each need.
    pub(super) fn add_ready_waiter(&mut self, ticket: &'a Ticket) -> Vec<LaneSet> {
        let lowest_free = |need: &Need| self.lane_pool(&ticket.shape, need).lowest_free(need.demand.units);
        let lanes: Vec<LaneSet> = ticket.needs().iter().map(lowest_free).collect();
        for (need, lanes) in ticket.needs().iter().zip(&lanes) {
            let reservation = LaneReservation { ticket, need, lanes: lanes.clone() };
            self.lanes.entry(&need.resource).or_default().push(reservation);
        }
        for need in ticket.budgets() {
            self.reserve_amount(ticket, need);
        }
        self.holders_and_ready.push(ticket);
        lanes
    }

    /// Makes later waiters obey the limits that a blocked waiter declares.
    pub(super) fn impose_limits(&mut self, ticket: &'a Ticket) {
        for need in ticket.needs() {
            let reserved = self.reserved.entry(&need.resource).or_default();
            reserved.limit = reserved.limit.tightened_by(&need.limits);
        }
    }

    pub(super) fn reserve_units(&mut self, ticket: &'a Ticket, need: &'a Need) {
        if need.builds.is_some() {
            self.waiting_builds.push(need);
        }
        let reserved = self.entry_for(ticket, need);
        reserved.units = reserved.units.saturating_add(need.demand.units);
    }

    pub(super) fn reserve_amount(&mut self, ticket: &'a Ticket, need: &'a Need) {
        let reserved = self.entry_for(ticket, need);
        reserved.amount = reserved.amount.saturating_add(need.demand.amount);
    }

    pub(super) fn reserve_memory(&mut self, ticket: &'a Ticket) {
        self.waiting_for_memory.push(ticket);
    }

    /// Returns whether the waiter is inside a run that holds something. That run cannot end before the
    /// waiter does.
    pub(super) fn is_nested(&self, shape: &Shape) -> bool {
        shape.ancestors.iter().any(|id| self.holding.contains(id))
    }

    /// Returns whether a run that holds something is waiting for the waiter, either as its ancestor or
    /// through `Shape::awaited_by`.
    pub(super) fn is_awaited(&self, shape: &Shape) -> bool {
        let holds_elsewhere = |id| self.holding_elsewhere.is_some_and(|holders| holders.contains(&id));
        shape.awaiting_runs().any(|id| self.holding.contains(&id) || holds_elsewhere(id))
    }

    /// Returns how much of `resource` a waiter of this shape must leave for earlier waiters.
    pub(super) fn reserved_ahead_of(&self, shape: &Shape, resource: &Resource) -> Reserved<'a> {
        match self.reserved.get(resource) {
            Some(reserved) if !self.is_awaited(shape) => *reserved,
            _ => Reserved::default(),
        }
    }

    /// Returns whether another checkout has the target folder that `need` builds into, or waits ahead for it.
    pub(super) fn has_rival_build(&self, shape: &Shape, need: &Need) -> bool {
        let is_reserved = self.waiting_builds.iter().any(|earlier| need.builds_against(earlier));
        !self.lane_pool(shape, need).competitors.is_empty() || (is_reserved && !self.is_awaited(shape))
    }

    /// Returns how many bytes of memory a waiter of this shape must leave for earlier waiters.
    pub(super) fn memory_reserved_ahead_of(&self, shape: &Shape) -> u64 {
        if self.is_awaited(shape) {
            return 0;
        }
        let peaks = self.waiting_for_memory.iter().map(|ticket| ticket.shape.expected_bytes());
        peaks.fold(0, u64::saturating_add)
    }

    pub(super) fn holders_and_ready(&self) -> impl Iterator<Item = &'a Ticket> + Clone {
        self.holders_and_ready.iter().copied()
    }

    /// Returns the tickets that have lanes of `resource`, except the runs that wait for this waiter.
    pub(super) fn competing_tickets(&self, shape: &Shape, resource: &Resource) -> Vec<&'a Ticket> {
        let tickets = self.lanes_of(resource).iter().map(|reservation| reservation.ticket);
        tickets.filter(|ticket| !shape.awaiting_runs().any(|id| id == ticket.id())).collect()
    }

    /// Returns the lanes from which a waiter of this shape can meet `need`.
    pub(super) fn lane_pool(&self, shape: &Shape, need: &Need) -> LanePool<'_> {
        let earlier_limit = self.reserved_ahead_of(shape, &need.resource).limit;
        LanePool::new(need, &shape.ancestors, self.lanes_of(&need.resource), earlier_limit)
    }

    /// Returns the earlier waiter to name when a later one cannot have `resource`.
    ///
    /// That is the first waiter for which the resource is reserved, or else the first that is about to take
    /// it. If there is neither, the later waiter lacks memory, so it is the first waiter for which memory
    /// is reserved, or else any that is ready.
    pub(super) fn earlier_waiter(&self, resource: &Resource) -> Option<&'a Ticket> {
        let is_waiter = |ticket: &&Ticket| ticket.grant.is_none();
        let reserved_for = self.reserved.get(resource).and_then(|reserved| reserved.first_waiter);
        reserved_for
            .or_else(|| self.lanes_of(resource).iter().map(|reservation| reservation.ticket).find(is_waiter))
            .or_else(|| self.waiting_for_memory.first().copied())
            .or_else(|| self.holders_and_ready().find(is_waiter))
    }

    /// Returns a holder whose ticket is damaged and that may hold `resource`.
    pub(super) fn damaged_holder(&self, resource: &Resource) -> Option<&DamagedHolder> {
        self.damaged_holders
            .iter()
            .find(|holder| holder.mask.overlaps(ResourceMask::from_resources([resource])))
    }

    /// Describes the runs that a need competes with: any damaged holder first, then the rest by age.
    pub(super) fn competing_parties(&self, shape: &Shape, need: &Need, now: Clocks) -> Vec<Party> {
        let competitors = self.lane_pool(shape, need).competitors;
        let mut parties: Vec<Party> =
            competitors.iter().map(|other| other.ticket.party(Some(&need.resource), now)).collect();
        parties.sort_by_key(|party| party.since);
        if let Some(damaged) = self.damaged_holder(&need.resource) {
            parties.insert(0, damaged.party(now));
        }
        parties
    }

    /// Returns the entry of the need's resource, and notes `ticket` in it if no waiter came earlier.
    fn entry_for(&mut self, ticket: &'a Ticket, need: &'a Need) -> &mut Reserved<'a> {
        let reserved = self.reserved.entry(&need.resource).or_default();
        reserved.first_waiter.get_or_insert(ticket);
        reserved
    }

    fn lanes_of(&self, resource: &Resource) -> &[LaneReservation<'a>] {
        self.lanes.get(resource).map_or(&[], Vec::as_slice)
    }
}
