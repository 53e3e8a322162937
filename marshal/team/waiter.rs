//! A run's place in its own machine's queue and in the team's at once.
//!
//! The run takes the team's grant only when its machine is ready too, and takes the local grant right
//! afterwards. While the team blocks it, it lets others on its machine pass. So it never holds one
//! resource while it waits for another.

use std::time::Duration;

use nix::poll::PollFd;

use super::departure::Departure;
use super::error::TeamError;
use super::guard::{JointGuard, TeamSlot};
use super::link::LeaseLink;
use super::messages::{GrantMode, LeaseCommand, LeaseReport, LeaseSetup};
use super::server::Server;
use super::ticket::{TeamGrant, TeamRequest, excludes_others};
use crate::model::{Moment, Problem, Ticket, Wait, WaitReason};
use crate::policy::Heartbeat;
use crate::queue::{self, Queue, Request, WaitStatus, Waiter};
use crate::sys::wake_pipe::PauseRequest;
use crate::sys::{TimeLimit, fail_point};

/// How long marshal waits for the server to add a waiter to its queue.
const JOIN_TIMEOUT: Duration = Duration::from_secs(1);

/// A waiter in this machine's queue, and in the team's if its request has a need of the team's.
pub(crate) struct JointWaiter {
    local: Waiter,
    team: Option<TeamWaiter>,
    /// Whether it lets others pass because its run is paused.
    is_paused: bool,
}

/// Why a wait has ended with neither a grant nor a refusal.
pub(crate) enum WaitError {
    Cancelled,
    Failed(Problem),
}

struct TeamWaiter {
    queue: Queue,
    server: Server,
    timeout: Option<TimeLimit>,
    /// The lease holder is started only once the run is in its machine's queue, which fixes its id.
    link: Option<LeaseLink>,
    waiting_for: WaitingFor,
    /// Set while the answer to `join_team_queue` is outstanding.
    join_deadline: Option<Moment>,
}

enum WaitingFor {
    /// This machine's resources. The value is the reason that the lease holder was last told.
    LocalQueue(Option<WaitReason>),
    /// The lease holder's answer, after it was told to take the grant.
    Answer,
    TeamQueue(Wait),
    /// The local grant, now that the team's has been taken.
    LocalGrant(TeamGrant),
}

impl JointWaiter {
    /// Makes a waiter that is in no queue yet. A request with a need of the team's requires a `server`.
    pub(crate) fn new(queue: &Queue, server: Option<&Server>, request: &Request) -> Result<Self, Problem> {
        let local = Waiter::new(queue, request)?;
        let team = match (local.ticket().owner.team_needs.first(), server) {
            (None, _) => None,
            (Some(need), None) => return Err(Server::missing_for(need.name())),
            (Some(_), Some(server)) => Some(TeamWaiter {
                queue: queue.clone(),
                server: server.clone(),
                timeout: request.longest_wait().map(TimeLimit::new),
                link: None,
                waiting_for: WaitingFor::LocalQueue(None),
                join_deadline: None,
            }),
        };
        Ok(Self { local, team, is_paused: false })
    }

    /// The run's ticket on this machine.
    pub(crate) fn ticket(&self) -> &Ticket {
        self.local.ticket()
    }

    /// Joins this machine's queue without asking for a grant, so that a slot which is about to be freed is
    /// reserved for this waiter. If that fails, the first `advance` joins.
    pub(crate) fn join_local_queue(&mut self) {
        self.local.enqueue();
    }

    /// Begins to join the team's queue in the same way. Call it after `join_local_queue`.
    pub(crate) fn join_team_queue(&mut self) {
        if let Some(team) = &mut self.team
            && self.local.is_queued()
            && team.set_mode(GrantMode::Join, self.local.ticket()).is_ok()
        {
            team.join_deadline = Some(Moment::now() + JOIN_TIMEOUT);
        }
    }

    /// Checks whether the lease holder has answered `join_team_queue`, or has run out of time to.
    pub(crate) fn update_join(&mut self) {
        if let Some(TeamWaiter { link: Some(link), join_deadline, .. }) = &mut self.team {
            let reports = &mut link.reports;
            join_deadline
                .take_if(|due| reports.has_message() || reports.is_closed() || *due <= Moment::now());
        }
    }

    /// While the answer to `join_team_queue` is outstanding, returns what to poll for it and until when.
    pub(crate) fn pending_join(&self) -> Option<(PollFd<'_>, Moment)> {
        let team = self.team.as_ref()?;
        Some((team.link.as_ref()?.poll_fd()?, team.join_deadline?))
    }

