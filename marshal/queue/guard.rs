//! A granted request: starting commands inside it, reporting their cost, and releasing it.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};

use jiff::Timestamp;
use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::libc;
use nix::poll::PollFd;

use super::own_ticket::{OnDrop, OwnTicket};
use super::store::ticket_file::command_path;
use super::store::{ledger, liveness};
use super::{Error, wake};
use crate::model::{Moment, Need, Settlement, Ticket, TicketId};
use crate::pick::Amount;
use crate::policy::RunEnd;
use crate::sys::files::move_high;
use crate::sys::lock::{LOCK_TIMEOUT, record_lock};
use crate::sys::process_info::ANCESTORS_VARIABLE;
use crate::sys::wake_pipe::{WakeMessage, WakePipe};
use crate::sys::{FOLDER_VARIABLE, fail_point};

/// A granted request. Dropping it settles its budgets and frees what it holds.
///
/// If a command from [`Guard::spawn`] is still running at that point, the settling and the freeing are put
/// off until the command has ended.
#[derive(Debug)]
#[must_use = "the slot is freed when the guard is dropped"]
pub struct Guard {
    pub(super) own: Box<OwnTicket>,
    /// Whether the ledger has debits of this ticket that have not been settled.
    has_debits: bool,
    /// Whether the slot has been released, in which case it is freed even if a command still runs.
    is_released: bool,
    /// When the ticket's files were last checked.
    pub(super) checked: Moment,
    /// Whether the files were missing then, and could not be restored.
    pub(super) is_missing: bool,
}

impl Guard {
    pub(super) fn new(own: OwnTicket) -> Self {
        let has_debits = own.ticket.has_budget();
        Self { own: Box::new(own), has_debits, is_released: false, checked: Moment::now(), is_missing: false }
    }

    /// Returns the lowest lane that it holds of the resource `name`, counting from 0. Use it to choose a
    /// port or a database that no other holder has.
    pub fn lane(&self, name: &str) -> Option<u64> {
        let (_, lanes) = self.own.ticket.held().find(|(need, _)| need.name() == name)?;
        lanes.first()
    }

    /// Adds `amount` to the actual cost for the budget `name`. The sum replaces the estimate when the guard
    /// is dropped.
    pub fn spend(&self, name: &str, amount: impl Into<Amount>) -> Result<(), Error> {
        let reported = ledger::report(&self.own.queue, &[self.id()], name, amount.into())?;
        reported.map(drop).ok_or_else(|| Error::Invalid(format!("the request had no budget named `{name}`")))
    }

    /// Starts `command` inside this slot, as `cargo marshal run` would.
    ///
    /// The command finds its `MARSHAL_SLOT_<NAME>` variables, and a marshal run that it starts
    /// borrows the slot. If the guard is dropped or this process is killed, the slot stays taken
    /// until every such command has ended.
    pub fn spawn(&self, mut command: Command) -> io::Result<Child> {
        self.put_in_slot(&mut command)?;
        command.spawn()
    }

    /// Prepares `command` as `spawn` does, without starting it. The caller can then tell an error of the
    /// state folder from a failure to start the command.
    pub(crate) fn prepare(&self, command: &mut Command) -> Result<(), Error> {
        Ok(self.put_in_slot(command).map_err(|cause| self.own.queue.folder().error(cause))?)
    }

    /// Gives `command` its environment variables, and makes it take its own lock just before exec.
    fn put_in_slot(&self, command: &mut Command) -> io::Result<()> {
        let folder = self.own.queue.folder();
        let ticket = &self.own.ticket;
        let ancestry = std::iter::once(ticket.id()).chain(ticket.shape.ancestors.iter().copied());
        command.env(ANCESTORS_VARIABLE, ancestry.map(String::from).collect::<Vec<_>>().join(","));
        let names_a_folder = command.get_envs().any(|(name, _)| name == FOLDER_VARIABLE);
        if !names_a_folder && let Some(path) = folder.chosen_path() {
            command.env(FOLDER_VARIABLE, path);
        }
        command.envs(self.slots().map(|(name, lane)| (name, lane.to_string())));

        let lock_file = move_high(command_path(folder, ticket.id()).open_or_create()?);
        // A record lock survives exec and is not inherited through fork. So the command holds it, and a
        // daemon that the command leaves behind does not.
        let take_lock = move || {
            fcntl(&lock_file, FcntlArg::F_SETFD(FdFlag::empty()))?;
            Ok(record_lock(&lock_file, libc::F_SETLK, libc::F_RDLCK as _).map(drop)?)
        };
        // SAFETY: the closure makes only `fcntl` calls, which are safe between fork and exec.
        unsafe { command.pre_exec(take_lock) };
        Ok(())
    }

    /// Returns the name of each `MARSHAL_SLOT_*` variable, with its lane.
    pub(crate) fn slots(&self) -> impl Iterator<Item = (String, u64)> {
        let slot = |need: &Need| Some((need.slot_variable()?, self.lane(need.name()).unwrap_or(0)));
        self.own.ticket.needs().iter().filter_map(slot)
    }

    pub(crate) fn id(&self) -> TicketId {
        self.own.ticket.id()
    }

    /// Returns the descriptor that becomes ready when a message arrives in the wake pipe.
    pub(crate) fn poll_fd(&self) -> Option<PollFd<'_>> {
        self.own.wake_pipe.as_ref().map(WakePipe::poll_fd)
    }

    /// Empties the wake pipe, and returns the most important message that was in it.
    pub(crate) fn take_message(&self) -> Option<WakeMessage> {
        self.own.take_message()
    }

    pub(crate) fn ticket(&self) -> &Ticket {
        &self.own.ticket
    }

    /// Lets other checkouts build into the run's target folders, while it keeps all its other needs.
    pub(crate) fn free_target_folders(&mut self) -> Result<(), Error> {
        let queue = self.own.queue.clone();
        self.own.mark_as_built(&queue.lock(LOCK_TIMEOUT)?).map_err(|cause| queue.folder().error(cause))?;
        Ok(wake::after_leaving(queue.folder(), None)?)
    }

    /// Frees the slot, and returns the final cost for each budget.
    pub(crate) fn release(mut self, end: RunEnd) -> Result<Vec<Settlement>, Error> {
        self.settle(end)
    }

    /// Settles the ticket's debits. If this fails, whoever next reads the ledger finds the ticket gone and
    /// settles them.
    fn settle(&mut self, end: RunEnd) -> Result<Vec<Settlement>, Error> {
        self.is_released = true;
        if !std::mem::take(&mut self.has_debits) {
            return Ok(Vec::new());
        }
        let OwnTicket { queue, ticket, .. } = &*self.own;
        let lock = queue.lock(LOCK_TIMEOUT)?;
        let mut ledger = ledger::read(queue.folder())?;
        let settled = ledger.settle_with_windows(ticket, end, Timestamp::now());
        ledger::write(queue.folder(), &mut ledger, &lock)?;
        fail_point::reach("settle");
        self.own.is_overspent = settled.iter().any(Settlement::is_overspent);
        Ok(settled)
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        if self.is_released {
            return;
        }
        match liveness::command_pid(self.own.queue.folder(), self.id()) {
            // The command still runs. Whoever reads the queue after it has ended sweeps the ticket away,
            // and settles its debits.
            Ok(Some(_)) => self.own.on_drop = OnDrop::LeaveToCommand,
            _ => drop(self.settle(RunEnd::Ran)),
        }
    }
}
