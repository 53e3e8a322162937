//! What a blocked waiter is told.

use super::checks::{self, Obstacle};
use super::decision::{LineDecision, Shortfall};
use crate::model::{Blocked, MEMORY, Need, Party, Ticket};

impl LineDecision<'_> {
    /// The first gate, budget or holder in its way, or else the earlier waiter.
    pub(crate) fn reason(&self, shortfall: &Shortfall) -> Blocked {
        self.obstacles(shortfall.example).into_iter().next().unwrap_or_else(|| {
            let Shortfall { example: ticket, resource, kept_for, lacks_memory } = *shortfall;
            let by = kept_for.unwrap_or(ticket).party(Some(resource), self.snapshot.now);
            let name = if lacks_memory { MEMORY } else { &resource.name };
            Blocked::Behind { resource: name.to_owned(), by }
        })
    }

    /// Of the gates and budgets in its way, the one that is known to end last.
    pub(super) fn last_to_end(&self, ticket: &Ticket) -> Option<Blocked> {
        self.obstacles(ticket)
            .into_iter()
            .filter(|blocked| blocked.ends().is_some())
            .max_by_key(Blocked::ends)
    }

    /// All that would block it even at the front of the line.
    fn obstacles(&self, ticket: &Ticket) -> Vec<Blocked> {
        // It has a shortfall, so the records that it needs could be read.
        let checks = checks::all(ticket, &self.holders, self.snapshot).unwrap_or_default();
        checks
            .into_iter()
            .filter_map(|check| Some(self.describe(ticket, check.need, check.obstacle?)))
            .collect()
    }

    fn describe(&self, ticket: &Ticket, need: &Need, obstacle: Obstacle) -> Blocked {
        let resource = need.name().to_owned();
        let holders = self.holders.competitors(&ticket.shape, need, self.snapshot.now);
        match (obstacle, holders.first()) {
            (Obstacle::Closed(refusal), _) => *refusal,
            (Obstacle::Exhausted { resets }, _) => Blocked::BudgetExhausted { resource, resets },
            (Obstacle::ResourceHeld, Some(by)) => Blocked::ResourceHeld { resource, by: by.clone() },
            (Obstacle::ResourceHeld | Obstacle::NoCapacity, _) => Blocked::no_capacity(&resource, holders),
            (Obstacle::NoTurn(busy), _) => Blocked::no_capacity(&resource, self.parties(busy, need)),
            (Obstacle::NoMemory(short, others), _) => {
                Blocked::no_memory(short.wanted, short.free, self.parties(others, need))
            }
        }
    }

    /// Oldest first.
    fn parties(&self, tickets: Vec<&Ticket>, need: &Need) -> Vec<Party> {
        let party = |ticket: &Ticket| ticket.party(Some(&need.resource), self.snapshot.now);
        let mut parties: Vec<Party> = tickets.into_iter().map(party).collect();
        parties.sort_by_key(|party| party.since);
        parties
    }
}
