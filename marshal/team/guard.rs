//! A run's slot on its own machine, together with its slot in the team's queue if it has one.

use std::process::Command;
use std::time::Duration;

use nix::poll::PollFd;
use nix::unistd::Pid;

use super::departure::Departure;
use super::error::TeamError;
use super::link::{LEASE_HOLDER_GONE, LeaseLink};
use super::messages::{LeaseCommand, LeaseLoss, LeaseReport};
use crate::model::{Moment, Problem, Result, Ticket, TicketId};
use crate::policy::RunEnd;
use crate::queue::Guard;
use crate::sys::wake_pipe::WakeMessage;

/// A lease holder confirms without asking the server, so one that takes this long is taken for dead.
const CONFIRM_TIMEOUT: Duration = Duration::from_secs(10);

/// Everything that a run has been granted, on this machine and by the team.
pub(crate) struct JointGuard {
    pub(super) local: Guard,
    pub(super) team: Option<TeamSlot>,
}

/// A grant from the team's queue, whose lease a lease holder renews.
pub(super) struct TeamSlot {
    link: LeaseLink,
    variables: Vec<(String, u64)>,
    /// How long a command may outlive the lease holder. This is `None` if the run keeps nobody out, so
    /// that losing the lease does no harm.
    grace: Option<Duration>,
    loss: Option<LeaseLoss>,
    /// For each confirmation that has been asked for and not yet given, the time at which it is overdue.
    confirmations_due: Vec<Moment>,
    /// Another machine has cancelled the run, and `read_messages` has yet to say so.
    is_cancelled: bool,
}

impl JointGuard {
    pub(crate) fn id(&self) -> TicketId {
        self.local.id()
    }

    /// The run's ticket on this machine.
    pub(crate) fn ticket(&self) -> &Ticket {
        self.local.ticket()
    }

    pub(crate) fn has_team_slot(&self) -> bool {
        self.team.is_some()
    }

    /// Each `MARSHAL_SLOT_*` and `MARSHAL_FENCE_*` variable, with its value.
    pub(crate) fn slot_variables(&self) -> impl Iterator<Item = (String, u64)> {
        self.local.slots().chain(self.team.iter().flat_map(|slot| slot.variables.clone()))
    }

    /// Keeps this machine's slot taken for as long as `command` runs, even if marshal is killed.
    pub(crate) fn hold_slot_for(&self, command: &mut Command) -> Result<()> {
        Ok(self.local.prepare(command)?)
    }

    /// Keeps the lease renewed for as long as `command` runs, and has the command ended if the lease is
    /// lost. `ticket` is the command's own.
    pub(crate) fn hold_lease_for(&self, command: &mut Command, ticket: TicketId) -> Result<()> {
        let Some(slot) = &self.team else { return Ok(()) };
        Ok(slot.link.watch(command, ticket).map_err(|cause| TeamError::NoLeaseHolder(cause.to_string()))?)
    }

    /// Does the same for a process that is already running.
    pub(crate) fn hold_lease_for_process(&self, process: Pid) {
        if let Some(slot) = &self.team {
            slot.link.watch_process(process, self.id());
        }
    }

    pub(crate) fn poll_fds(&self) -> impl Iterator<Item = PollFd<'_>> {
        self.local.poll_fd().into_iter().chain(self.team.as_ref().and_then(|slot| slot.link.poll_fd()))
    }

    pub(crate) fn wake_at(&self) -> Moment {
        let heartbeat = self.local.wake_at();
        let overdue = self.team.as_ref().and_then(|slot| slot.confirmations_due.first());
        overdue.map_or(heartbeat, |&overdue| overdue.min(heartbeat))
    }

    /// Once a heartbeat, resumes a stopped lease holder and restores a ticket that something has deleted.
    /// Returns a warning about the ticket.
    pub(crate) fn maintain(&mut self) -> Option<Problem> {
        if let Some(slot) = &self.team
            && self.local.wake_at() <= Moment::now()
        {
            slot.link.resume_if_stopped();
        }
        self.local.repair_ticket()
    }

    /// Reads the lease holder's reports, and the wake pipe if `woken`. A cancel from another machine is
    /// returned like one from this machine.
    pub(crate) fn read_messages(&mut self, woken: bool) -> Option<WakeMessage> {
        let message = if woken { self.local.take_message() } else { None };
        let Some(slot) = &mut self.team else { return message };
        slot.read_reports();
        if std::mem::take(&mut slot.is_cancelled) { Some(WakeMessage::Cancel) } else { message }
    }

    /// The loss of the lease, as far as it has been reported.
    pub(crate) fn lease_loss(&self) -> Option<&LeaseLoss> {
        self.team.as_ref()?.loss.as_ref()
    }

    /// Whether there is a lease that matters and is believed to be safe. After a sleep of the machine that
    /// belief may be out of date.
    pub(crate) fn relies_on_lease(&self) -> bool {
        self.team.as_ref().is_some_and(|slot| slot.grace.is_some() && slot.loss.is_none())
    }

    /// Asks the lease holder whether the lease is safe. Once `is_confirming` is false again, `lease_loss`
    /// covers all the time up to this call.
    pub(crate) fn request_confirmation(&mut self) {
        if self.relies_on_lease()
            && let Some(slot) = &mut self.team
        {
            slot.link.resume_if_stopped();
            slot.link.send(LeaseCommand::Confirm);
            slot.confirmations_due.push(Moment::now() + CONFIRM_TIMEOUT);
        }
    }

    pub(crate) fn is_confirming(&self) -> bool {
        self.team.as_ref().is_some_and(|slot| !slot.confirmations_due.is_empty())
    }

    pub(crate) fn free_target_folders(&mut self) -> Result<()> {
        Ok(self.local.free_target_folders()?)
    }

    /// Begins to free the slots.
    pub(crate) fn release(self, end: RunEnd) -> Departure {
        Departure::of_holder(self.local, self.team.map(|slot| slot.link), end)
    }
}

impl TeamSlot {
    pub(super) fn new(link: LeaseLink, variables: Vec<(String, u64)>, grace: Option<Duration>) -> Self {
        Self { link, variables, grace, loss: None, confirmations_due: Vec::new(), is_cancelled: false }
    }

    fn read_reports(&mut self) {
        while let Some(report) = self.link.reports.try_receive() {
            match report {
                LeaseReport::Cancelled => self.is_cancelled = true,
                LeaseReport::Lost(loss) => self.loss = Some(loss),
                LeaseReport::Confirmed if !self.confirmations_due.is_empty() => {
                    self.confirmations_due.remove(0);
                }
                _ => {}
            }
        }
        let is_overdue = self.confirmations_due.first().is_some_and(|&due| due <= Moment::now());
        if is_overdue || self.link.reports.is_closed() {
            self.confirmations_due.clear();
            if let (None, Some(grace)) = (&self.loss, self.grace) {
                let cause = LEASE_HOLDER_GONE.to_owned();
                self.loss = Some(LeaseLoss { cause, kill_at: Moment::now() + grace });
            }
        }
    }
}
