//! The server's tables as one statement found them, and what is to be written back.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::ticket::{TeamTicket, TicketRow, moment_at};
use crate::model::{
    Clocks, ClosedGate, Extensible, Moment, Need, Resource, ResourceMask, Settlement, Ticket, TicketId,
    between,
};
use crate::policy::{self, Admission, Answer, Asker, DamagedHolder, InLine, Ledger, RunEnd, Snapshot};

/// A ticket stays this long after its lease has lapsed, so that an owner who comes back can still refund
/// it.
const LAPSED_TICKET_LIFETIME: Duration = Duration::from_secs(24 * 3600);

/// The JSON in the column `records` of `marshal.state`. Fields from a later release are kept when it is
/// rewritten.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct SharedRecords {
    ledger: Extensible<Ledger>,
    gates: Vec<Extensible<ClosedGate>>,
    receipts: Vec<Extensible<SpendReceipt>>,
}

/// The proof that a `spend` was applied. It is kept for as long as its sender may retry.
#[derive(Debug, Clone, Serialize, Deserialize)]
struct SpendReceipt {
    id: Uuid,
    until: Timestamp,
}

/// One reading of the tables, with the edits that have been made to it since.
pub(super) struct TeamState {
    pub(super) revision: u64,
    /// The time of the reading, by the server's clock.
    pub(super) now: Clocks,
    pub(super) records: Extensible<SharedRecords>,
    rows: Vec<TicketRow>,
    pub(super) edits: StateEdits,
}

#[derive(Default)]
pub(super) struct StateEdits {
    /// When this is false, the other edits are only housekeeping, which can wait for the next write.
    pub(super) must_be_written: bool,
    /// The row to insert or update, with the length of its lease.
    pub(super) put: Option<(TicketRow, Duration)>,
    pub(super) removed: Vec<TicketId>,
    /// Waiters to wake in addition to those that can now be admitted.
    wake: Vec<TicketId>,
}

impl TeamState {
    pub(super) fn new(
        revision: u64,
        wall: Timestamp,
        records: Extensible<SharedRecords>,
        rows: Vec<TicketRow>,
    ) -> Self {
        let now = Clocks { moment: moment_at(wall), wall };
        let mut state = Self { revision, now, records, rows, edits: StateEdits::default() };
        state.drop_expired();
        state
    }

    /// The revision that a write will set, which is also the fence of a grant made by it. It never falls
    /// behind the clock, so it rises even after a restore from a backup.
    pub(super) fn next_revision(&self) -> u64 {
        self.revision.saturating_add(1).max(self.now.wall.as_millisecond().unsigned_abs())
    }

    pub(super) fn ledger(&self) -> &Ledger {
        &self.records.ledger
    }

    pub(super) fn gates(&self) -> impl Iterator<Item = &ClosedGate> {
        self.records.gates.iter().map(|gate| &gate.known)
    }

    /// A ticket's row, even if its lease has lapsed.
    pub(super) fn row(&self, id: TicketId) -> Option<&TicketRow> {
        self.rows.iter().find(|row| row.id == id)
    }

    /// Whether the server has exactly this ticket, with a lease that has not lapsed.
    pub(super) fn has_live(&self, id: TicketId, stored: &TeamTicket) -> bool {
        self.row(id).is_some_and(|row| row.expires > self.now.wall && row.json == stored.to_json())
    }

    /// The rows whose leases have not lapsed, each with its ticket unless that is damaged. A cancelled
    /// waiter is left out.
    pub(super) fn live(&self) -> impl Iterator<Item = (&TicketRow, Option<TeamTicket>)> {
        let rows = self.rows.iter().filter(|row| row.expires > self.now.wall).map(|row| (row, row.parse()));
        rows.filter(|(row, stored)| {
            !row.is_cancelled || stored.as_ref().is_none_or(|ticket| ticket.grant.is_some())
        })
    }

    /// The queue as `policy` sees it. The `arrivals` are added as waiters, in place of any rows that they
    /// have.
    pub(super) fn snapshot(&self, arrivals: &[Ticket]) -> Snapshot {
        let mut snapshot =
            Snapshot { ledger: Some(self.records.ledger.clone()), ..Snapshot::empty(self.now) };
        for (row, stored) in
            self.live().filter(|(row, _)| arrivals.iter().all(|ticket| ticket.id() != row.id))
        {
            let Some(stored) = stored else {
                snapshot
                    .damaged_holders
                    .push(DamagedHolder { id: row.id.to_string(), mask: ResourceMask::EVERYTHING });
                continue;
            };
            let ticket = stored.to_ticket(row.id, row.priority);
            if stored.grant.is_some() {
                snapshot.holders.push(ticket);
                continue;
            }
            let is_passed_over =
                stored.is_suspended || stored.lease.has_missed_renewals(between(self.now.wall, row.expires));
            snapshot.waiters.push(InLine::live(
                ticket,
                if is_passed_over { Moment::from_nanos(0) } else { self.now.moment },
            ));
            snapshot.holders_elsewhere.extend(stored.outer_holders);
            snapshot.blocked_locally.extend(stored.blocked_locally.map(|reason| (row.id, reason)));
        }
        snapshot.waiters.extend(arrivals.iter().map(|ticket| InLine::live(ticket.clone(), self.now.moment)));
        for waiter in snapshot.waiters.iter().filter_map(InLine::ticket) {
            snapshot.gates.extend(waiter.needs().iter().map(|need| (need.resource.clone(), None)));
        }
        snapshot.gates.extend(self.gates().map(|gate| (gate.resource.clone(), Some(gate.clone()))));
        snapshot
    }

