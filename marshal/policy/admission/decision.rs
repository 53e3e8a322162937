//! One pass through the queue, which gives every waiter a verdict.
//!
//! The pass takes the waiters in order, and runs each one's checks against the holders and against what has
//! been reserved for earlier waiters:
//!
//! - A waiter that passes every check is ready, and all that it needs is reserved for it.
//! - A waiter that fails a check is blocked. What it needs up to and including that check is reserved for
//!   it. What it needs after that check stays open to later waiters.
//!
//! The reservation stops a stream of small runs from overtaking a large one for ever. Ending it at the
//! failed check avoids idle resources: scarce resources are checked first, so a run that waits for the
//! database leaves the build slots to others.
//!
//! The pass rarely has to read a long queue. Tickets with the same `Shape` fare alike, and the shape's hash
//! is in the file name. Once one ticket has failed its very first check, every later ticket of that shape
//! is known to fail it too, and stays unread.

use std::collections::BTreeMap;

use super::checks::{self, Check, CheckKind, Obstacle};
use super::reservations::Reservations;
use super::{InLine, Snapshot, UnreadTickets, UnreadableRecord, WaiterState, memory, order};
use crate::model::{Granted, LaneSet, Resource, ShapeHash, Ticket, TicketId, WaitReason};
use crate::policy::Heartbeat;

/// The result of a pass: a verdict for every waiter.
pub(crate) struct QueueDecision<'a> {
    pub(super) snapshot: &'a Snapshot,
    /// What the holders have, without anything that is reserved for waiters.
    pub(super) holders: Reservations<'a>,
    /// The waiters, in the order in which they are served.
    pub(crate) entries: Vec<QueueEntry<'a>>,
}

/// One waiter and its verdict.
pub(crate) struct QueueEntry<'a> {
    /// The waiter's index in `Snapshot::waiters`.
    pub(super) index: usize,
    pub(crate) waiter: &'a InLine,
    pub(crate) verdict: Verdict<'a>,
}

/// Whether a waiter may start.
pub(crate) enum Verdict<'a> {
    /// The waiter may start, with these lanes for each of its needs.
    Ready(Vec<LaneSet>),
    /// The waiter has failed a check.
    Blocked(Shortfall<'a>),
    /// The team's queue could admit the waiter, but this obstacle blocks it on its own machine.
    BlockedLocally(&'a WaitReason),
    /// The waiter's heartbeat has stopped. Others pass it, and nothing is reserved for it.
    Suspended,
    /// The ticket cannot be read, and its process must rewrite it.
    Damaged,
    /// A record that the waiter needs cannot be read, and its process must report that. Waiters that do not
    /// need the record are unaffected.
    Unreadable(UnreadableRecord),
}

/// What a blocked waiter lacks. `QueueDecision::reason` turns it into the reason that users see.
#[derive(Clone, Copy)]
pub(crate) struct Shortfall<'a> {
    /// The ticket that was checked: the waiter's own, or an earlier one of the same shape.
    pub(super) checked_ticket: &'a Ticket,
    /// The resource of the first check that failed.
    pub(super) resource: &'a Resource,
    /// The earlier waiter for which the resource is reserved, if there is one.
    pub(super) reserved_for: Option<&'a Ticket>,
    /// Whether the failed check was that of measured memory, which a need of `resource` implies.
    pub(super) lacks_memory: bool,
}

/// Gives every waiter a verdict, or names the tickets that must be read first.
pub(crate) fn decide(snapshot: &Snapshot) -> Result<QueueDecision<'_>, UnreadTickets> {
    let holders = Reservations::for_holders(snapshot.holders.iter().collect(), &snapshot.damaged_holders)
        .with_holders_elsewhere(&snapshot.holders_elsewhere);
    let order = order::sort_waiters(snapshot, &holders)?;
    let mut pass = Pass { snapshot, reservations: holders.clone(), holders, blocked_shapes: BTreeMap::new() };
    let mut entries = Vec::with_capacity(order.len());
    for (position, &index) in order.iter().enumerate() {
        let waiter = &snapshot.waiters[index];
        let Some(verdict) = pass.verdict(waiter) else {
            return Err(pass.next_to_read(&order[position..]));
        };
        entries.push(QueueEntry { index, waiter, verdict });
    }
    Ok(QueueDecision { snapshot, holders: pass.holders, entries })
}

