//! One interface to this machine's queue and the team's, for commands that hold no ticket.
//!
//! Waiting is not part of it: the two waiters fail in different ways, so `waiter.rs` drives each by itself.

use std::time::Duration;

use jiff::Timestamp;

use super::error::TeamError;
use super::server::Server;
use super::store::TeamClient;
use super::ticket::TeamRequest;
use crate::model::{ClosedGate, Limits, Problem, Resource, Result, Ticket, TicketId, WaitReason, WindowUse};
use crate::pick::Amount;
use crate::policy::BudgetWait;
use crate::queue::places::NewPlace;
use crate::queue::{Inspection, Queue, Request};

/// What can be asked of a queue from outside. Each queue answers only for the needs that are its own.
pub(crate) trait ResourceQueue {
    /// Reads every holder, waiter, gate and budget.
    fn inspect(&mut self) -> Result<Inspection>;

    /// What each request would wait for, if they were all made now.
    fn why(&mut self, requests: &[Request]) -> Result<Vec<Option<WaitReason>>>;

    /// Which of the requests would wait for a budget, if they were made one after another.
    fn budget_waits(&mut self, requests: &[Request]) -> Result<Vec<BudgetWait>>;

    /// Closes a resource's gate, and returns the time at which it opens by itself.
    fn close(
        &mut self,
        resource: &Resource,
        length: Option<Duration>,
        reason: Option<String>,
    ) -> Result<Option<Timestamp>>;

    /// Opens a resource's gate, and says whether it was closed.
    fn reopen(&mut self, resource: &Resource) -> Result<bool>;

    /// Adds `amount` to the cost of the nearest of the `ancestors` that has this budget. If none has it,
    /// the budget is debited directly.
    fn spend(
        &mut self,
        ancestors: &[TicketId],
        resource: &Resource,
        limits: &Limits,
        amount: Amount,
    ) -> Result<Spent>;
}

/// Where a `spend` was entered.
pub(crate) enum Spent {
    /// It was added to the cost of a run that the caller is inside.
    Reported,
    /// It was debited at once, and these are the budget's windows afterwards.
    Debited(Vec<WindowUse>),
}

/// The team's queue, as seen from this machine.
pub(crate) struct TeamQueue {
    team: TeamClient,
    local: Queue,
    /// Why the last question failed. `why` does not ask again then, since each try may take seconds.
    failure: Option<TeamError>,
}

/// This machine's queue, and the team's if a server is set.
pub(crate) struct Queues(Vec<Box<dyn ResourceQueue>>);

/// Returns the queue that `resource` belongs to. `server` is called only for a resource of the team's.
pub(crate) fn queue_of(
    resource: &Resource,
    local: Queue,
    server: impl FnOnce() -> Result<Option<Server>>,
) -> Result<Box<dyn ResourceQueue>> {
    if !resource.is_team_wide() {
        return Ok(Box::new(local));
    }
    let server = server()?.ok_or_else(|| Server::missing_for(&resource.name))?;
    Ok(Box::new(TeamQueue::new(server, local)))
}

impl Queues {
    pub(crate) fn new(local: &Queue, server: Option<Server>) -> Self {
        let mut queues: Vec<Box<dyn ResourceQueue>> = vec![Box::new(local.clone())];
        if let Some(server) = server {
            queues.push(Box::new(TeamQueue::new(server, local.clone())));
        }
        Self(queues)
    }

    /// What each request would wait for. A local reason comes first, as it does for a run that may not wait.
    pub(crate) fn why(&mut self, requests: &[Request]) -> Result<Vec<Option<WaitReason>>> {
        let mut reasons = vec![None; requests.len()];
        for queue in &mut self.0 {
            for (first, found) in reasons.iter_mut().zip(queue.why(requests)?) {
                *first = first.take().or(found);
            }
        }
        Ok(reasons)
    }

    /// Which of the requests would wait for a budget in either queue, in the order of the requests.
    pub(crate) fn budget_waits(&mut self, requests: &[Request]) -> Result<Vec<BudgetWait>> {
        let mut waits = Vec::new();
        for queue in &mut self.0 {
            waits.extend(queue.budget_waits(requests)?);
        }
        waits.sort_by_key(|wait| wait.index);
        Ok(waits)
    }
}

impl ResourceQueue for Queue {
    fn inspect(&mut self) -> Result<Inspection> {
        Ok(Queue::inspect(self)?)
    }

    fn why(&mut self, requests: &[Request]) -> Result<Vec<Option<WaitReason>>> {
        Ok(Queue::why(self, requests)?)
    }

