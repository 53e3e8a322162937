//! The warden's thread that talks to the server: it waits in line, renews the lease, and leaves.

use std::io;
use std::sync::mpsc::{Receiver, Sender};
use std::time::Duration;

use nix::sys::signal::SigSet;
use nix::unistd::Pid;

use super::error::TeamError;
use super::lease_deadline::LeaseDeadline;
use super::messages::{Assignment, GrantMode, LeaseReport, send};
use super::state::TeamState;
use super::store::{PATIENCE, Renewal, Team};
use super::ticket::{Applicant, TeamTicket};
use crate::model::{Blocked, Moment, Wait, between};
use crate::policy::{Answer, Lease, RunEnd};
use crate::process::tree::has_stopped;
use crate::sys::{TimeLimit, since_boot};

/// How often a stopped marshal is checked on.
const RESUME_CHECK: Duration = Duration::from_millis(250);
const FIRST_RETRY: Duration = Duration::from_millis(50);
/// How long it goes on trying to leave. A claim with no debit is not worth more than its lease.
const LONGEST_LEAVING: Duration = Duration::from_secs(600);

/// What makes the envoy act before its time.
pub(super) enum Prompt {
    Stand(GrantMode),
    GiveBack,
    Leave(RunEnd),
    Notice,
}

pub(super) struct LeaseClient {
    team: Team,
    prompts: Receiver<Prompt>,
    hold: LeaseDeadline,
    lease: Lease,
    place: TeamPlace,
    retry_pause: Duration,
}

/// The run's side of each decision.
struct TeamPlace {
    applicant: Applicant,
    marshal: Pid,
    stance: GrantMode,
    has_local_needs: bool,
    timeout: Option<TimeLimit>,
    /// As a waiter, from the first time that the server's clock was seen.
    claim: Option<TeamTicket>,
    /// The grant that was last sent to the server, and the time since boot from before that.
    sent_grant: Option<(TeamTicket, Duration)>,
}

/// What one look at the line came to.
struct TeamReading {
    report: LeaseReport,
    /// The time since boot, from before the write.
    at: Duration,
    /// When the budget resets or the gate opens.
    obstacle_ends: Option<Duration>,
}

impl LeaseClient {
    /// `notices` leads to `prompts`.
    pub(super) fn new(
        assignment: Assignment,
        marshal: Pid,
        hold: LeaseDeadline,
        (notices, prompts): (Sender<Prompt>, Receiver<Prompt>),
    ) -> Self {
        let Assignment { server, applicant, stance, longest_wait, has_local_needs } = assignment;
        let (lease, own) = (server.lease, applicant.id.to_string());
        let team = Team::new(server).listening(move |woken| {
            if woken == own {
                let _ = notices.send(Prompt::Notice);
            }
        });
        let timeout = longest_wait.map(TimeLimit::new);
        let place =
            TeamPlace { applicant, marshal, stance, has_local_needs, timeout, claim: None, sent_grant: None };
        Self { team, prompts, hold, lease, place, retry_pause: FIRST_RETRY }
    }

    pub(super) fn run(mut self) {
        let end = loop {
            if let Some(end) = self.wait().or_else(|| self.keep()) {
                break end;
            }
        };
        self.leave(end);
    }

