//! A run's grant on its own machine, together with any that it has of the team.

use std::process::Command;
use std::time::Duration;

use nix::poll::PollFd;

use super::error::TeamError;
use super::link::LeaseLink;
use super::messages::{LeaseLoss, LeaseReport, Order};
use crate::model::{Moment, Problem, Result, Settled, Ticket, TicketId};
use crate::policy::RunEnd;
use crate::queue::Guard;
use crate::sys::wake_pipe::WakeMessage;

/// A warden answers without asking the server.
const CONFIRM_PATIENCE: Duration = Duration::from_secs(10);
const LEAVE_PATIENCE: Duration = Duration::from_secs(3);
const NO_WARDEN: &str = "the process that renewed its lease is gone";

pub(crate) struct JointGuard {
    pub(super) local: Guard,
    pub(super) team: Option<TeamSlot>,
}

pub(super) struct TeamSlot {
    link: LeaseLink,
    variables: Vec<(String, u64)>,
    /// For how long a command may outlive the warden. None if the run keeps nobody out.
    grace: Option<Duration>,
    loss: Option<LeaseLoss>,
    /// It is yet to be acted on.
    is_cancelled: bool,
}

impl JointGuard {
    pub(crate) fn id(&self) -> TicketId {
        self.local.id()
    }

    /// On this machine.
    pub(crate) fn ticket(&self) -> &Ticket {
        self.local.ticket()
    }

    pub(crate) fn has_team_turn(&self) -> bool {
        self.team.is_some()
    }

    /// Each `MARSHAL_SLOT_*` and `MARSHAL_FENCE_*` variable, with its value.
    pub(crate) fn slots(&self) -> impl Iterator<Item = (String, u64)> {
        self.local.slots().chain(self.team.iter().flat_map(|turn| turn.variables.clone()))
    }

    /// Makes `command` one that this machine's slot stays taken for, even if marshal is killed.
    pub(crate) fn prepare(&self, command: &mut Command) -> Result<()> {
        Ok(self.local.prepare(command)?)
    }

    /// The same for the team's turn, whose loss ends the command. `ticket` is the command's own.
    pub(crate) fn tie_to_team_turn(&self, command: &mut Command, ticket: TicketId) -> Result<()> {
        let guarded = self.team.iter().try_for_each(|turn| turn.link.guard(command, ticket));
        Ok(guarded.map_err(|cause| TeamError::NoWarden(cause.to_string()))?)
    }

    pub(crate) fn poll_fds(&self) -> impl Iterator<Item = PollFd<'_>> {
        self.local.poll_fd().into_iter().chain(self.team.as_ref().and_then(|turn| turn.link.poll_fd()))
    }

    pub(crate) fn wake_at(&self) -> Moment {
        let has_news = |turn: &TeamSlot| turn.is_cancelled || turn.link.wake_at().is_some();
        if self.team.as_ref().is_some_and(has_news) { Moment::now() } else { self.local.wake_at() }
    }

    pub(crate) fn repair_ticket(&mut self) -> Option<Problem> {
        self.team
            .iter()
            .filter(|_| self.local.wake_at() <= Moment::now())
            .for_each(|turn| turn.link.keep_awake());
        self.local.repair_ticket()
    }

    /// A cancel from another machine counts as a ring. The bell is read only if `woken`.
    pub(crate) fn hear(&mut self, woken: bool) -> Option<WakeMessage> {
        let rung = woken.then(|| self.local.hear()).flatten();
        self.team.iter_mut().for_each(TeamSlot::listen);
        let is_cancelled = self.team.as_mut().is_some_and(|turn| std::mem::take(&mut turn.is_cancelled));
        if is_cancelled { Some(WakeMessage::Cancel) } else { rung }
    }

    /// Of the team's turn, as far as it has been heard of.
    pub(crate) fn loss(&self) -> Option<&LeaseLoss> {
        self.team.as_ref()?.loss.as_ref()
    }

    /// Brings `loss` up to this moment.
    pub(crate) fn confirm(&mut self) {
        let Some(turn) = self.team.as_mut().filter(|turn| turn.grace.is_some() && turn.loss.is_none()) else {
            return;
        };
        turn.link.keep_awake();
        turn.link.send(&Order::Confirm);
        let is_answer = |report: &LeaseReport| (*report == LeaseReport::Confirmed).then_some(());
        if turn.link.await_by(Moment::now() + CONFIRM_PATIENCE, is_answer).is_none() {
            turn.note_no_warden();
        }
        turn.listen();
    }

    /// Frees the slots, and says what their budgets came to and what went wrong. The team's goes first, so
    /// that the next run on this machine finds it free.
    pub(crate) fn release(self, end: RunEnd) -> (Vec<Settled>, Vec<Problem>) {
        let of_the_team = self.team.map(|turn| turn.leave(end));
        let (mut settled, mut problems) = (Vec::new(), Vec::new());
        for result in [self.local.release(end).map_err(Problem::from)].into_iter().chain(of_the_team) {
            match result {
                Ok(debits) => settled.extend(debits),
                Err(problem) => problems.push(problem),
            }
        }
        (settled, problems)
    }
}

impl TeamSlot {
    pub(super) fn new(link: LeaseLink, variables: Vec<(String, u64)>, grace: Option<Duration>) -> Self {
        Self { link, variables, grace, loss: None, is_cancelled: false }
    }

    fn listen(&mut self) {
        while let Some(report) = self.link.take() {
            match report {
                LeaseReport::Cancelled => self.is_cancelled = true,
                LeaseReport::Lost(loss) => self.loss = Some(loss),
                _ => {}
            }
        }
        if self.link.has_ended() {
            self.note_no_warden();
        }
    }

    fn note_no_warden(&mut self) {
        let loss = |grace| LeaseLoss { cause: NO_WARDEN.to_owned(), kill_at: Moment::now() + grace };
        self.loss = self.loss.take().or(self.grace.map(loss));
    }

    fn leave(mut self, end: RunEnd) -> Result<Vec<Settled>> {
        self.link.send(&Order::Leave(end));
        let answer = self.link.await_by(Moment::now() + LEAVE_PATIENCE, |report| match report {
            LeaseReport::Left(result) => Some(result.clone()),
            _ => None,
        });
        let cause = match answer {
            Some(Ok(settled)) => return Ok(settled),
            Some(Err(error)) => error.to_string(),
            None if self.link.has_ended() => NO_WARDEN.to_owned(),
            None => "the team's server is slow to answer".to_owned(),
        };
        Err(Problem::new(format!("the team's turn is not handed back yet: {cause}"))
            .help("it is freed once the server can be reached, and at the latest when its lease lapses"))
    }
}
