//! Looking at the queue without changing it.

use std::time::Duration;

use jiff::Timestamp;

use super::liveness::{self, Found};
use super::places::Sighting;
use super::snapshot_reader::SnapshotReader;
use super::{Error, Queue, Request, gates, ledger, ticket_file};
use crate::model::{Blocked, Clocks, ClosedGate, Party, Stage, Ticket, TicketId};
use crate::policy::{self, Answer, Asker, BudgetWait, Ledger, Snapshot, Unread, Unreadable, Verdict};
use crate::sys::lock::Lock;

const LOCK_TIMEOUT: Duration = Duration::from_millis(100);

/// Everything in the queue.
pub(crate) struct Inspection {
    pub(crate) now: Clocks,
    /// Oldest first.
    pub(crate) holders: Vec<Ticket>,
    /// In the order they would go.
    pub(crate) waiters: Vec<Waiting>,
    pub(crate) damaged_holders: Vec<Party>,
    /// Those that are closed now, or cannot be read.
    pub(crate) gates: Vec<Result<ClosedGate, Error>>,
    pub(crate) ledger: Result<Ledger, Error>,
}

pub(crate) struct Waiting {
    pub(crate) ticket: Ticket,
    /// None if it is suspended or about to start.
    pub(crate) blocked: Option<Blocked>,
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
        let (holders, waiters, damaged_holders, gates) = Default::default();
        Self { now, holders, waiters, damaged_holders, gates, ledger: Ok(Ledger::default()) }
    }

    /// The holders, and then the waiters.
    pub(crate) fn tickets(&self) -> impl Iterator<Item = &Ticket> {
        self.holders.iter().chain(self.waiters.iter().map(|waiter| &waiter.ticket))
    }
}

impl Queue {
    pub(crate) fn inspect(&self) -> Result<Inspection, Error> {
        let _lock = self.lock_if_free();
        let mut look = SnapshotReader::take(self.folder(), None)?;
        look.ask(|snapshot| snapshot.require(|_| true))?;
        look.include_ledger();
        let waiters = look.ask(waiters)?;
        let ledger = look.snapshot.ledger.take().map(|ledger| ledger.known);
        let ledger = ledger.ok_or_else(|| look.take_error(&Unreadable::Ledger).into());

        let now = look.snapshot.now;
        let mut gates = gates::read_all(self.folder())?;
        gates.retain(|gate| gate.as_ref().map_or(true, |gate| policy::is_closed(gate, now.wall)));
        let gates = gates.into_iter().map(|gate| gate.map_err(Error::from)).collect();
        Ok(Inspection::new(look.snapshot, waiters, gates, ledger))
    }

    /// What each request would wait for, if they were all made now.
    pub(crate) fn why(&self, requests: &[Request]) -> Result<Vec<Option<Blocked>>, Error> {
        let issue = |request| self.issue(request, Sighting::Forgotten);
        let tickets: Vec<Ticket> = requests.iter().map(issue).collect::<Result<_, _>>()?;
        let _lock = self.lock_if_free();
        let mut look = SnapshotReader::take(self.folder(), None)?;
        tickets.iter().for_each(|ticket| _ = look.include(ticket));
        let obstacle = |ticket: &Ticket| {
            let asker = Asker { id: ticket.id(), deadline: None, short_of: None, was_rung: false };
            match look.ask(|snapshot| policy::answer(snapshot, &asker))? {
                Answer::Admit(_) | Answer::NotInLine => Ok(None),
                Answer::Wait(delay) => Ok(Some(delay.wait.blocked)),
                Answer::Refuse(blocked) => Ok(Some(blocked)),
                Answer::Unreadable(record) => Err(look.take_error(&record).into()),
            }
        };
        tickets.iter().map(obstacle).collect()
    }

    /// Which of the requests would wait for a budget, if they were made one after another.
    pub(crate) fn budget_waits(&self, requests: &[Request]) -> Result<Vec<BudgetWait>, Error> {
        let mut steps: Vec<_> = requests.iter().map(|request| (request.sides().0, request.timeout)).collect();
        for need in steps.iter_mut().flat_map(|(needs, _)| needs) {
            self.identify(&mut need.resource, Sighting::Forgotten);
        }
        Ok(policy::budget_waits(ledger::read_settled(self.folder(), None)?.known, &steps, Timestamp::now()))
    }

    /// When a waiter is likely to start, if runs take their `usual_length`. It takes no lock.
    pub(crate) fn expected_start(
        &self,
        waiter: TicketId,
        usual_length: impl Fn(&Ticket) -> Option<Duration>,
    ) -> Result<Option<Timestamp>, Error> {
        let mut look = SnapshotReader::take(self.folder(), None)?;
        Ok(look.ask(|snapshot| policy::expected_start(snapshot, waiter, &usual_length))?)
    }

    /// The live holders whose tickets can be read.
    pub(crate) fn holders(&self) -> Result<Vec<Ticket>, Error> {
        let mut holders = Vec::new();
        for file in ticket_file::list(self.folder(), Stage::Held)?.tickets {
            if let Found::Live(live) = liveness::probe(self.folder(), &file)? {
                holders.extend(live.read());
            }
        }
        Ok(holders)
    }

    /// The lock keeps a snapshot consistent, but a reader neither waits long for it nor makes the folder.
    fn lock_if_free(&self) -> Option<Lock> {
        if self.path().exists() { self.lock(LOCK_TIMEOUT).ok() } else { None }
    }
}

/// In the order that they would go.
pub(crate) fn waiters(snapshot: &Snapshot) -> Result<Vec<Waiting>, Unread> {
    let decision = policy::decide(snapshot)?;
    let mut waiters = Vec::new();
    for place in &decision.places {
        let (blocked, suspended) = match &place.verdict {
            Verdict::Ready(_) => (None, false),
            Verdict::Blocked(shortfall) => (Some(decision.reason(shortfall)), false),
            Verdict::HeldUp(obstacle) => (Some(Blocked::clone(obstacle)), false),
            Verdict::Suspended => (None, true),
            Verdict::Damaged | Verdict::Unreadable(_) => continue,
        };
        waiters.extend(place.waiter.ticket().map(|ticket| Waiting {
            ticket: ticket.clone(),
            blocked,
            suspended,
        }));
    }
    Ok(waiters)
}
