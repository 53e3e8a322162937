//! What requests would wait for on this machine and in the team's line, without joining either.

use super::error::TeamError;
use super::server::Server;
use super::store::Team;
use super::ticket::Applicant;
use crate::model::{Blocked, Result, Ticket};
use crate::policy::BudgetWait;
use crate::queue::places::Sighting;
use crate::queue::{Queue, Request};

/// The server is asked only about requests with a need of the team's.
pub(crate) struct BothQueues<'a> {
    queue: &'a Queue,
    team: Option<Team>,
    /// Once it is found down it is not asked again, since each time may take seconds.
    outage: Option<TeamError>,
}

impl<'a> BothQueues<'a> {
    pub(crate) fn new(queue: &'a Queue, server: Option<Server>) -> Self {
        Self { queue, team: server.map(Team::new), outage: None }
    }

    /// If they were all made now. The machine's obstacle comes first, as it does for a run that may not wait.
    pub(crate) fn why(&mut self, requests: &[Request]) -> Result<Vec<Option<Blocked>>> {
        let mut obstacles = self.queue.why(requests)?;
        if requests.iter().all(|request| request.sides().1.is_empty()) {
            return Ok(obstacles);
        }
        let issue = |request| self.queue.issue(request, Sighting::Forgotten);
        let tickets: Vec<Ticket> = requests.iter().map(issue).collect::<Result<_, _>>()?;
        let applicants: Vec<_> = tickets.iter().map(|ticket| Applicant::of(ticket, self.queue)).collect();
        let of_the_team = match self.ask(|team| team.why(&applicants)) {
            Ok(found) => found,
            Err(error) => {
                let firsts = tickets.iter().map(|ticket| ticket.owner.team_needs.first());
                let obstacles = firsts.map(|need| need.map(|need| error.clone().into_obstacle(need.name())));
                obstacles.map(Option::transpose).collect::<Result<_, _>>()?
            }
        };
        obstacles.iter_mut().zip(of_the_team).for_each(|(first, second)| *first = first.take().or(second));
        Ok(obstacles)
    }

    /// Which of them would wait for a budget, if they were made one after another.
    pub(crate) fn budget_waits(&mut self, requests: &[Request]) -> Result<Vec<BudgetWait>> {
        let mut waits = self.queue.budget_waits(requests)?;
        if requests.iter().flat_map(|request| request.sides().1).any(|need| need.limits.is_budget()) {
            match self.ask(|team| team.budget_waits(requests)) {
                Err(error) if error.is_down() => {}
                found => waits.extend(found?),
            }
        }
        waits.sort_by_key(|wait| wait.index);
        Ok(waits)
    }

    fn ask<T: Default>(
        &mut self,
        question: impl FnOnce(&mut Team) -> Result<T, TeamError>,
    ) -> Result<T, TeamError> {
        let Some(team) = &mut self.team else { return Ok(T::default()) };
        self.outage
            .clone()
            .map_or_else(|| question(team), Err)
            .inspect_err(|error| self.outage = Some(error.clone()))
    }
}