    /// None once it has the grant.
    fn wait(&mut self) -> Option<RunEnd> {
        let (mut told, mut look_at, mut is_stopped) = (None, Moment::now(), false);
        self.team.patience = PATIENCE;
        loop {
            let pause = look_at.since(Moment::now());
            let first =
                self.prompts.recv_timeout(if is_stopped { pause.min(RESUME_CHECK) } else { pause }).ok();
            let was_stopped = std::mem::replace(&mut is_stopped, has_stopped(self.place.marshal));
            if first.is_none() && was_stopped == is_stopped && Moment::now() < look_at {
                continue;
            }
            for prompt in first.into_iter().chain(self.prompts.try_iter()) {
                match prompt {
                    Prompt::Stand(stance) => (self.place.stance, told) = (stance, None),
                    Prompt::Leave(_) => return Some(RunEnd::NeverStarted),
                    Prompt::GiveBack | Prompt::Notice => {}
                }
            }
            let (report, pause) = self.look(is_stopped);
            look_at = Moment::now() + pause;
            // A stopped marshal reads nothing, and its pipe would fill.
            let can_wait = is_stopped && matches!(report, LeaseReport::Waiting(_) | LeaseReport::Ready);
            if !can_wait && told.as_ref() != Some(&report) {
                tell(told.insert(report.clone()));
                // Marshal stands aside when it hears this, and not before.
                if matches!(report, LeaseReport::Waiting(_)) && self.place.has_local_needs {
                    self.place.stance = GrantMode::Ask;
                }
            }
            match report {
                LeaseReport::Granted(_) => return None,
                LeaseReport::Joined | LeaseReport::Waiting(_) | LeaseReport::Ready => {}
                _ => return Some(RunEnd::NeverStarted),
            }
        }
    }

    /// Returns as well how long it may sleep.
    fn look(&mut self, is_stopped: bool) -> (LeaseReport, Duration) {
        let (place, lease) = (&mut self.place, self.lease);
        let found =
            self.team.change(Some(place.applicant.id), |state| place.decide(state, lease, is_stopped));
        let left = place.left(is_stopped);
        let (report, pause) =
            match found.map_err(|error| error.into_obstacle(place.applicant.first_resource())) {
                Ok(TeamReading { report, at, obstacle_ends }) => {
                    if matches!(report, LeaseReport::Granted(_)) {
                        self.hold.begin(at + lease.safe_for());
                    }
                    self.retry_pause = FIRST_RETRY;
                    (report, obstacle_ends.map_or(lease.poll_pause(), |end| end.min(lease.poll_pause())))
                }
                Err(Ok(blocked)) if left == Some(Duration::ZERO) => {
                    (LeaseReport::Refused(blocked), Duration::ZERO)
                }
                Err(Ok(blocked)) => (LeaseReport::Waiting(Wait { blocked, place: 1 }), self.next_retry()),
                Err(Err(error)) => (LeaseReport::Failed(error), Duration::ZERO),
            };
        match report {
            LeaseReport::Waiting(_) | LeaseReport::Ready if self.place.stance == GrantMode::Join => {
                (LeaseReport::Joined, pause)
            }
            LeaseReport::Waiting(_) => (report, left.map_or(pause, |left| left.min(pause))),
            _ => (report, pause),
        }
    }

    /// None if the grant is given back.
    fn keep(&mut self) -> Option<RunEnd> {
        // A dead connection must be found out while there is time to make another.
        self.team.patience = PATIENCE.min(self.lease.length() / 4);
        let mut pause = self.lease.renewal_pause();
        loop {
            match self.prompts.recv_timeout(pause) {
                Ok(Prompt::Stand(stance)) => self.place.stance = stance,
                Ok(Prompt::GiveBack) => {
                    self.place.stance = GrantMode::Ask;
                    return None;
                }
                Ok(Prompt::Leave(end)) => return Some(end),
                Ok(Prompt::Notice) | Err(_) => pause = self.renew(),
            }
        }
    }

    /// Returns the pause until the next time.
    fn renew(&mut self) -> Duration {
        let sent = since_boot();
        match self.team.renew(self.place.applicant.id) {
            Ok(Renewal::Lapsed) => self.hold.end_now(),
            Ok(renewal) => {
                self.hold.extend(sent + self.lease.safe_for());
                if renewal == Renewal::Cancelled && self.hold.note_cancel() {
                    tell(&LeaseReport::Cancelled);
                }
            }
            Err(error) => {
                self.hold.note_trouble(error.to_string());
                return self.next_retry();
            }
        }
        self.retry_pause = FIRST_RETRY;
        self.lease.renewal_pause()
    }

