//! One pass down the line: who can go, and what each of the others is short of.
//!
//! What a blocked waiter needs, up to its first check that fails, is kept from later waiters. The
//! rest is not. So a wide run is not overtaken for ever, and one that waits for a scarce resource
//! idles no plentiful one.

use std::collections::BTreeMap;

use super::checks::{self, Check, CheckKind, Obstacle};
use super::reservations::Reservations;
use super::{Heartbeat, InLine, Snapshot, Unread, Unreadable, WaiterState, order, room};
use crate::model::{Blocked, Granted, LaneSet, Resource, ShapeHash, Ticket, TicketId};

pub(crate) struct LineDecision<'a> {
    pub(super) snapshot: &'a Snapshot,
    /// The claims of the holders alone.
    pub(super) holders: Reservations<'a>,
    /// In the order of the line.
    pub(crate) places: Vec<Place<'a>>,
}

/// One waiter in line, and the verdict on it.
pub(crate) struct Place<'a> {
    /// In the snapshot's line.
    pub(super) index: usize,
    pub(crate) waiter: &'a InLine,
    pub(crate) verdict: Verdict<'a>,
}

pub(crate) enum Verdict<'a> {
    /// It can go, on these lanes.
    Ready(Vec<LaneSet>),
    Blocked(Shortfall<'a>),
    /// It could go in the team's line, and waits for this on its own machine.
    HeldUp(&'a Blocked),
    /// Others pass it, and nothing is kept for it.
    Suspended,
    /// Its owner must rewrite its ticket.
    Damaged,
    /// Its owner must report the record, which stops nobody who does not need it.
    Unreadable(Unreadable),
}

#[derive(Clone, Copy)]
pub(crate) struct Shortfall<'a> {
    /// The waiter's ticket, or an earlier one of the same shape.
    pub(super) example: &'a Ticket,
    /// The resource of its first check that fails.
    pub(super) resource: &'a Resource,
    /// The earlier waiter that has a claim on the resource.
    pub(super) kept_for: Option<&'a Ticket>,
    /// It is measured memory that is short, which the need of that resource implies.
    pub(super) lacks_memory: bool,
}

pub(crate) fn decide(snapshot: &Snapshot) -> Result<LineDecision<'_>, Unread> {
    let holders = Reservations::of_holders(snapshot.holders.iter().collect(), &snapshot.damaged_holders)
        .beside(&snapshot.holders_elsewhere);
    let order = order::of_line(snapshot, &holders)?;
    let mut pass = Pass { snapshot, claims: holders.clone(), holders, blocked_shapes: BTreeMap::new() };
    let mut places = Vec::with_capacity(order.len());
    for (position, &index) in order.iter().enumerate() {
        let waiter = &snapshot.line[index];
        let verdict = pass.verdict(waiter).ok_or_else(|| pass.next_to_read(&order[position..]))?;
        places.push(Place { index, waiter, verdict });
    }
    Ok(LineDecision { snapshot, holders: pass.holders, places })
}

impl<'a> LineDecision<'a> {
    /// The places ahead of a waiter, and its own.
    pub(super) fn up_to(&self, id: TicketId) -> Option<(&[Place<'a>], &Place<'a>)> {
        let position = self.places.iter().position(|place| place.id() == id)?;
        Some((&self.places[..position], &self.places[position]))
    }

    pub(super) fn grant(&self, lanes: &[LaneSet]) -> Granted {
        let now = self.snapshot.now;
        Granted { since: now.wall, moment: now.moment, lanes: lanes.to_vec(), team_lanes: Vec::new() }
    }
}

impl<'a> Place<'a> {
    pub(super) fn id(&self) -> TicketId {
        self.waiter.name.id
    }

    pub(super) fn shortfall(&self) -> Option<Shortfall<'a>> {
        match self.verdict {
            Verdict::Blocked(shortfall) => Some(shortfall),
            _ => None,
        }
    }

    pub(super) fn is_short_of(&self, resource: &Resource) -> bool {
        self.shortfall().is_some_and(|shortfall| shortfall.resource == resource)
    }
}

struct Pass<'a> {
    snapshot: &'a Snapshot,
    holders: Reservations<'a>,
    /// Of the holders and the waiters so far.
    claims: Reservations<'a>,
    /// Shapes that keep only what they are short of. A later ticket of such a shape is blocked
    /// alike and has nothing to add, so it need not be read.
    blocked_shapes: BTreeMap<ShapeHash, Shortfall<'a>>,
}

