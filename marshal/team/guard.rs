//! A run's grant on its own machine, together with any that it has of the team.

use std::process::Command;
use std::time::Duration;

use nix::poll::PollFd;

use super::error::TeamError;
use super::link::WardenLink;
use super::messages::{Order, WardenReport};
use crate::model::{Problem, Result, Settled, Ticket, TicketId};
use crate::policy::{Lease, RunEnd};
use crate::queue::Guard;
use crate::sys::Moment;
use crate::sys::bell::Ring;

/// A warden answers without asking the server.
const CONFIRM_PATIENCE: Duration = Duration::from_secs(10);
const LEAVE_PATIENCE: Duration = Duration::from_secs(3);
const NO_WARDEN: &str = "the process that renewed its lease is gone";

pub(crate) struct JointGuard {
    pub(super) local: Guard,
    pub(super) team: Option<TeamTurn>,
}

pub(super) struct TeamTurn {
    pub(super) link: WardenLink,
    pub(super) variables: Vec<(String, u64)>,
    pub(super) lease: Lease,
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

    /// Makes `command` one that the slot stays taken for, even if marshal is killed.
    pub(crate) fn prepare(&self, command: &mut Command) -> Result<()> {
        self.local.prepare(command)?;
        self.tie_to_team_turn(command)
    }

    /// Makes `command` one that the team's turn lasts for, and that is ended if the turn is lost.
    pub(crate) fn tie_to_team_turn(&self, command: &mut Command) -> Result<()> {
        let guarded = self.team.iter().try_for_each(|turn| turn.link.guard(command));
        Ok(guarded.map_err(|cause| TeamError::NoWarden(cause.to_string()))?)
    }

    pub(crate) fn poll_fds(&self) -> impl Iterator<Item = PollFd<'_>> {
        self.local.poll_fd().into_iter().chain(self.team.as_ref().and_then(|turn| turn.link.poll_fd()))
    }

    pub(crate) fn wake_at(&self) -> Moment {
        self.team.as_ref().and_then(|turn| turn.link.wake_at()).unwrap_or(self.local.wake_at())
    }

    pub(crate) fn keep_claim(&mut self) -> Option<Problem> {
        self.local.keep_claim()
    }

    /// A cancel from another machine counts as a ring. The bell is read only if `woken`.
    pub(crate) fn hear(&mut self, woken: bool) -> Option<Ring> {
        let rung = woken.then(|| self.local.hear()).flatten();
        let reports = self.team.iter_mut().flat_map(|turn| std::iter::from_fn(|| turn.link.take()));
        reports.filter(|report| *report == WardenReport::Cancelled).last().map(|_| Ring::Cancel).or(rung)
    }

    /// Why the team's turn has not been safe all along, if it has not.
    pub(crate) fn loss(&mut self) -> Option<String> {
        let link = &mut self.team.as_mut()?.link;
        link.send(&Order::Confirm);
        let answer = link.await_by(Moment::now() + CONFIRM_PATIENCE, |report| match report {
            WardenReport::Confirmed(loss) => Some(loss.clone()),
            _ => None,
        });
        answer.unwrap_or(Some(NO_WARDEN.to_owned()))
    }

    /// If the warden has died, marshal must end the command: within this time, and for this cause.
    pub(crate) fn without_warden(&self) -> Option<(Duration, &'static str)> {
        self.team.as_ref().filter(|turn| turn.link.has_ended()).map(|turn| (turn.lease.grace(), NO_WARDEN))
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

impl TeamTurn {
    fn leave(mut self, end: RunEnd) -> Result<Vec<Settled>> {
        self.link.send(&Order::Leave(end));
        let answer = self.link.await_by(Moment::now() + LEAVE_PATIENCE, |report| match report {
            WardenReport::Left(result) => Some(result.clone()),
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