    fn leave(mut self, end: RunEnd) {
        let (id, mut settled) = (self.place.applicant.id, Vec::new());
        let Some(ticket) =
            self.place.claim.take().filter(|_| self.team.has_written()).map(|it| it.ticket(id, 0))
        else {
            return tell(&LeaseReport::Left(Ok(settled)));
        };
        self.team.patience = PATIENCE;
        // After a lost reply, the second attempt finds nothing left to settle.
        let mut result = self.team.change(None, |state| {
            let found = state.leave(&ticket, end);
            settled = if found.is_empty() { std::mem::take(&mut settled) } else { found };
        });
        tell(&LeaseReport::Left(result.clone().map(|()| settled)));

        let _ = SigSet::all().thread_unblock();
        let worth = if ticket.has_budget() { LONGEST_LEAVING } else { self.lease.length() };
        let limit = TimeLimit::new(worth.min(LONGEST_LEAVING));
        while result.is_err_and(|error| error.is_down()) && !limit.is_up() {
            std::thread::sleep(self.next_retry());
            result = self.team.change(None, |state| drop(state.leave(&ticket, end)));
        }
    }

    fn next_retry(&mut self) -> Duration {
        let next = (self.retry_pause * 2).min(self.lease.retry_pause());
        std::mem::replace(&mut self.retry_pause, next)
    }
}

impl TeamPlace {
    /// A grant whose reply was lost is used if it is fresh. Any other is taken back, and decided again.
    fn decide(&mut self, state: &mut TeamState, lease: Lease, is_suspended: bool) -> TeamReading {
        let (id, at, left) = (self.applicant.id, since_boot(), self.left(is_suspended));
        let claim = self.claim.get_or_insert_with(|| self.applicant.claim(lease, state.now)).clone();
        let ends_with = |report| TeamReading { report, at, obstacle_ends: None };
        if state.row(id).is_some_and(|row| row.is_cancelled) {
            return ends_with(LeaseReport::Cancelled);
        }
        let wants_grant = self.stance == GrantMode::Take && !is_suspended;
        if let Some((grant, sent)) = self.sent_grant.as_ref().filter(|_| wants_grant)
            && state.has(id, grant)
            && at < *sent + lease.safe_for() / 2
        {
            return TeamReading { at: *sent, ..ends_with(LeaseReport::Granted(grant.granted())) };
        }
        state.refund(id);
        let ticket = claim.ticket(id, state.row(id).map_or(self.applicant.priority, |row| row.priority));
        let look = match state.answer(&ticket, &claim, std::slice::from_ref(&ticket), left) {
            Answer::Admit(admission) if wants_grant => {
                let (grant, _) = self.sent_grant.insert((state.grant(&ticket, claim, admission), at));
                return ends_with(LeaseReport::Granted(grant.granted()));
            }
            Answer::Admit(_) => ends_with(LeaseReport::Ready),
            Answer::Wait(delay) => {
                let obstacle_ends = delay.wait.blocked.ends().map(|end| between(state.now.wall, end));
                TeamReading { report: LeaseReport::Waiting(delay.wait), at, obstacle_ends }
            }
            Answer::Refuse(blocked) => return ends_with(LeaseReport::Refused(blocked)),
            Answer::Unreadable(_) | Answer::NotInLine => {
                return ends_with(LeaseReport::Failed(TeamError::NoWarden("it is not in line".to_owned())));
            }
        };
        let held_up = match (&self.stance, &look.report) {
            (GrantMode::HeldUp(obstacle), LeaseReport::Ready) => Some(Blocked::clone(obstacle)),
            _ => None,
        };
        state.put(id, ticket.name.priority, &TeamTicket { held_up, is_suspended, ..claim });
        look
    }

    /// Of its longest wait. Only a run that could go is ever refused.
    fn left(&self, is_suspended: bool) -> Option<Duration> {
        self.timeout.filter(|_| self.stance != GrantMode::Join && !is_suspended).map(TimeLimit::left)
    }
}

pub(super) fn tell(report: &LeaseReport) {
    send(io::stdout().lock(), report);
}