impl<'a> QueueDecision<'a> {
    /// Returns the entries ahead of the waiter `id`, and the waiter's own entry.
    pub(super) fn split_at_waiter(&self, id: TicketId) -> Option<(&[QueueEntry<'a>], &QueueEntry<'a>)> {
        let position = self.entries.iter().position(|entry| entry.id() == id)?;
        Some((&self.entries[..position], &self.entries[position]))
    }

    /// Makes the record of a grant of `lanes`, dated at the time of the snapshot.
    pub(super) fn grant(&self, lanes: &[LaneSet]) -> Granted {
        let now = self.snapshot.now;
        Granted {
            since: now.wall,
            moment: now.moment,
            lanes: lanes.to_vec(),
            team_lanes: Vec::new(),
            has_built: false,
        }
    }
}

impl<'a> QueueEntry<'a> {
    pub(crate) fn id(&self) -> TicketId {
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

/// The state of a pass that is part of the way through the queue.
struct Pass<'a> {
    snapshot: &'a Snapshot,
    /// What the holders have. It does not change during the pass.
    holders: Reservations<'a>,
    /// What the holders have, and what is reserved for the waiters so far.
    reservations: Reservations<'a>,
    /// The shapes that have failed their first check. A later ticket of such a shape is blocked in the same
    /// way and has nothing to add to the reservations, so it need not be read.
    blocked_shapes: BTreeMap<ShapeHash, Shortfall<'a>>,
}

impl<'a> Pass<'a> {
    /// Decides on the next waiter. Returns `None` if its ticket must be read first.
    fn verdict(&mut self, waiter: &'a InLine) -> Option<Verdict<'a>> {
        let is_suspended =
            |heartbeat| Heartbeat::WAITER.has_stopped(self.snapshot.now.moment.since(heartbeat));
        let earlier_shortfall = self.blocked_shapes.get(&waiter.name.shape).copied();
        match (&waiter.state, earlier_shortfall) {
            (WaiterState::Damaged, _) => Some(Verdict::Damaged),
            (WaiterState::Live { heartbeat, .. }, _) if is_suspended(*heartbeat) => Some(Verdict::Suspended),
            (WaiterState::Unread, Some(earlier)) => Some(Verdict::Blocked(earlier)),
            // A ticket that has been read may have its reason shown, so its shortfall is worked out again:
            // the resource may by now be reserved for the earlier ticket.
            (_, Some(earlier)) => {
                Some(Verdict::Blocked(self.shortfall(earlier.checked_ticket, earlier.resource)))
            }
            (_, None) => waiter.ticket().map(|ticket| self.check(ticket)),
        }
    }

    /// Runs the ticket's checks, and reserves for it what the result calls for.
    fn check(&mut self, ticket: &'a Ticket) -> Verdict<'a> {
        let checks = match checks::run_all(ticket, &self.reservations, self.snapshot) {
            Ok(checks) => checks,
            Err(record) => return Verdict::Unreadable(record),
        };
        match checks.iter().position(|check| check.obstacle.is_some()) {
            Some(failed) => self.after_failing(ticket, &checks, failed),
            None => self.after_passing(ticket, &checks),
        }
    }

    fn after_passing(&mut self, ticket: &'a Ticket, checks: &[Check<'a>]) -> Verdict<'a> {
        let Some(local_obstacle) = self.snapshot.blocked_locally.get(&ticket.id()) else {
            return Verdict::Ready(self.reservations.add_ready_waiter(ticket));
        };
        // Gates and budgets are checked before any units, whether they are the machine's or the team's. So
        // a waiter that one of them blocks gets no reservation here.
        if !local_obstacle.is_unavailable() && !matches!(local_obstacle, WaitReason::BudgetExhausted { .. }) {
            self.reserve(ticket, checks);
        }
        Verdict::BlockedLocally(local_obstacle)
    }

    /// `failed` is the index of the first of the `checks` that has an obstacle.
    fn after_failing(&mut self, ticket: &'a Ticket, checks: &[Check<'a>], failed: usize) -> Verdict<'a> {
        let mut shortfall = self.shortfall(ticket, &checks[failed].need.resource);
        self.reserve(ticket, &checks[..=failed]);
        if let Some(Obstacle::NoMemory(_, blockers)) = &checks[failed].obstacle {
            shortfall.lacks_memory = true;
            if memory::should_reserve(blockers, self.snapshot) {
                self.reservations.reserve_memory(ticket);
            }
        }
        if failed == 0 {
            self.blocked_shapes.insert(ticket.name.shape, shortfall);
        }
        Verdict::Blocked(shortfall)
    }

    fn shortfall(&self, checked_ticket: &'a Ticket, resource: &'a Resource) -> Shortfall<'a> {
        let reserved_for = self.reservations.earlier_waiter(resource);
        Shortfall { checked_ticket, resource, reserved_for, lacks_memory: false }
    }

    /// Reserves, for a waiter that cannot start yet, the amounts and units that `checks` cover.
    fn reserve(&mut self, ticket: &'a Ticket, checks: &[Check<'a>]) {
        self.reservations.impose_limits(ticket);
        for need in ticket.needs() {
            let kinds = || checks.iter().filter(|check| check.need == need).map(|check| check.kind);
            if kinds().any(|kind| kind == CheckKind::Budget) {
                self.reservations.reserve_amount(ticket, need);
            }
            // A nested run that borrows waits for its ancestor's units, and has no use for any others.
            let borrows = self.holders.lane_pool(&ticket.shape, need).lent.is_some();
            if kinds().any(CheckKind::is_about_units) && !borrows {
                self.reservations.reserve_units(ticket, need);
            }
        }
    }

    /// Chooses the tickets to read before the next attempt, from the `remaining` part of the order.
    ///
    /// For each shape that is not yet known to be blocked, it asks for two tickets at first, and then for
    /// as many as have been read already. The total doubles with each round, so even a queue full of dead
    /// tickets takes few rounds.
    fn next_to_read(&self, remaining: &[usize]) -> UnreadTickets {
        let waiters = &self.snapshot.waiters;
        let mut quotas: BTreeMap<ShapeHash, usize> = BTreeMap::new();
        for waiter in waiters.iter().filter(|waiter| !waiter.is_unread()) {
            *quotas.entry(waiter.name.shape).or_default() += 1;
        }
        let mut to_read = Vec::new();
        for &index in remaining {
            let shape = waiters[index].name.shape;
            let quota = quotas.entry(shape).or_insert(2);
            if *quota > 0 && waiters[index].is_unread() && !self.blocked_shapes.contains_key(&shape) {
                *quota -= 1;
                to_read.push(index);
            }
        }
        UnreadTickets(to_read)
    }
}