    /// Moves the wait along. Call it at `wake_at`, and with `woken` when one of `poll_fds` is ready.
    pub(crate) fn advance(&mut self, woken: bool) -> Result<WaitStatus<JointGuard>, WaitError> {
        let woken = std::mem::take(&mut self.is_paused) || woken;
        match &mut self.team {
            Some(team) => team.advance(&mut self.local, woken),
            None => Ok(self.local.advance(woken)?.map(|local| JointGuard { local, team: None })),
        }
    }

    /// Keeps the run's place in both queues, and lets others pass it. Call this in place of `advance` while the run
    /// is paused.
    pub(crate) fn stay_paused(&mut self, woken: bool) -> Result<(), WaitError> {
        if !self.local.is_queued() {
            // Without a ticket, nobody could resume the run.
            self.local.enqueue();
            self.is_paused = false;
        }
        if !std::mem::replace(&mut self.is_paused, true) {
            self.local.let_others_pass()?;
            if let Some(team) = &mut self.team {
                team.pause();
            }
        }
        if let Some(team) = &mut self.team {
            team.read_reports_while_paused()?;
        }
        Ok(self.local.handle_messages(woken)?)
    }

    pub(crate) fn take_pause_request(&mut self) -> Option<PauseRequest> {
        self.local.take_pause_request()
    }

    pub(crate) fn poll_fds(&self) -> impl Iterator<Item = PollFd<'_>> {
        self.local.poll_fds().chain(self.team.as_ref().and_then(|team| team.link.as_ref()?.poll_fd()))
    }

    pub(crate) fn wake_at(&self) -> Moment {
        match self.team.as_ref().map(|team| &team.waiting_for) {
            _ if self.is_paused => Heartbeat::WAITER.next_after(Moment::now()),
            Some(WaitingFor::Answer | WaitingFor::TeamQueue(_)) => {
                Heartbeat::WAITER.next_after(Moment::now())
            }
            Some(WaitingFor::LocalQueue(_) | WaitingFor::LocalGrant(_)) | None => self.local.wake_at(),
        }
    }

    /// Takes all the waiters out of this machine's queue, and only then works out whom to wake.
    pub(crate) fn leave_local_queue_together<'a>(waiters: impl Iterator<Item = &'a mut Self>) {
        Waiter::leave_together(waiters.map(|waiter| &mut waiter.local));
    }

    /// Begins to leave both queues. A waiter that has been granted has nothing left to leave.
    pub(crate) fn leave(self) -> Departure {
        Departure::of_waiter(self.local, self.team.and_then(|team| team.link))
    }
}

impl TeamWaiter {
    fn advance(&mut self, local: &mut Waiter, mut woken: bool) -> Result<WaitStatus<JointGuard>, WaitError> {
        while let Some(report) = self.link.as_mut().and_then(|link| link.reports.try_receive()) {
            woken = true;
            let was_blocked_by_team = matches!(self.waiting_for, WaitingFor::TeamQueue(_));
            match report {
                LeaseReport::Waiting(wait) => {
                    if !was_blocked_by_team {
                        tracing::debug!(reason = wait.blocked.kind(), "waiting in the team's queue");
                        local.let_others_pass()?;
                    }
                    self.waiting_for = WaitingFor::TeamQueue(wait);
                }
                LeaseReport::Ready if was_blocked_by_team => self.waiting_for = WaitingFor::LocalQueue(None),
                LeaseReport::Granted(grant) => {
                    fail_point::reach("team-grant");
                    tracing::debug!(variables = ?grant.variables, "granted by the team's queue");
                    self.waiting_for = WaitingFor::LocalGrant(grant);
                }
                LeaseReport::Refused(blocked) => return Ok(WaitStatus::Refused(blocked)),
                LeaseReport::Cancelled => return Err(WaitError::Cancelled),
                LeaseReport::Failed(error) => return Err(error.into()),
                _ => {}
            }
        }
        if self.link.as_ref().is_some_and(|link| link.reports.is_closed()) {
            return Err(TeamError::NoLeaseHolder("its process is gone".to_owned()).into());
        }
        // While the team is in the way, only the lease holder enforces the time-out.
        if let (Some(link), WaitingFor::Answer | WaitingFor::TeamQueue(_)) = (&self.link, &self.waiting_for) {
            link.resume_if_stopped();
        }
        match &self.waiting_for {
            WaitingFor::LocalQueue(_) => self.check_local_queue(local, woken),
            WaitingFor::Answer => {
                local.handle_messages(woken)?;
                Ok(WaitStatus::Asleep)
            }
            WaitingFor::TeamQueue(wait) => {
                local.handle_messages(woken)?;
                Ok(if woken { WaitStatus::Waiting(wait.clone()) } else { WaitStatus::Asleep })
            }
            WaitingFor::LocalGrant(grant) => self.take_local_grant(local, grant.clone()),
        }
    }

