//! The lease holder's thread that talks to the server. It waits in the team's queue, then renews the
//! lease, and finally removes the ticket.

use std::io;
use std::sync::mpsc::{Receiver, Sender};
use std::time::Duration;

use nix::sys::signal::SigSet;
use nix::unistd::Pid;

use super::error::TeamError;
use super::lease_deadline::LeaseDeadline;
use super::messages::{GrantMode, LeaseReport, LeaseSetup};
use super::state::TeamState;
use super::store::{Renewal, STATEMENT_TIMEOUT, TeamClient};
use super::ticket::{TeamRequest, TeamTicket};
use crate::model::{Moment, Wait, WaitReason, between};
use crate::policy::{Answer, Lease, RunEnd};
use crate::process::channel;
use crate::process::tree::has_stopped;
use crate::sys::{Backoff, TimeLimit, since_boot};

/// How often the client checks whether a stopped marshal has been resumed.
const RESUME_CHECK_INTERVAL: Duration = Duration::from_millis(250);
const FIRST_RETRY: Duration = Duration::from_millis(50);
/// How long the client keeps trying to remove a ticket that has debits to settle. Any other ticket is only
/// worth trying for until its lease lapses.
const MAX_LEAVING_TIME: Duration = Duration::from_secs(600);
/// This many waiters at the front of a line stay connected, so that a notification wakes them at once.
const CONNECTED_WAITERS: usize = 4;
/// The longest pause between readings for a waiter behind those, which may get no notification.
const BACK_OF_LINE_PAUSE: Duration = Duration::from_secs(5);

/// A message from the main thread, or from the connection's.
pub(super) enum ClientMessage {
    SetMode(GrantMode),
    GiveBack,
    Leave(RunEnd),
    /// The server has sent a notification for this ticket.
    Notified,
}

pub(super) struct LeaseClient {
    team: TeamClient,
    messages: Receiver<ClientMessage>,
    deadline: LeaseDeadline,
    lease: Lease,
    marshal: Pid,
    entry: OwnEntry,
    retry: Backoff,
    /// The run's place in the line at the last reading that made it wait.
    position: Option<usize>,
}

/// The run's entry in the team's queue, which is its side of each decision.
struct OwnEntry {
    request: TeamRequest,
    mode: GrantMode,
    has_local_needs: bool,
    timeout: Option<TimeLimit>,
    /// The ticket without a grant. It is made when the server's clock is first seen.
    ticket: Option<TeamTicket>,
    /// The grant that was last written to the server, and the time since boot just before that write.
    sent_grant: Option<(TeamTicket, Duration)>,
}

/// The result of reading the team's queue once.
struct ReadOutcome {
    report: LeaseReport,
    /// The time since boot just before the write. A grant's lease is counted from it.
    sent_at: Duration,
    /// How soon the budget resets or the gate opens, if that is what the run waits for.
    unblocked_in: Option<Duration>,
}

impl LeaseClient {
    /// Takes both ends of the channel, since the connection sends the server's notifications into it.
    pub(super) fn new(
        setup: LeaseSetup,
        marshal: Pid,
        deadline: LeaseDeadline,
        (notifications, messages): (Sender<ClientMessage>, Receiver<ClientMessage>),
    ) -> Self {
        let LeaseSetup { server, request, mode, longest_wait, has_local_needs } = setup;
        let lease = server.lease;
        let own_id = request.id.to_string();
        let team = TeamClient::new(server).listening(move |woken_id| {
            if woken_id == own_id {
                let _ = notifications.send(ClientMessage::Notified);
            }
        });
        let timeout = longest_wait.map(TimeLimit::new);
        let entry = OwnEntry { request, mode, has_local_needs, timeout, ticket: None, sent_grant: None };
        let retry = Backoff::doubling(FIRST_RETRY, lease.retry_pause());
        Self { team, messages, deadline, lease, marshal, entry, retry, position: None }
    }

    pub(super) fn run(mut self) {
        let end = loop {
            if let Some(end) = self.wait_for_grant().or_else(|| self.keep_grant()) {
                break end;
            }
        };
        self.leave(end);
    }

