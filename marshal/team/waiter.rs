//! A run's place in its machine's line and in the team's at once.
//!
//! It takes the team's turn only when its machine is ready too, and then the machine's. While the team
//! is in its way, it lets others on its machine pass. So it never holds one thing and waits for another.

use std::time::Duration;

use nix::poll::PollFd;

use super::error::TeamError;
use super::guard::{JointGuard, TeamSlot};
use super::link::LeaseLink;
use super::messages::{Assignment, GrantMode, LeaseReport, Order};
use super::server::Server;
use super::ticket::{Applicant, TeamGrant, excludes_others};
use crate::model::{Blocked, Moment, Problem, Ticket, Wait};
use crate::policy::{Heartbeat, RunEnd};
use crate::queue::{self, Queue, Request, WaitStatus, Waiter};
use crate::sys::{TimeLimit, fail_point};

/// How long marshal waits for the server to take a waiter into its line, or out of it.
const PATIENCE: Duration = Duration::from_secs(1);

pub(crate) struct JointWaiter {
    /// It is dropped first, so that a run that has left this machine's line has left both.
    team: Option<TeamWaiter>,
    local: Waiter,
}

/// Why a wait has ended with neither a grant nor a refusal.
pub(crate) enum WaitEnd {
    Cancelled,
    Failed(Problem),
}

struct TeamWaiter {
    queue: Queue,
    server: Server,
    timeout: Option<TimeLimit>,
    /// None until the run is in its machine's line, which settles its id.
    link: Option<LeaseLink>,
    awaits: Awaits,
    /// The warden has been told to leave, and is waited for until then.
    leaves_by: Option<Moment>,
}

enum Awaits {
    /// With what the warden was last told of the obstacle.
    Machine(Option<Blocked>),
    /// The warden has been told to take the turn.
    Answer,
    Team(Wait),
    /// The team's turn is taken.
    LocalGrant(TeamGrant),
}

impl JointWaiter {
    /// `server` is needed if the request has a need of the team's.
    pub(crate) fn new(queue: &Queue, server: Option<&Server>, request: &Request) -> Result<Self, Problem> {
        let local = Waiter::new(queue, request)?;
        let team = match (local.ticket().owner.team_needs.first(), server) {
            (None, _) => None,
            (Some(need), None) => return Err(Server::is_missing_for(need.name())),
            (Some(_), Some(server)) => Some(TeamWaiter {
                queue: queue.clone(),
                server: server.clone(),
                timeout: request.longest_wait().map(TimeLimit::new),
                link: None,
                awaits: Awaits::Machine(None),
                leaves_by: None,
            }),
        };
        Ok(Self { local, team })
    }

    /// On this machine.
    pub(crate) fn ticket(&self) -> &Ticket {
        self.local.ticket()
    }

    /// Takes its place in its machine's line, so that a slot which is about to be freed is kept for it.
    pub(crate) fn join(&mut self) {
        self.local.join();
    }

    /// The same in the team's line, after `join`. If this fails, its first look does the same.
    pub(crate) fn join_the_team(&mut self) {
        if let Some(team) = self.team.as_mut().filter(|_| self.local.is_in_line())
            && let Ok(link) = team.stand(GrantMode::Join, self.local.ticket())
        {
            link.await_by(Moment::now() + PATIENCE, |report| (*report == LeaseReport::Joined).then_some(()));
        }
    }

    /// Call it when one of its descriptors is ready, with `woken`, and at `wake_at`.
    pub(crate) fn advance(&mut self, woken: bool) -> Result<WaitStatus<JointGuard>, WaitEnd> {
        match &mut self.team {
            Some(team) => team.advance(&mut self.local, woken),
            None => Ok(self.local.advance(woken)?.map(|local| JointGuard { local, team: None })),
        }
    }

    pub(crate) fn poll_fds(&self) -> impl Iterator<Item = PollFd<'_>> {
        self.local.poll_fds().chain(self.team.as_ref().and_then(|team| team.link.as_ref()?.poll_fd()))
    }

    pub(crate) fn wake_at(&self) -> Moment {
        let Some(TeamWaiter { link: Some(link), awaits, .. }) = &self.team else {
            return self.local.wake_at();
        };
        link.wake_at().unwrap_or(match awaits {
            Awaits::Machine(_) | Awaits::LocalGrant(_) => self.local.wake_at(),
            Awaits::Answer | Awaits::Team(_) => Heartbeat::WAITER.next_after(Moment::now()),
        })
    }

    /// Takes them all out of their lines, and only then looks for whom to wake.
    pub(crate) fn leave_together<'a>(waiters: impl Iterator<Item = &'a mut Self>) {
        Waiter::leave_together(waiters.map(|waiter| {
            waiter.team.iter_mut().for_each(TeamWaiter::begin_to_leave);
            &mut waiter.local
        }));
    }
}