    /// Lets others pass in the team's queue, and gives back a grant that the run has not used yet.
    fn pause(&mut self) {
        let before = std::mem::replace(&mut self.waiting_for, WaitingFor::LocalQueue(None));
        let Some(link) = &self.link else { return };
        if matches!(before, WaitingFor::LocalGrant(_)) {
            link.send(LeaseCommand::GiveBack);
        }
        link.send(LeaseCommand::SetMode(GrantMode::Paused));
    }

    /// Acts on what cannot wait. A grant may have been made before the lease holder learned of the pause.
    fn read_reports_while_paused(&mut self) -> Result<(), WaitError> {
        while let Some(report) = self.link.as_mut().and_then(|link| link.reports.try_receive()) {
            match report {
                LeaseReport::Granted(grant) => {
                    self.waiting_for = WaitingFor::LocalGrant(grant);
                    self.pause();
                }
                // The lease holder has left the queue. Another joins it when the run is resumed.
                LeaseReport::Refused(_) => self.link = None,
                LeaseReport::Cancelled => return Err(WaitError::Cancelled),
                LeaseReport::Failed(error) => return Err(error.into()),
                _ => {}
            }
        }
        Ok(())
    }

    /// Asks the team for the grant once this machine could give its own.
    fn check_local_queue(
        &mut self,
        local: &mut Waiter,
        woken: bool,
    ) -> Result<WaitStatus<JointGuard>, WaitError> {
        Ok(match local.advance_without_taking(woken)? {
            WaitStatus::Granted(()) => {
                self.set_mode(GrantMode::Take, local.ticket())?;
                self.waiting_for = WaitingFor::Answer;
                WaitStatus::Asleep
            }
            WaitStatus::Waiting(wait) => {
                self.report_blocked_locally(&wait.blocked, local)?;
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
    ) -> Result<WaitStatus<JointGuard>, WaitError> {
        let status = local.advance_with_team_lanes(lanes)?;
        // Another run came first on this machine while the server was being asked.
        if let (WaitStatus::Waiting(wait), Some(link)) = (&status, &self.link) {
            link.send(LeaseCommand::GiveBack);
            self.report_blocked_locally(&wait.blocked, local)?;
        }
        let grace = excludes_others(&local.ticket().owner.team_needs).then(|| self.server.lease.grace());
        Ok(status.map(|local| JointGuard {
            local,
            team: self.link.take().map(|link| TeamSlot::new(link, variables, grace)),
        }))
    }

    /// Tells the team what the run waits for on its own machine, which decides whether others there may
    /// pass it.
    fn report_blocked_locally(&mut self, reason: &WaitReason, local: &Waiter) -> Result<(), TeamError> {
        let reason = without_details(reason);
        let is_known = matches!(&self.waiting_for, WaitingFor::LocalQueue(Some(known)) if *known == reason);
        if local.is_queued() && !is_known {
            self.set_mode(GrantMode::BlockedLocally(Box::new(reason.clone())), local.ticket())?;
            self.waiting_for = WaitingFor::LocalQueue(Some(reason));
        }
        Ok(())
    }

    /// Tells the lease holder the mode, and starts the lease holder if there is none yet.
    fn set_mode(&mut self, mode: GrantMode, local: &Ticket) -> Result<(), TeamError> {
        if let Some(link) = &self.link {
            link.send(LeaseCommand::SetMode(mode));
            return Ok(());
        }
        let link = LeaseLink::start(LeaseSetup {
            server: self.server.clone(),
            request: TeamRequest::new(local, &self.queue),
            mode,
            longest_wait: self.timeout.map(TimeLimit::left),
            has_local_needs: !local.needs().is_empty(),
        });
        self.link = Some(link.map_err(|cause| TeamError::NoLeaseHolder(cause.to_string()))?);
        Ok(())
    }
}

/// Leaves out who else runs on this machine. That is private, and changes too often to write to the server.
fn without_details(reason: &WaitReason) -> WaitReason {
    match reason {
        WaitReason::BudgetExhausted { .. } => reason.clone(),
        _ if reason.is_unavailable() => WaitReason::Closed {
            resource: reason.resource().to_owned(),
            until: reason.known_end(),
            reason: None,
        },
        _ => WaitReason::full(reason.resource(), Vec::new()),
    }
}

impl From<queue::Error> for WaitError {
    fn from(error: queue::Error) -> Self {
        if matches!(error, queue::Error::Cancelled) { Self::Cancelled } else { Self::Failed(error.into()) }
    }
}

impl From<TeamError> for WaitError {
    fn from(error: TeamError) -> Self {
        Self::Failed(error.into())
    }
}