    /// Returns `None` once the run is granted, or else how it ended without a grant.
    fn wait_for_grant(&mut self) -> Option<RunEnd> {
        self.team.timeout = STATEMENT_TIMEOUT;
        let mut last_report = None;
        let mut next_read = Moment::now();
        let mut is_stopped = false;
        loop {
            let mut pause = next_read.since(Moment::now());
            if is_stopped {
                pause = pause.min(RESUME_CHECK_INTERVAL);
            }
            let first_message = self.messages.recv_timeout(pause).ok();
            let was_stopped = std::mem::replace(&mut is_stopped, has_stopped(self.marshal));
            if first_message.is_none() && was_stopped == is_stopped && Moment::now() < next_read {
                continue;
            }
            for message in first_message.into_iter().chain(self.messages.try_iter()) {
                match message {
                    ClientMessage::SetMode(mode) => {
                        self.entry.mode = mode;
                        last_report = None;
                    }
                    ClientMessage::Leave(_) => return Some(RunEnd::NeverStarted),
                    ClientMessage::GiveBack | ClientMessage::Notified => {}
                }
            }
            let is_suspended = is_stopped || self.entry.mode == GrantMode::Paused;
            let (news, pause) = self.read_queue(is_suspended);
            next_read = Moment::now() + pause;
            // A stopped marshal reads nothing, so reports that can wait must not fill its pipe.
            let can_wait = is_suspended && matches!(news, LeaseReport::Waiting(_) | LeaseReport::Ready);
            if !can_wait && last_report.as_ref() != Some(&news) {
                report(last_report.insert(news.clone()));
                // On this report marshal lets others pass it locally, so a later grant needs its consent.
                if matches!(news, LeaseReport::Waiting(_)) && self.entry.has_local_needs {
                    self.entry.mode = GrantMode::Ask;
                }
            }
            match news {
                LeaseReport::Granted(_) => return None,
                LeaseReport::Joined | LeaseReport::Waiting(_) | LeaseReport::Ready => {}
                _ => return Some(RunEnd::NeverStarted),
            }
        }
    }

    /// Reads the queue and acts on it. Returns what to report, and the pause before the next read.
    fn read_queue(&mut self, is_stopped: bool) -> (LeaseReport, Duration) {
        let (entry, lease) = (&mut self.entry, self.lease);
        let result = self.team.change(Some(entry.request.id), |state| entry.decide(state, lease, is_stopped));
        let time_left = entry.time_left(is_stopped);
        let (news, pause) = match result {
            Ok(ReadOutcome { report, sent_at, unblocked_in }) => {
                if matches!(report, LeaseReport::Granted(_)) {
                    self.deadline.begin(sent_at + lease.safe_for());
                }
                self.retry.reset();
                let pause = match &report {
                    LeaseReport::Waiting(wait) => self.wait_at(wait.position),
                    _ => lease.poll_pause(),
                };
                (report, unblocked_in.map_or(pause, |soon| soon.min(pause)))
            }
            Err(error) => match error.into_wait_reason(entry.request.first_resource()) {
                Ok(outage) if time_left == Some(Duration::ZERO) => {
                    (LeaseReport::Refused(outage), Duration::ZERO)
                }
                Ok(outage) => {
                    (LeaseReport::Waiting(Wait { blocked: outage, position: 1 }), self.retry.next_pause())
                }
                Err(error) => (LeaseReport::Failed(error), Duration::ZERO),
            },
        };
        match news {
            LeaseReport::Waiting(_) | LeaseReport::Ready if self.entry.mode == GrantMode::Join => {
                (LeaseReport::Joined, pause)
            }
            LeaseReport::Waiting(_) => (news, time_left.map_or(pause, |left| left.min(pause))),
            _ => (news, pause),
        }
    }

    /// Gives up the connection at the back of a line that stands still, and returns the pause before the next
    /// read. A long line would otherwise take every connection of the server or of its pooler, and leave none
    /// for a holder that must reconnect, or for the `spend` or `cancel` that the line is waiting for.
    fn wait_at(&mut self, position: usize) -> Duration {
        let has_moved = self.position.replace(position) != Some(position);
        if position <= CONNECTED_WAITERS {
            return self.lease.poll_pause();
        }
        if !has_moved {
            self.team.disconnect();
        }
        self.lease.poll_pause().min(BACK_OF_LINE_PAUSE)
    }

    /// Renews the lease until the run ends. Returns `None` if marshal gives the grant back instead.
    fn keep_grant(&mut self) -> Option<RunEnd> {
        // A dead connection must be noticed while there is still time to make another.
        self.team.timeout = STATEMENT_TIMEOUT.min(self.lease.length() / 4);
        let mut pause = self.lease.renewal_pause();
        loop {
            match self.messages.recv_timeout(pause) {
                Ok(ClientMessage::SetMode(mode)) => self.entry.mode = mode,
                Ok(ClientMessage::GiveBack) => {
                    self.entry.mode = GrantMode::Ask;
                    return None;
                }
                Ok(ClientMessage::Leave(end)) => return Some(end),
                Ok(ClientMessage::Notified) | Err(_) => pause = self.renew(),
            }
        }
    }

