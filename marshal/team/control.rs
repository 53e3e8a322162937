//! Looking at the team's line, and closing, opening, spending and cancelling from outside a ticket.

use std::time::Duration;

use jiff::Timestamp;
use uuid::Uuid;

use super::error::TeamError;
use super::store::Team;
use super::ticket::Applicant;
use crate::model::{Blocked, ClosedGate, Limits, Resource, Ticket, TicketId, WindowUse, run_id};
use crate::pick::Amount;
use crate::policy::{self, Answer, BudgetWait};
use crate::queue::{Inspection, Request, waiters};
use crate::sys::since_boot;

const RECEIPT_MARGIN: Duration = Duration::from_secs(300);

const CANCEL: &str = "
    with marked as (update marshal.claims set is_cancelled = true where id = $1 returning id)
    select pg_notify('marshal', id)::text from marked";
const SET_PRIORITY: &str = "
    with moved as (update marshal.claims set priority = $2::integer where id = $1 returning id)
    select pg_notify('marshal', id)::text from moved";

/// A holder or a waiter in the team's line.
pub(crate) struct TeamRun {
    pub(crate) id: TicketId,
    /// Its job's id, or else its own.
    pub(crate) run: String,
    pub(crate) is_clean_up: bool,
    /// For how long it stands if its owner is gone.
    pub(crate) lease: Duration,
}

impl Team {
    pub(crate) fn inspect(&mut self) -> Result<Inspection, TeamError> {
        let state = self.read()?;
        let snapshot = state.snapshot(&[]);
        let waiters = waiters(&snapshot).unwrap_or_default();
        let gates = state.gates().cloned().map(Ok).collect();
        Ok(Inspection::new(snapshot, waiters, gates, Ok(state.ledger().clone())))
    }

    /// What each would wait for in the team's line, if they all joined it now.
    pub(super) fn why(&mut self, applicants: &[Applicant]) -> Result<Vec<Option<Blocked>>, TeamError> {
        let state = self.read()?;
        let claims: Vec<_> = applicants.iter().map(|it| it.claim(self.server.lease, state.now)).collect();
        let arrivals: Vec<Ticket> =
            applicants.iter().zip(&claims).map(|(it, claim)| claim.ticket(it.id, it.priority)).collect();
        let obstacle = |(ticket, claim)| match state.answer(ticket, claim, &arrivals, None) {
            Answer::Wait(delay) => Some(delay.wait.blocked),
            Answer::Refuse(blocked) => Some(blocked),
            Answer::Admit(_) | Answer::Unreadable(_) | Answer::NotInLine => None,
        };
        Ok(arrivals.iter().zip(&claims).map(obstacle).collect())
    }

    /// Which of the requests would wait for a budget of the team's, if they were made one after another.
    pub(crate) fn budget_waits(&mut self, requests: &[Request]) -> Result<Vec<BudgetWait>, TeamError> {
        let steps: Vec<_> =
            requests.iter().map(|request| (request.sides().1, request.longest_wait())).collect();
        let state = self.read()?;
        Ok(policy::budget_waits(state.ledger().clone(), &steps, state.now.wall))
    }

    /// Returns its end, by the server's clock.
    pub(crate) fn close(
        &mut self,
        resource: &Resource,
        length: Option<Duration>,
        reason: Option<String>,
    ) -> Result<Option<Timestamp>, TeamError> {
        self.change(None, |state| {
            let gate = ClosedGate::new(resource.clone(), state.now.wall, length, reason.clone());
            let until = gate.until;
            state.set_gate(resource, Some(gate));
            until
        })
    }

    /// Says whether the resource was closed.
    pub(crate) fn reopen(&mut self, resource: &Resource) -> Result<bool, TeamError> {
        // After a lost reply, the second attempt finds it open.
        let mut was_closed = false;
        self.change(None, |state| was_closed |= state.set_gate(resource, None)).map(|()| was_closed)
    }

    /// Adds to the actual cost of the first of the runs `around` the caller that has the budget. With none
    /// it debits the budget, and returns its windows. However often it must ask, it counts once.
    pub(crate) fn spend(
        &mut self,
        around: &[TicketId],
        resource: &Resource,
        limits: &Limits,
        amount: Amount,
    ) -> Result<Option<Vec<WindowUse>>, TeamError> {
        let (receipt, lease, mut is_reported) = (Uuid::new_v4(), self.server.lease, false);
        let (gives_up_at, receipt_stays) = (since_boot() + lease.length(), lease.length() + RECEIPT_MARGIN);
        loop {
            let result = self.change(None, |state| {
                // After a sleep of the machine, the receipt may be gone.
                let now = (since_boot() < gives_up_at + RECEIPT_MARGIN / 2).then_some(state.now.wall)?;
                if let Some(ledger) = state.ledger_once(receipt, resource, receipt_stays) {
                    is_reported = ledger.report(around, &resource.name, amount).is_some();
                    if !is_reported {
                        ledger.charge(resource, limits, amount, now);
                    }
                }
                Some((!is_reported).then(|| state.ledger().usages(resource, limits, now)))
            });
            let result = result.and_then(|windows| windows.ok_or_else(|| self.down("it timed out")));
            // A step has nobody to ask again for it, and a write with no reply must not be left in doubt.
            let is_worth_repeating = !around.is_empty() || self.has_written();
            if !(is_worth_repeating
                && result.as_ref().is_err_and(TeamError::is_down)
                && since_boot() < gives_up_at)
            {
                return result;
            }
            std::thread::sleep(lease.retry_pause());
        }
    }

    pub(crate) fn runs(&mut self) -> Result<Vec<TeamRun>, TeamError> {
        let state = self.read()?;
        let runs = state.live().filter_map(|(row, claim)| {
            let claim = claim?;
            let run = run_id(claim.owner.job, &row.id.to_string());
            Some(TeamRun {
                id: row.id,
                run,
                is_clean_up: claim.owner.is_clean_up,
                lease: claim.lease.length(),
            })
        });
        Ok(runs.collect())
    }

    /// A waiter is out of line at once. A holder stays until its command has ended, or its lease has lapsed.
    pub(crate) fn ask_to_cancel(&mut self, id: TicketId) -> Result<(), TeamError> {
        self.query(CANCEL, &[&id.to_string()]).map(drop)
    }

    pub(crate) fn move_to_front(&mut self, id: TicketId) -> Result<(), TeamError> {
        let line = self.read()?.snapshot(&[]).line;
        let (own, others): (Vec<_>, Vec<_>) =
            line.iter().map(|waiter| waiter.name).partition(|name| name.id == id);
        let Some(own) = own.first() else { return Ok(()) };
        let priority = policy::front_priority(own.seniority(), others.iter().map(|name| name.seniority()));
        self.query(SET_PRIORITY, &[&id.to_string(), &priority.to_string()]).map(drop)
    }
}
