//! The server's tables as one statement found them, and what is to be written back.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::ticket::{TeamTicket, TicketRow, moment_at};
use crate::model::{
    Clocks, ClosedGate, Extensible, Mask, Moment, Need, Resource, Settled, Ticket, TicketId, between,
};
use crate::policy::{self, Admission, Answer, Asker, DamagedHolder, InLine, Ledger, RunEnd, Snapshot};

/// A claim stays this long after its lease, so that an owner who comes back can still refund it.
const LAPSED_CLAIMS_STAY: Duration = Duration::from_secs(24 * 3600);

/// The column `book` of `marshal.state`. Every release rewrites it.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Book {
    ledger: Extensible<Ledger>,
    gates: Vec<Extensible<ClosedGate>>,
    receipts: Vec<Extensible<SpendReceipt>>,
}

/// Shows that a `spend` was applied, for as long as its sender may ask again.
#[derive(Debug, Clone, Serialize, Deserialize)]
struct SpendReceipt {
    id: Uuid,
    until: Timestamp,
}

pub(super) struct TeamState {
    pub(super) revision: u64,
    /// By the server's clock.
    pub(super) now: Clocks,
    pub(super) book: Extensible<Book>,
    rows: Vec<TicketRow>,
    pub(super) edits: StateEdits,
}

#[derive(Default)]
pub(super) struct StateEdits {
    /// If not, the others are upkeep that can wait for the next write.
    pub(super) must_be_written: bool,
    pub(super) put: Option<(TicketRow, Duration)>,
    pub(super) removed: Vec<TicketId>,
    /// Beside those who can go.
    wake: Vec<TicketId>,
}

impl TeamState {
    pub(super) fn new(revision: u64, wall: Timestamp, book: Extensible<Book>, rows: Vec<TicketRow>) -> Self {
        let now = Clocks { moment: moment_at(wall), wall };
        let mut state = Self { revision, now, book, rows, edits: StateEdits::default() };
        state.keep_up();
        state
    }

    /// It is the fence of a grant too. Since it keeps up with the clock, it rises even after a restore from a backup.
    pub(super) fn next_revision(&self) -> u64 {
        self.revision.saturating_add(1).max(self.now.wall.as_millisecond().unsigned_abs())
    }

    pub(super) fn ledger(&self) -> &Ledger {
        &self.book.ledger
    }

    pub(super) fn gates(&self) -> impl Iterator<Item = &ClosedGate> {
        self.book.gates.iter().map(|gate| &gate.known)
    }

    /// Even if it has lapsed.
    pub(super) fn row(&self, id: TicketId) -> Option<&TicketRow> {
        self.rows.iter().find(|row| row.id == id)
    }

    /// Whether just this claim stands.
    pub(super) fn has(&self, id: TicketId, claim: &TeamTicket) -> bool {
        self.row(id).is_some_and(|row| row.expires > self.now.wall && row.claim == claim.text())
    }

    /// With no claim where it is damaged. A waiter that is cancelled is out of line at once.
    pub(super) fn live(&self) -> impl Iterator<Item = (&TicketRow, Option<TeamTicket>)> {
        let rows = self.rows.iter().filter(|row| row.expires > self.now.wall).map(|row| (row, row.read()));
        rows.filter(|(row, claim)| !row.is_cancelled || claim.as_ref().is_none_or(|it| it.grant.is_some()))
    }

    /// With `arrivals` in line, in place of any rows that they have.
    pub(super) fn snapshot(&self, arrivals: &[Ticket]) -> Snapshot {
        let mut snapshot = Snapshot { ledger: Some(self.book.ledger.clone()), ..Snapshot::empty(self.now) };
        for (row, claim) in self.live().filter(|(row, _)| arrivals.iter().all(|ticket| ticket.id() != row.id))
        {
            let Some(claim) = claim else {
                snapshot
                    .damaged_holders
                    .push(DamagedHolder { id: row.id.to_string(), mask: Mask::EVERYTHING });
                continue;
            };
            let ticket = claim.ticket(row.id, row.priority);
            if claim.grant.is_some() {
                snapshot.holders.push(ticket);
                continue;
            }
            let is_passed_over =
                claim.is_suspended || claim.lease.is_silent(between(self.now.wall, row.expires));
            snapshot.line.push(InLine::live(
                ticket,
                if is_passed_over { Moment::from_nanos(0) } else { self.now.moment },
            ));
            snapshot.holders_elsewhere.extend(claim.outer_holders);
            snapshot.held_up.extend(claim.held_up.map(|obstacle| (row.id, obstacle)));
        }
        snapshot.line.extend(arrivals.iter().map(|ticket| InLine::live(ticket.clone(), self.now.moment)));
        for waiter in snapshot.line.iter().filter_map(InLine::ticket) {
            snapshot.gates.extend(waiter.needs().iter().map(|need| (need.resource.clone(), None)));
        }
        snapshot.gates.extend(self.gates().map(|gate| (gate.resource.clone(), Some(gate.clone()))));
        snapshot
    }

