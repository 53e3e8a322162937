//! Reads the queue without changing it, for `status`, `why` and the estimates of waiting time.

use std::time::Duration;

use jiff::Timestamp;

use crate::model::{Clocks, ClosedGate, Party, Ticket, TicketId, WaitReason};
use crate::policy::{
    self, Answer, Asker, BudgetWait, Ledger, Snapshot, UnreadTickets, UnreadableRecord, Verdict,
};
use crate::queue::places::NewPlace;
use crate::queue::store::snapshot_reader::SnapshotReader;
use crate::queue::store::{gates, ledger};
use crate::queue::{Error, Queue, Request};
use crate::sys::lock::Lock;

const LOCK_TIMEOUT: Duration = Duration::from_millis(100);

/// Everything in the queue.
pub(crate) struct Inspection {
    pub(crate) now: Clocks,
    /// The holders, oldest first.
    pub(crate) holders: Vec<Ticket>,
    /// The waiters, in the order in which they are served.
    pub(crate) waiters: Vec<Waiting>,
    pub(crate) damaged_holders: Vec<Party>,
    /// The gates that are closed now, and an error for each gate that cannot be read.
    pub(crate) gates: Vec<Result<ClosedGate, Error>>,
    pub(crate) ledger: Result<Ledger, Error>,
}

/// A waiter, and why it waits.
pub(crate) struct Waiting {
    pub(crate) ticket: Ticket,
    /// What blocks it, or `None` if it is suspended or about to start.
    pub(crate) blocked: Option<WaitReason>,
    pub(crate) suspended: bool,
}

impl Inspection {
    pub(crate) fn new(
        snapshot: Snapshot,
        waiters: Vec<Waiting>,
        gates: Vec<Result<ClosedGate, Error>>,
        ledger: Result<Ledger, Error>,
    ) -> Self {
        let Snapshot { now, mut holders, damaged_holders, .. } = snapshot;
        holders.sort_by_key(|holder| holder.grant.as_ref().map(|grant| grant.moment));
        let damaged_holders = damaged_holders.iter().map(|holder| holder.party(now)).collect();
        Self { now, holders, waiters, damaged_holders, gates, ledger }
    }

    pub(crate) fn empty(now: Clocks) -> Self {
        Self::new(Snapshot::empty(now), Vec::new(), Vec::new(), Ok(Ledger::default()))
    }

    /// Returns the holders' tickets, and then the waiters'.
    pub(crate) fn tickets(&self) -> impl Iterator<Item = &Ticket> {
        self.holders.iter().chain(self.waiters.iter().map(|waiter| &waiter.ticket))
    }
}

impl Queue {
    /// Reads everything in the queue.
    pub(crate) fn inspect(&self) -> Result<Inspection, Error> {
        let _lock = self.lock_if_free();
        self.inspect_without_lock()
    }

    /// Reads everything in the queue, and delays no run. A ticket that is granted meanwhile may be missed.
    pub(crate) fn inspect_without_lock(&self) -> Result<Inspection, Error> {
        let mut reader = SnapshotReader::new(self.folder(), None)?;
        reader.ask(Snapshot::require_all_read)?;
        reader.include_ledger();
        let waiters = reader.ask(waiters)?;
        let ledger = reader.snapshot.ledger.take().map(|ledger| ledger.known);
        let ledger = ledger.ok_or_else(|| reader.take_error(&UnreadableRecord::Ledger).into());

        let now = reader.snapshot.now;
        let mut gates = gates::read_all(self.folder())?;
        gates.retain(|gate| gate.as_ref().map_or(true, |gate| policy::is_closed(gate, now.wall)));
        let gates = gates.into_iter().map(|gate| gate.map_err(Error::from)).collect();
        Ok(Inspection::new(reader.snapshot, waiters, gates, ledger))
    }

    /// Returns what each request would wait for, if they were all made now.
    pub(crate) fn why(&self, requests: &[Request]) -> Result<Vec<Option<WaitReason>>, Error> {
        let issue = |request| self.new_ticket(request, NewPlace::Ignore);
        let tickets: Vec<Ticket> = requests.iter().map(issue).collect::<Result<_, _>>()?;
        let _lock = self.lock_if_free();
        let mut reader = SnapshotReader::new(self.folder(), None)?;
        for ticket in &tickets {
            reader.include(ticket);
        }
        let obstacle = |ticket: &Ticket| {
            let asker = Asker { id: ticket.id(), deadline: None, short_of: None, was_woken: false };
            match reader.ask(|snapshot| policy::answer(snapshot, &asker))? {
                Answer::Admit(_) | Answer::NotQueued => Ok(None),
                Answer::Wait(instructions) => Ok(Some(instructions.wait.blocked)),
                Answer::Refuse(blocked) => Ok(Some(blocked)),
                Answer::Unreadable(record) => Err(reader.take_error(&record).into()),
            }
        };
        let mut reasons = tickets.iter().map(obstacle).collect::<Result<Vec<_>, Error>>()?;
        reasons.iter_mut().flatten().for_each(|reason| self.mark_paused(reason));
        Ok(reasons)
    }

    /// Returns which of the requests would wait for a budget, if they were made one after another.
    pub(crate) fn budget_waits(&self, requests: &[Request]) -> Result<Vec<BudgetWait>, Error> {
        let mut steps: Vec<_> =
            requests.iter().map(|request| (request.local_and_team_needs().0, request.timeout)).collect();
        for need in steps.iter_mut().flat_map(|(needs, _)| needs) {
            self.canonicalize_place(&mut need.resource, NewPlace::Ignore);
        }
        Ok(policy::budget_waits(ledger::read_settled(self.folder(), None)?.known, &steps, Timestamp::now()))
    }

    /// Returns when a waiter is likely to start, if runs take their `usual_length`. It takes no lock.
    pub(crate) fn expected_start(
        &self,
        waiter: TicketId,
        usual_length: impl Fn(&Ticket) -> Option<Duration>,
    ) -> Result<Option<Timestamp>, Error> {
        let mut reader = SnapshotReader::new(self.folder(), None)?;
        Ok(reader.ask(|snapshot| policy::expected_start(snapshot, waiter, &usual_length))?)
    }

    /// Takes the queue's lock if that is quick. The lock keeps a snapshot consistent, but an inspection
    /// must not wait long for it or create the state folder.
    pub(super) fn lock_if_free(&self) -> Option<Lock> {
        if self.path().exists() { self.lock(LOCK_TIMEOUT).ok() } else { None }
    }
}

/// Returns the waiters with their reasons, in the order in which they are served. Those with a damaged
/// ticket or an unreadable record are left out.
pub(crate) fn waiters(snapshot: &Snapshot) -> Result<Vec<Waiting>, UnreadTickets> {
    let decision = policy::decide(snapshot)?;
    let mut waiters = Vec::new();
    for entry in &decision.entries {
        let (blocked, suspended) = match &entry.verdict {
            Verdict::Ready(_) => (None, false),
            Verdict::Blocked(shortfall) => (Some(decision.reason(shortfall)), false),
            Verdict::BlockedLocally(obstacle) => (Some(WaitReason::clone(obstacle)), false),
            Verdict::Suspended => (None, true),
            Verdict::Damaged | Verdict::Unreadable(_) => continue,
        };
        if let Some(ticket) = entry.waiter.ticket() {
            waiters.push(Waiting { ticket: ticket.clone(), blocked, suspended });
        }
    }
    Ok(waiters)
}
