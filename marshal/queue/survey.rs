//! Looking at the queue without changing it.

use std::time::Duration;

use jiff::Timestamp;

use super::gate::Gate;
use super::lanes::Lanes;
use super::ledger::{Ledger, WindowUse};
use super::line::{Line, Subject, Verdict};
use super::liveness::{self, Found};
use super::name::{Stage, TicketId, TicketName};
use super::need::Resource;
use super::ticket::Ticket;
use super::waiter::Wait;
use super::{Blocked, Error, Need, Party, Queue, Request};

/// An onlooker takes the lock to see a still picture, and does without if it is slow to come.
const LOCK_PATIENCE: Duration = Duration::from_millis(100);

pub(crate) struct Survey {
    /// Oldest first.
    pub(crate) holders: Vec<Holding>,
    /// In the order they would go.
    pub(crate) waiters: Vec<Waiting>,
    /// Live holders whose tickets are damaged.
    pub(crate) unreadable: Vec<Party>,
    pub(crate) gates: Vec<Result<Gate, Error>>,
    ledger: Result<Ledger, Error>,
}

pub(crate) struct Holding {
    pub(crate) id: TicketId,
    pub(crate) party: Party,
    pub(crate) needs: Vec<Need>,
    /// For each need, in order.
    lanes: Vec<Lanes>,
}

#[derive(Clone)]
pub(crate) struct Waiting {
    pub(crate) party: Party,
    pub(crate) needs: Vec<Need>,
    /// None if it is suspended or about to start.
    pub(crate) blocked: Option<Blocked>,
    pub(crate) suspended: bool,
}

impl Survey {
    /// How many units are in use. One that is borrowed counts once.
    pub(crate) fn held(&self, resource: &Resource) -> u64 {
        let shares = self.holders.iter().flat_map(|holder| holder.needs.iter().zip(&holder.lanes));
        Lanes::union(shares.filter(|(need, _)| need.resource == *resource).map(|(_, lanes)| lanes)).count()
    }

    pub(crate) fn usages(&self, need: &Need) -> Result<Vec<WindowUse>, &Error> {
        self.ledger.as_ref().map(|ledger| ledger.usages(need, Timestamp::now()))
    }
}

impl Holding {
    fn of(ticket: &Ticket) -> Self {
        let lanes = ticket.grant.as_ref().map(|grant| grant.lanes.clone()).unwrap_or_default();
        Self { id: ticket.id(), party: ticket.party(None), needs: ticket.shape.needs.clone(), lanes }
    }
}

impl Queue {
    pub(crate) fn survey(&self) -> Result<Survey, Error> {
        let _still = self.folder.path().exists().then(|| self.folder.lock(LOCK_PATIENCE));
        let mut line = Line::read(&self.folder, None)?;
        let waiting = |(ticket, verdict): (std::rc::Rc<Ticket>, Verdict)| Waiting {
            party: ticket.party(None),
            needs: ticket.shape.needs.clone(),
            suspended: matches!(verdict, Verdict::Suspended),
            blocked: match verdict {
                Verdict::Blocked(stuck) => Some(stuck.blocked),
                _ => None,
            },
        };
        let waiters = line.walk(Subject::Everyone)?.into_iter().map(waiting).collect();
        line.standing.holders.sort_by_key(|holder| holder.grant.as_ref().map(|grant| grant.moment));
        let now = line.books.now;
        let mut gates = Gate::read_all(&self.folder)?;
        gates.retain(|gate| gate.as_ref().ok().is_none_or(|gate| gate.is_closed(now)));
        Ok(Survey {
            holders: line.standing.holders.iter().map(|holder| Holding::of(holder)).collect(),
            waiters,
            unreadable: line.standing.unreadable.iter().map(|(_, party)| party.clone()).collect(),
            gates,
            ledger: line.books.ledger().cloned(),
        })
    }

    /// What the request would wait for if it were made now.
    pub(crate) fn why(&self, request: &Request) -> Result<Option<Wait>, Error> {
        request.check()?;
        let ticket = Ticket::new(request).map_err(|cause| self.folder.error(cause))?;
        let _still = self.folder.path().exists().then(|| self.folder.lock(LOCK_PATIENCE));
        Ok(match Line::read(&self.folder, None)?.walk(Subject::One(&ticket))?.pop() {
            Some((_, Verdict::Blocked(stuck))) => Some(Wait { blocked: stuck.blocked, place: stuck.place }),
            _ => None,
        })
    }

    /// The live holders with readable tickets.
    pub(crate) fn holders(&self) -> Result<Vec<Holding>, Error> {
        let mut holders = Vec::new();
        for name in TicketName::list(&self.folder, Stage::Held)? {
            if let Found::Live(live) = liveness::probe(&self.folder, name, Stage::Held)? {
                holders.extend(live.read().as_ref().map(Holding::of));
            }
        }
        Ok(holders)
    }

    /// The live runs that this process is inside.
    pub(crate) fn ancestors(&self) -> Result<Vec<Holding>, Error> {
        let ids = Request::new("").ancestors;
        let mut holders = if ids.is_empty() { Vec::new() } else { self.holders()? };
        holders.retain(|holder| ids.contains(&holder.id));
        Ok(holders)
    }

    /// The ticket's command, by the kernel's word. The pid is 0 from another PID namespace.
    pub(crate) fn command_pid(&self, id: TicketId) -> Result<Option<i32>, Error> {
        liveness::command_pid(&self.folder, id)
    }
}