    /// Renews the lease once, and returns the pause before the next renewal.
    fn renew(&mut self) -> Duration {
        let sent_at = since_boot();
        match self.team.renew(self.entry.request.id) {
            Ok(Renewal::Lapsed) => self.deadline.expire(),
            Ok(renewal) => {
                self.deadline.extend(sent_at + self.lease.safe_for());
                if renewal == Renewal::Cancelled && self.deadline.mark_cancelled() {
                    report(&LeaseReport::Cancelled);
                }
            }
            Err(error) => {
                self.deadline.record_failure(error.to_string());
                return self.retry.next_pause();
            }
        }
        self.retry.reset();
        self.lease.renewal_pause()
    }

    /// Removes the ticket and settles its debits. Marshal gets the first result, and does not wait for retries.
    fn leave(mut self, end: RunEnd) {
        let mut settled = Vec::new();
        let ticket = match self.entry.ticket.take() {
            Some(ticket) if self.team.has_written() => ticket.to_ticket(self.entry.request.id, 0),
            _ => return report(&LeaseReport::Left(Ok(settled))),
        };
        self.team.timeout = STATEMENT_TIMEOUT;
        let mut result = self.team.change(None, |state| {
            let debits = state.leave(&ticket, end);
            // After a lost reply, the second attempt finds nothing left to settle.
            if !debits.is_empty() {
                settled = debits;
            }
        });
        report(&LeaseReport::Left(result.clone().map(|()| settled)));

        // No command is left to protect, so signals may end this process again.
        let _ = SigSet::all().thread_unblock();
        let worth_trying = if ticket.has_budget() { MAX_LEAVING_TIME } else { self.lease.length() };
        let mut retry = self.retry.within(worth_trying.min(MAX_LEAVING_TIME));
        while result.is_err_and(|error| error.is_down()) && retry.sleep() {
            result = self.team.change(None, |state| drop(state.leave(&ticket, end)));
        }
    }
}

impl OwnEntry {
    /// Asks `policy` about this run, and edits `state` to match the answer.
    ///
    /// A grant whose reply was lost is used if it is still fresh. Any other earlier grant is taken back,
    /// and decided again.
    fn decide(&mut self, state: &mut TeamState, lease: Lease, is_suspended: bool) -> ReadOutcome {
        let id = self.request.id;
        let now = since_boot();
        let time_left = self.time_left(is_suspended);
        let stored = self.ticket.get_or_insert_with(|| self.request.to_team_ticket(lease, state.now)).clone();
        let decided = |report| ReadOutcome { report, sent_at: now, unblocked_in: None };
        if state.row(id).is_some_and(|row| row.is_cancelled) {
            return decided(LeaseReport::Cancelled);
        }
        let wants_grant = self.mode == GrantMode::Take && !is_suspended;
        if wants_grant
            && let Some((granted, sent_at)) = &self.sent_grant
            && state.has_live(id, granted)
            && now < *sent_at + lease.safe_for() / 2
        {
            return ReadOutcome { sent_at: *sent_at, ..decided(LeaseReport::Granted(granted.to_grant())) };
        }
        state.refund(id);
        let ticket = stored.to_ticket(id, state.row(id).map_or(self.request.priority, |row| row.priority));
        let decision = match state.answer(&ticket, &stored, std::slice::from_ref(&ticket), time_left) {
            Answer::Admit(admission) if wants_grant => {
                let (granted, _) = self.sent_grant.insert((state.grant(&ticket, stored, admission), now));
                return decided(LeaseReport::Granted(granted.to_grant()));
            }
            Answer::Admit(_) => decided(LeaseReport::Ready),
            Answer::Wait(delay) => {
                let unblocked_in = delay.wait.blocked.known_end().map(|end| between(state.now.wall, end));
                ReadOutcome { unblocked_in, ..decided(LeaseReport::Waiting(delay.wait)) }
            }
            Answer::Refuse(blocked) => return decided(LeaseReport::Refused(blocked)),
            Answer::Unreadable(_) | Answer::NotQueued => {
                return decided(LeaseReport::Failed(TeamError::NoLeaseHolder(
                    "it is not in the queue".to_owned(),
                )));
            }
        };
        let blocked_locally = match (&self.mode, &decision.report) {
            (GrantMode::BlockedLocally(reason), LeaseReport::Ready) => Some(WaitReason::clone(reason)),
            _ => None,
        };
        state.put(id, ticket.name.priority, &TeamTicket { blocked_locally, is_suspended, ..stored });
        decision
    }

    /// How much longer the run may wait. A run that could not take a grant now is never refused for time.
    fn time_left(&self, is_suspended: bool) -> Option<Duration> {
        if self.mode == GrantMode::Join || is_suspended { None } else { self.timeout.map(TimeLimit::left) }
    }
}

/// Sends a report to marshal. If marshal has died, the main thread learns that from its own channel.
pub(super) fn report(report: &LeaseReport) {
    let _ = channel::send(io::stdout().lock(), report);
}
