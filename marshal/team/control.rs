//! What commands without a ticket do on the team's server: inspect, close, open, spend, cancel and bump.

use std::time::Duration;

use jiff::Timestamp;
use uuid::Uuid;

use super::error::TeamError;
use super::store::TeamClient;
use super::ticket::TeamRequest;
use crate::model::{ClosedGate, Limits, Resource, Ticket, TicketId, WaitReason, WindowUse, run_id};
use crate::pick::Amount;
use crate::policy::{self, Answer, BudgetWait};
use crate::queue::{Inspection, Request, waiters};
use crate::sys::{Backoff, since_boot};

/// A receipt outlasts the retries of its `spend` by this much, which allows for slow statements.
const RECEIPT_MARGIN: Duration = Duration::from_secs(300);

const CANCEL: &str = "
    with marked as (update marshal.claims set is_cancelled = true where id = $1 returning id)
    select pg_notify('marshal', id)::text from marked";
const SET_PRIORITY: &str = "
    with moved as (update marshal.claims set priority = $2::integer where id = $1 returning id)
    select pg_notify('marshal', id)::text from moved";

/// A holder or a waiter in the team's queue.
pub(crate) struct TeamRun {
    pub(crate) id: TicketId,
    /// The id of its job, or its own id if it is not part of one.
    pub(crate) run_id: String,
    pub(crate) is_clean_up: bool,
    /// How long its ticket stays on the server if its owner is gone.
    pub(crate) lease: Duration,
}

impl TeamClient {
    pub(crate) fn inspect(&mut self) -> Result<Inspection, TeamError> {
        let state = self.read()?;
        let snapshot = state.snapshot(&[]);
        let waiters = waiters(&snapshot).unwrap_or_default();
        let gates = state.gates().cloned().map(Ok).collect();
        Ok(Inspection::new(snapshot, waiters, gates, Ok(state.ledger().clone())))
    }

    /// What each request would wait for in the team's queue, if they all joined it now.
    pub(super) fn why(&mut self, requests: &[TeamRequest]) -> Result<Vec<Option<WaitReason>>, TeamError> {
        let state = self.read()?;
        let stored_tickets: Vec<_> =
            requests.iter().map(|request| request.to_team_ticket(self.server.lease, state.now)).collect();
        let arrivals: Vec<Ticket> = requests
            .iter()
            .zip(&stored_tickets)
            .map(|(request, stored)| stored.to_ticket(request.id, request.priority))
            .collect();
        let reason = |(ticket, stored)| match state.answer(ticket, stored, &arrivals, None) {
            Answer::Wait(delay) => Some(delay.wait.blocked),
            Answer::Refuse(blocked) => Some(blocked),
            Answer::Admit(_) | Answer::Unreadable(_) | Answer::NotQueued => None,
        };
        Ok(arrivals.iter().zip(&stored_tickets).map(reason).collect())
    }

    /// Which of the requests would wait for a budget of the team's, if they were made one after another.
    pub(crate) fn budget_waits(&mut self, requests: &[Request]) -> Result<Vec<BudgetWait>, TeamError> {
        let steps: Vec<_> = requests
            .iter()
            .map(|request| (request.local_and_team_needs().1, request.longest_wait()))
            .collect();
        let state = self.read()?;
        Ok(policy::budget_waits(state.ledger().clone(), &steps, state.now.wall))
    }

    /// Closes a gate, and returns the time at which it opens, by the server's clock.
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

    /// Adds to the actual cost of the nearest of the `ancestors` that has the budget. If none has it, this
    /// debits the budget and returns its windows. A receipt makes the amount count once, however often it
    /// is sent.
    pub(crate) fn spend(
        &mut self,
        ancestors: &[TicketId],
        resource: &Resource,
        limits: &Limits,
        amount: Amount,
    ) -> Result<Option<Vec<WindowUse>>, TeamError> {
        let receipt = Uuid::new_v4();
        let lease = self.server.lease;
        let gives_up_at = since_boot() + lease.length();
        let receipt_lifetime = lease.length() + RECEIPT_MARGIN;
        let mut is_reported = false;
        loop {
            let result = self.change(None, |state| {
                // After a sleep of the machine, the receipt may be gone.
                if since_boot() >= gives_up_at + RECEIPT_MARGIN / 2 {
                    return None;
                }
                let now = state.now.wall;
                if let Some(ledger) = state.ledger_for_receipt(receipt, resource, receipt_lifetime) {
                    is_reported = ledger.report(ancestors, &resource.name, amount).is_some();
                    if !is_reported {
                        ledger.charge(resource, limits, amount, now);
                    }
                }
                Some((!is_reported).then(|| state.ledger().usages(resource, limits, now)))
            });
            let result = result.and_then(|windows| windows.ok_or_else(|| self.down("it timed out")));
            // A step cannot retry by itself, and a write that got no reply must not be left in doubt.
            let is_worth_repeating = !ancestors.is_empty() || self.has_written();
            let is_down = result.as_ref().is_err_and(TeamError::is_down);
            if !is_down || !is_worth_repeating || since_boot() >= gives_up_at {
                return result;
            }
            Backoff::fixed(lease.retry_pause()).sleep();
        }
    }

    pub(crate) fn runs(&mut self) -> Result<Vec<TeamRun>, TeamError> {
        let state = self.read()?;
        let runs = state.live().filter_map(|(row, stored)| {
            let stored = stored?;
            let run = run_id(stored.owner.job, &row.id.to_string());
            Some(TeamRun {
                id: row.id,
                run_id: run,
                is_clean_up: stored.owner.is_clean_up,
                lease: stored.lease.length(),
            })
        });
        Ok(runs.collect())
    }

    /// Marks a ticket as cancelled. A waiter is out of the queue at once. A holder stays until its command
    /// has ended or its lease has lapsed.
    pub(crate) fn ask_to_cancel(&mut self, id: TicketId) -> Result<(), TeamError> {
        self.query(CANCEL, &[&id.to_string()]).map(drop)
    }

    pub(crate) fn move_to_front(&mut self, id: TicketId) -> Result<(), TeamError> {
        let waiting = self.read()?.snapshot(&[]).waiters;
        let (own, others): (Vec<_>, Vec<_>) =
            waiting.iter().map(|waiter| waiter.name).partition(|name| name.id == id);
        let Some(own) = own.first() else { return Ok(()) };
        let priority = policy::front_priority(own.seniority(), others.iter().map(|name| name.seniority()));
        self.query(SET_PRIORITY, &[&id.to_string(), &priority.to_string()]).map(drop)
    }
}