impl<'a> Pass<'a> {
    /// None if its ticket must be read first.
    fn verdict(&mut self, waiter: &'a InLine) -> Option<Verdict<'a>> {
        let is_suspended =
            |heartbeat| Heartbeat::WAITER.has_stopped(self.snapshot.now.moment.since(heartbeat));
        let blocked_alike = self.blocked_shapes.get(&waiter.name.shape).copied();
        match (&waiter.state, blocked_alike) {
            (WaiterState::Damaged, _) => Some(Verdict::Damaged),
            (WaiterState::Live { heartbeat, .. }, _) if is_suspended(*heartbeat) => Some(Verdict::Suspended),
            (WaiterState::Unread, Some(first)) => Some(Verdict::Blocked(first)),
            // Its reason may be shown, and the resource may be kept for the first by now.
            (_, Some(first)) => Some(Verdict::Blocked(self.shortfall(first.example, first.resource))),
            (_, None) => waiter.ticket().map(|ticket| self.check(ticket)),
        }
    }

    fn check(&mut self, ticket: &'a Ticket) -> Verdict<'a> {
        let mut checks = match checks::all(ticket, &self.claims, self.snapshot) {
            Ok(checks) => checks,
            Err(record) => return Verdict::Unreadable(record),
        };
        let Some(failed) = checks.iter().position(|check| check.obstacle.is_some()) else {
            let Some(obstacle) = self.snapshot.held_up.get(&ticket.id()) else {
                return Verdict::Ready(self.claims.add_ready(ticket));
            };
            // Gates and budgets come before all units, on whichever side they are.
            if !matches!(obstacle, Blocked::NotReady { .. } | Blocked::BudgetExhausted { .. }) {
                self.keep(ticket, &checks);
            }
            return Verdict::HeldUp(obstacle);
        };
        let mut shortfall = self.shortfall(ticket, &checks[failed].need.resource);
        checks.truncate(failed + 1);
        self.keep(ticket, &checks);
        if let Some(Obstacle::NoMemory(_, in_its_way)) = &checks[failed].obstacle {
            shortfall.lacks_memory = true;
            if room::is_worth_keeping_for(in_its_way, self.snapshot) {
                self.claims.keep_bytes(ticket);
            }
        }
        if failed == 0 {
            self.blocked_shapes.insert(ticket.name.shape, shortfall);
        }
        Verdict::Blocked(shortfall)
    }

    fn shortfall(&self, example: &'a Ticket, resource: &'a Resource) -> Shortfall<'a> {
        Shortfall { example, resource, kept_for: self.claims.earlier_waiter(resource), lacks_memory: false }
    }

    fn keep(&mut self, ticket: &'a Ticket, checks: &[Check<'a>]) {
        self.claims.keep_limits(ticket);
        for need in ticket.needs() {
            let kinds = || checks.iter().filter(|check| check.need == need).map(|check| check.kind);
            if kinds().any(|kind| kind == CheckKind::Budget) {
                self.claims.keep_amount(ticket, need);
            }
            // A borrower waits for its ancestor's units, and has no use for any others.
            let borrows = self.holders.share(&ticket.shape, need).lent.is_some();
            if kinds().any(|kind| kind >= CheckKind::Exclusive) && !borrows {
                self.claims.keep_units(ticket, need);
            }
        }
    }

    /// The next few tickets of each shape that is not yet known to be blocked: two at first, and then
    /// twice as many in all with each round. So even a line of the dead takes few rounds.
    fn next_to_read(&self, rest_of_order: &[usize]) -> Unread {
        let line = &self.snapshot.line;
        let mut quotas: BTreeMap<ShapeHash, usize> = BTreeMap::new();
        for waiter in line.iter().filter(|waiter| !waiter.is_unread()) {
            *quotas.entry(waiter.name.shape).or_default() += 1;
        }
        let mut wanted = Vec::new();
        for &index in rest_of_order {
            let shape = line[index].name.shape;
            let quota = quotas.entry(shape).or_insert(2);
            if *quota > 0 && line[index].is_unread() && !self.blocked_shapes.contains_key(&shape) {
                *quota -= 1;
                wanted.push(index);
            }
        }
        Unread(wanted)
    }
}
