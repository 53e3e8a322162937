//! Turns a waiter's shortfall into the reason that users see.
//!
//! The waiter is checked again against the holders alone, as if it were first in the queue. If it fails
//! there too, that obstacle is the reason. Otherwise it waits only because something is reserved for an
//! earlier waiter, and the reason names that waiter.

use super::checks::{self, Obstacle};
use super::decision::{QueueDecision, Shortfall};
use crate::model::{MEMORY, Need, Party, Ticket, WaitReason};

impl QueueDecision<'_> {
    /// Returns the first gate, budget or holder in the waiter's way, or else the earlier waiter.
    pub(crate) fn reason(&self, shortfall: &Shortfall) -> WaitReason {
        let Shortfall { checked_ticket, resource, reserved_for, lacks_memory } = *shortfall;
        if let Some(obstacle) = self.obstacles(checked_ticket).into_iter().next() {
            return obstacle;
        }
        let by = reserved_for.unwrap_or(checked_ticket).party(Some(resource), self.snapshot.now);
        let name = if lacks_memory { MEMORY } else { &resource.name };
        WaitReason::Behind { resource: name.to_owned(), by }
    }

    /// Returns the gate or budget in the waiter's way that has the latest known end.
    pub(super) fn last_obstacle_to_end(&self, ticket: &Ticket) -> Option<WaitReason> {
        self.obstacles(ticket)
            .into_iter()
            .filter(|blocked| blocked.known_end().is_some())
            .max_by_key(WaitReason::known_end)
    }

    /// Returns everything that would block the waiter even at the front of the queue, in order.
    fn obstacles(&self, ticket: &Ticket) -> Vec<WaitReason> {
        // This cannot fail: the waiter has a shortfall, so its records have been read once already.
        let checks = checks::run_all(ticket, &self.holders, self.snapshot).unwrap_or_default();
        checks
            .into_iter()
            .filter_map(|check| Some(self.describe(ticket, check.need, check.obstacle?)))
            .collect()
    }

    fn describe(&self, ticket: &Ticket, need: &Need, obstacle: Obstacle) -> WaitReason {
        let resource = need.name().to_owned();
        let holders = self.holders.competing_parties(&ticket.shape, need, self.snapshot.now);
        match (obstacle, holders.first()) {
            (Obstacle::Closed(refusal), _) => *refusal,
            (Obstacle::BudgetExhausted { resets }, _) => WaitReason::BudgetExhausted { resource, resets },
            (Obstacle::ResourceHeld, Some(by)) => WaitReason::Held { resource, by: by.clone() },
            (Obstacle::ResourceHeld | Obstacle::NoCapacity, _) => WaitReason::full(&resource, holders),
            (Obstacle::NoBusySlot(busy), _) => WaitReason::full(&resource, self.parties(busy, need)),
            (Obstacle::NoMemory(shortage, blockers), _) => WaitReason::NoMemory {
                wanted_bytes: shortage.wanted,
                free_bytes: shortage.free,
                holders: self.parties(blockers, need),
            },
        }
    }

    /// Describes `tickets` for a reason, oldest first.
    fn parties(&self, tickets: Vec<&Ticket>, need: &Need) -> Vec<Party> {
        let party = |ticket: &Ticket| {
            let size = self.snapshot.usage_of(ticket.id()).map(|usage| usage.size);
            ticket.party(Some(&need.resource), self.snapshot.now).with_size(size)
        };
        let mut parties: Vec<Party> = tickets.into_iter().map(party).collect();
        parties.sort_by_key(|party| party.since);
        parties
    }
}