    fn budget_waits(&mut self, requests: &[Request]) -> Result<Vec<BudgetWait>> {
        Ok(Queue::budget_waits(self, requests)?)
    }

    fn close(
        &mut self,
        resource: &Resource,
        length: Option<Duration>,
        reason: Option<String>,
    ) -> Result<Option<Timestamp>> {
        let gate = ClosedGate::new(resource.clone(), Timestamp::now(), length, reason);
        let until = gate.until;
        Queue::close(self, gate)?;
        Ok(until)
    }

    fn reopen(&mut self, resource: &Resource) -> Result<bool> {
        Ok(Queue::reopen(self, resource)?)
    }

    fn spend(
        &mut self,
        ancestors: &[TicketId],
        resource: &Resource,
        limits: &Limits,
        amount: Amount,
    ) -> Result<Spent> {
        Ok(match self.spend_inside(ancestors, &resource.name, amount)? {
            Some(_) => Spent::Reported,
            None => Spent::Debited(self.spend_directly(resource, limits, amount)?),
        })
    }
}

impl TeamQueue {
    pub(crate) fn new(server: Server, local: Queue) -> Self {
        Self { team: TeamClient::new(server), local, failure: None }
    }

    /// If the last question found the server down, returns that as a reason to wait for `resource`.
    pub(crate) fn outage(&self, resource: &str) -> Option<WaitReason> {
        self.failure.clone()?.into_wait_reason(resource).ok()
    }

    fn ask<T>(
        &mut self,
        question: impl FnOnce(&mut TeamClient) -> Result<T, TeamError>,
    ) -> Result<T, TeamError> {
        if let Some(failure) = &self.failure {
            return Err(failure.clone());
        }
        question(&mut self.team).inspect_err(|error| self.failure = Some(error.clone()))
    }

    fn change<T>(&mut self, change: impl FnOnce(&mut TeamClient) -> Result<T, TeamError>) -> Result<T> {
        change(&mut self.team).map_err(|error| match error {
            TeamError::Down { .. } if self.team.has_written() => Problem::from(error)
                .help("it may have taken effect anyway; look at `cargo marshal status` before you repeat it"),
            _ => error.into(),
        })
    }
}

impl ResourceQueue for TeamQueue {
    fn inspect(&mut self) -> Result<Inspection> {
        // `status --watch` asks again and again, and must notice when the server is back.
        self.failure = None;
        Ok(self.ask(TeamClient::inspect)?)
    }

    fn why(&mut self, requests: &[Request]) -> Result<Vec<Option<WaitReason>>> {
        if requests.iter().all(|request| request.local_and_team_needs().1.is_empty()) {
            return Ok(vec![None; requests.len()]);
        }
        let issue = |request| self.local.new_ticket(request, NewPlace::Ignore);
        let tickets: Vec<Ticket> = requests.iter().map(issue).collect::<Result<_, _>>()?;
        let team_requests: Vec<_> =
            tickets.iter().map(|ticket| TeamRequest::new(ticket, &self.local)).collect();
        match self.ask(|team| team.why(&team_requests)) {
            Err(error) if error.is_down() => {
                let outage = |ticket: &Ticket| self.outage(ticket.owner.team_needs.first()?.name());
                Ok(tickets.iter().map(outage).collect())
            }
            reasons => Ok(reasons?),
        }
    }

    fn budget_waits(&mut self, requests: &[Request]) -> Result<Vec<BudgetWait>> {
        if !requests
            .iter()
            .flat_map(|request| request.local_and_team_needs().1)
            .any(|need| need.limits.is_budget())
        {
            return Ok(Vec::new());
        }
        match self.ask(|team| team.budget_waits(requests)) {
            // Each step then waits for the server when it is its turn.
            Err(error) if error.is_down() => Ok(Vec::new()),
            waits => Ok(waits?),
        }
    }

    fn close(
        &mut self,
        resource: &Resource,
        length: Option<Duration>,
        reason: Option<String>,
    ) -> Result<Option<Timestamp>> {
        self.change(|team| team.close(resource, length, reason))
    }

    fn reopen(&mut self, resource: &Resource) -> Result<bool> {
        self.change(|team| team.reopen(resource))
    }

    fn spend(
        &mut self,
        ancestors: &[TicketId],
        resource: &Resource,
        limits: &Limits,
        amount: Amount,
    ) -> Result<Spent> {
        let windows = self.change(|team| team.spend(ancestors, resource, limits, amount))?;
        Ok(windows.map_or(Spent::Reported, Spent::Debited))
    }
}