    /// Asks `policy` what `ticket` should do. It must be one of the `arrivals`, and `stored` is its form on
    /// the server.
    pub(super) fn answer(
        &self,
        ticket: &Ticket,
        stored: &TeamTicket,
        arrivals: &[Ticket],
        time_left: Option<Duration>,
    ) -> Answer {
        let mut snapshot = self.snapshot(arrivals);
        snapshot.holders_elsewhere.extend(&stored.outer_holders);
        let deadline = time_left.map(|time_left| self.now.moment + time_left);
        let asker = Asker { id: ticket.id(), deadline, short_of: None, was_woken: false };
        // `policy` never asks for more, since every ticket of the snapshot has been read.
        policy::answer(&snapshot, &asker).unwrap_or(Answer::NotQueued)
    }

    pub(super) fn to_wake(&self) -> Vec<TicketId> {
        let mut ids = policy::after_leaving(&self.snapshot(&[]), None).unwrap_or_default();
        ids.extend(&self.edits.wake);
        ids
    }

    /// Writes a ticket. A row that is already there keeps its priority, which `bump` may have raised.
    pub(super) fn put(&mut self, id: TicketId, priority: i32, stored: &TeamTicket) {
        if self.has_live(id, stored) {
            return;
        }
        let lease = stored.lease.length();
        let expires = self.now.wall.checked_add(lease).unwrap_or(Timestamp::MAX);
        let row = TicketRow { id, json: stored.to_json(), priority, expires, is_cancelled: false };
        self.rows.retain(|row| row.id != id);
        self.rows.push(row.clone());
        self.edits.removed.retain(|&removed| removed != id);
        self.edits.put = Some((row, lease));
        self.edits.must_be_written = true;
    }

    /// Records an admission, and returns the ticket with its grant.
    pub(super) fn grant(&mut self, ticket: &Ticket, stored: TeamTicket, admission: Admission) -> TeamTicket {
        // A nested run that borrows lanes gets its lender's fence, which must stay the highest.
        let fence = |need: &Need| {
            let lenders_fence =
                |&id: &TicketId| self.live().find(|(row, _)| row.id == id)?.1?.fence_of(&need.resource);
            ticket.shape.ancestors.iter().find_map(lenders_fence).unwrap_or(self.next_revision())
        };
        let granted = TeamTicket {
            grant: Some(admission.grant),
            fences: ticket.needs().iter().map(fence).collect(),
            ..stored
        };
        if let Some(debited) = admission.ledger {
            self.records.ledger = debited;
        }
        self.edits.wake.extend(admission.wake);
        self.put(ticket.id(), ticket.name.priority, &granted);
        granted
    }

    /// Takes back the debits of a grant that its owner never used or never learned of.
    pub(super) fn refund(&mut self, id: TicketId) {
        self.edits.must_be_written |=
            !self.records.ledger.settle(id, RunEnd::NeverStarted, self.now.wall).is_empty();
    }

    /// Removes a ticket and settles its debits. This forces a write even if there is no such row, so that
    /// an earlier write which is still on its way finds a new revision and fails.
    pub(super) fn leave(&mut self, ticket: &Ticket, end: RunEnd) -> Vec<Settlement> {
        let settled = self.records.ledger.settle_with_windows(ticket, end, self.now.wall);
        self.rows.retain(|row| row.id != ticket.id());
        self.edits.removed.push(ticket.id());
        self.edits.must_be_written = true;
        if settled.iter().any(Settlement::is_overspent) {
            self.edits.wake = policy::after_leaving(&self.snapshot(&[]), Some(ticket)).unwrap_or_default();
        }
        settled
    }

    /// Closes a resource with `gate`, or opens it with `None`. Returns whether it was closed before.
    pub(super) fn set_gate(&mut self, resource: &Resource, gate: Option<ClosedGate>) -> bool {
        let stored = self.records.gates.extract_if(.., |stored| stored.resource == *resource).last();
        let was_closed = stored.is_some();
        self.records.gates.extend(gate.map(|gate| Extensible::replacing(stored, gate)));
        self.wake_waiters_of(resource);
        was_closed
    }

    /// Records the receipt of a `spend` for `length`, and returns the ledger to enter it in. Returns `None`
    /// if that `spend` has already been entered.
    pub(super) fn ledger_for_receipt(
        &mut self,
        id: Uuid,
        resource: &Resource,
        length: Duration,
    ) -> Option<&mut Ledger> {
        if self.records.receipts.iter().any(|receipt| receipt.id == id) {
            return None;
        }
        let until = self.now.wall.checked_add(length).unwrap_or(Timestamp::MAX);
        self.records.receipts.push(SpendReceipt { id, until }.into());
        self.wake_waiters_of(resource);
        Some(&mut self.records.ledger)
    }

    fn wake_waiters_of(&mut self, resource: &Resource) {
        let line = self.snapshot(&[]).waiters;
        self.edits.wake.extend(policy::waiters_for(resource, line.iter().map(|waiter| waiter.name)));
        self.edits.must_be_written = true;
    }

    /// Drops old rows, windows, gates and receipts, and settles the debits of runs that are gone.
    fn drop_expired(&mut self) {
        let now = self.now.wall;
        let SharedRecords { ledger, gates, receipts } = &mut self.records.known;
        let long_lapsed = self.rows.extract_if(.., |row| between(row.expires, now) > LAPSED_TICKET_LIFETIME);
        self.edits.removed.extend(long_lapsed.map(|row| row.id));
        self.edits.must_be_written = ledger.adjust_to_clock(now);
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