impl TeamWaiter {
    fn advance(&mut self, local: &mut Waiter, mut woken: bool) -> Result<WaitStatus<JointGuard>, WaitEnd> {
        while let Some(report) = self.link.as_mut().and_then(LeaseLink::take) {
            woken = true;
            match report {
                LeaseReport::Waiting(wait) => {
                    if !matches!(self.awaits, Awaits::Team(_)) {
                        local.stand_aside()?;
                    }
                    self.awaits = Awaits::Team(wait);
                }
                LeaseReport::Ready if matches!(self.awaits, Awaits::Team(_)) => {
                    self.awaits = Awaits::Machine(None)
                }
                LeaseReport::Granted(grant) => {
                    fail_point::reach("team-grant");
                    self.awaits = Awaits::LocalGrant(grant);
                }
                LeaseReport::Refused(blocked) => return Ok(WaitStatus::Refused(blocked)),
                LeaseReport::Cancelled => return Err(WaitEnd::Cancelled),
                LeaseReport::Failed(error) => return Err(error.into()),
                _ => {}
            }
        }
        if self.link.as_ref().is_some_and(LeaseLink::has_ended) {
            return Err(TeamError::NoWarden("its process is gone".to_owned()).into());
        }
        match &self.awaits {
            Awaits::Machine(_) => self.await_machine(local, woken),
            Awaits::Answer => Ok(local.idle(woken).map(|()| WaitStatus::Asleep)?),
            Awaits::Team(wait) => {
                local.idle(woken)?;
                Ok(if woken { WaitStatus::Waiting(wait.clone()) } else { WaitStatus::Asleep })
            }
            Awaits::LocalGrant(grant) => self.take_local_grant(local, grant.clone()),
        }
    }

    fn await_machine(&mut self, local: &mut Waiter, woken: bool) -> Result<WaitStatus<JointGuard>, WaitEnd> {
        Ok(match local.peek(woken)? {
            WaitStatus::Granted(()) => {
                self.stand(GrantMode::Take, local.ticket())?;
                self.awaits = Awaits::Answer;
                WaitStatus::Asleep
            }
            WaitStatus::Waiting(wait) => {
                self.note_held_up(&wait.blocked, local)?;
                WaitStatus::Waiting(wait)
            }
            WaitStatus::Asleep => WaitStatus::Asleep,
            WaitStatus::Refused(blocked) => WaitStatus::Refused(blocked),
        })
    }

    fn take_local_grant(
        &mut self,
        local: &mut Waiter,
        TeamGrant { lanes, variables }: TeamGrant,
    ) -> Result<WaitStatus<JointGuard>, WaitEnd> {
        let turn = local.advance_beside(lanes)?;
        let grace = excludes_others(&local.ticket().owner.team_needs).then(|| self.server.lease.grace());
        // Another has come first on this machine, while the server was asked.
        if let WaitStatus::Waiting(wait) = &turn {
            self.link.iter().for_each(|link| link.send(&Order::GiveBack));
            self.note_held_up(&wait.blocked, local)?;
        }
        Ok(turn.map(|local| JointGuard {
            local,
            team: self.link.take().map(|link| TeamSlot::new(link, variables, grace)),
        }))
    }

    fn note_held_up(&mut self, obstacle: &Blocked, local: &Waiter) -> Result<(), TeamError> {
        let obstacle = without_details(obstacle);
        if local.is_in_line() && !matches!(&self.awaits, Awaits::Machine(Some(told)) if *told == obstacle) {
            self.stand(GrantMode::HeldUp(Box::new(obstacle.clone())), local.ticket())?;
            self.awaits = Awaits::Machine(Some(obstacle));
        }
        Ok(())
    }

    /// Starts the warden, if there is none yet.
    fn stand(&mut self, stance: GrantMode, local: &Ticket) -> Result<&mut LeaseLink, TeamError> {
        let link = match self.link.take() {
            Some(link) => {
                link.send(&Order::Stand(stance));
                Ok(link)
            }
            None => LeaseLink::start(Assignment {
                server: self.server.clone(),
                applicant: Applicant::of(local, &self.queue),
                stance,
                longest_wait: self.timeout.map(TimeLimit::left),
                has_local_needs: !local.needs().is_empty(),
            }),
        };
        Ok(self.link.insert(link.map_err(|cause| TeamError::NoWarden(cause.to_string()))?))
    }

    fn begin_to_leave(&mut self) {
        if let (Some(link), None) = (&self.link, self.leaves_by) {
            link.send(&Order::Leave(RunEnd::NeverStarted));
            self.leaves_by = Some(Moment::now() + PATIENCE);
        }
    }
}

/// So that whoever looks next finds it gone. If the server is slow, the warden goes on trying.
impl Drop for TeamWaiter {
    fn drop(&mut self) {
        self.begin_to_leave();
        if let Some((link, deadline)) = self.link.as_mut().zip(self.leaves_by) {
            link.await_by(deadline, |report| matches!(report, LeaseReport::Left(_)).then_some(()));
        }
    }
}

/// Who else runs on this machine is none of the team's business, and changes too often to be written there.
fn without_details(obstacle: &Blocked) -> Blocked {
    match obstacle.clone() {
        Blocked::NotReady { resource, until, .. } => Blocked::not_ready(resource, until, None),
        exhausted @ Blocked::BudgetExhausted { .. } => exhausted,
        other => Blocked::no_capacity(other.resource(), Vec::new()),
    }
}

impl From<queue::Error> for WaitEnd {
    fn from(error: queue::Error) -> Self {
        if matches!(error, queue::Error::Cancelled) { Self::Cancelled } else { Self::Failed(error.into()) }
    }
}

impl From<TeamError> for WaitEnd {
    fn from(error: TeamError) -> Self {
        Self::Failed(error.into())
    }
}