    /// What `ticket`, one of the `arrivals`, is to do if it may wait for `left`. `claim` is its own.
    pub(super) fn answer(
        &self,
        ticket: &Ticket,
        claim: &TeamTicket,
        arrivals: &[Ticket],
        left: Option<Duration>,
    ) -> Answer {
        let mut snapshot = self.snapshot(arrivals);
        snapshot.holders_elsewhere.extend(&claim.outer_holders);
        let deadline = left.map(|left| self.now.moment + left);
        let asker = Asker { id: ticket.id(), deadline, short_of: None, was_rung: false };
        // The snapshot has no ticket that is unread.
        policy::answer(&snapshot, &asker).unwrap_or(Answer::NotInLine)
    }

    pub(super) fn to_wake(&self) -> Vec<TicketId> {
        let mut ids = policy::after_leaving(&self.snapshot(&[]), None).unwrap_or_default();
        ids.extend(&self.edits.wake);
        ids
    }

    /// A row that is there already keeps its priority, which `bump` may have raised.
    pub(super) fn put(&mut self, id: TicketId, priority: i32, claim: &TeamTicket) {
        if self.has(id, claim) {
            return;
        }
        let lease = claim.lease.length();
        let expires = self.now.wall.checked_add(lease).unwrap_or(Timestamp::MAX);
        let row = TicketRow { id, claim: claim.text(), priority, expires, is_cancelled: false };
        self.rows.retain(|row| row.id != id);
        self.rows.push(row.clone());
        self.edits.removed.retain(|&removed| removed != id);
        (self.edits.put, self.edits.must_be_written) = (Some((row, lease)), true);
    }

    /// Returns the claim with its grant.
    pub(super) fn grant(&mut self, ticket: &Ticket, claim: TeamTicket, admission: Admission) -> TeamTicket {
        // A run that borrows is part of its lender's turn, whose fence must stay the highest.
        let fence = |need: &Need| {
            let lent =
                |&id: &TicketId| self.live().find(|(row, _)| row.id == id)?.1?.fence_of(&need.resource);
            ticket.shape.ancestors.iter().find_map(lent).unwrap_or(self.next_revision())
        };
        let granted = TeamTicket {
            grant: Some(admission.grant),
            fences: ticket.needs().iter().map(fence).collect(),
            ..claim
        };
        if let Some(debited) = admission.ledger {
            self.book.ledger = debited;
        }
        self.edits.wake.extend(admission.wake);
        self.put(ticket.id(), ticket.name.priority, &granted);
        granted
    }

    /// Takes back the debits of a grant that its owner never used, or never heard of.
    pub(super) fn refund(&mut self, id: TicketId) {
        self.edits.must_be_written |=
            !self.book.ledger.settle(id, RunEnd::NeverStarted, self.now.wall).is_empty();
    }

    /// It is written even if there is no such row, so that a write which is still on its way finds a new revision.
    pub(super) fn leave(&mut self, ticket: &Ticket, end: RunEnd) -> Vec<Settled> {
        let settled = self.book.ledger.settle_own(ticket, end, self.now.wall);
        self.rows.retain(|row| row.id != ticket.id());
        self.edits.removed.push(ticket.id());
        self.edits.must_be_written = true;
        if settled.iter().any(Settled::is_overspent) {
            self.edits.wake = policy::after_leaving(&self.snapshot(&[]), Some(ticket)).unwrap_or_default();
        }
        settled
    }

    /// With none, it is open. Says whether it was closed.
    pub(super) fn set_gate(&mut self, resource: &Resource, gate: Option<ClosedGate>) -> bool {
        let stored = self.book.gates.extract_if(.., |stored| stored.resource == *resource).last();
        let was_closed = stored.is_some();
        self.book.gates.extend(gate.map(|gate| Extensible::replacing(stored, gate)));
        self.note_change_of(resource);
        was_closed
    }

    /// The ledger to enter a `spend` in, or none if it has been entered. It may be asked again for `length`.
    pub(super) fn ledger_once(
        &mut self,
        id: Uuid,
        resource: &Resource,
        length: Duration,
    ) -> Option<&mut Ledger> {
        if self.book.receipts.iter().any(|receipt| receipt.id == id) {
            return None;
        }
        let until = self.now.wall.checked_add(length).unwrap_or(Timestamp::MAX);
        self.book.receipts.push(SpendReceipt { id, until }.into());
        self.note_change_of(resource);
        Some(&mut self.book.ledger)
    }

    fn note_change_of(&mut self, resource: &Resource) {
        let line = self.snapshot(&[]).line;
        self.edits.wake.extend(policy::users_of(resource, line.iter().map(|waiter| waiter.name)));
        self.edits.must_be_written = true;
    }

    /// Forgets what is past, and settles for those who are gone.
    fn keep_up(&mut self) {
        let (now, Book { ledger, gates, receipts }) = (self.now.wall, &mut self.book.known);
        let long_lapsed = self.rows.extract_if(.., |row| between(row.expires, now) > LAPSED_CLAIMS_STAY);
        self.edits.removed.extend(long_lapsed.map(|row| row.id));
        self.edits.must_be_written = ledger.follow_the_clock(now);
        for id in ledger.unsettled() {
            let row = self.rows.iter().find(|row| row.id == id);
            if row.is_none_or(|row| row.expires <= now && ledger.has_reported(id)) {
                ledger.settle(id, RunEnd::Ran, now);
            }
        }
        ledger.forget_old_windows(now);
        gates.retain(|gate| policy::is_closed(gate, now));
        receipts.retain(|receipt| receipt.until > now);
    }
}
