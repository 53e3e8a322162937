use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};

use jiff::Timestamp;
use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::libc;
use nix::poll::PollFd;

use super::own_ticket::OwnTicket;
use super::request::ANCESTORS_VARIABLE;
use super::ticket_file::command_path;
use super::{Error, ledger};
use crate::model::{Measure, Need, Settled, TicketId};
use crate::pick::Amount;
use crate::policy::RunEnd;
use crate::sys::bell::Bell;
use crate::sys::files::{making_parent, move_high, private};
use crate::sys::lock::{LOCK_TIMEOUT, record_lock};
use crate::sys::{FOLDER_VARIABLE, fail_point};

/// A granted request. Dropping it settles its budgets and frees what it holds.
#[derive(Debug)]
#[must_use = "the slot is freed when the guard is dropped"]
pub struct Guard {
    own: Box<OwnTicket>,
    has_debits: bool,
}

impl Guard {
    pub(super) fn new(own: OwnTicket) -> Self {
        let has_debits = own.ticket.has_budget();
        Self { own: Box::new(own), has_debits }
    }

    /// The lowest lane it holds of the resource `name`, from 0, to pick a port or a database by.
    pub fn lane(&self, name: &str) -> Option<u64> {
        let (_, lanes) = self.own.ticket.held().find(|(need, _)| need.name() == name)?;
        lanes.first()
    }

    /// Adds to the actual cost, which replaces the estimate when the guard is dropped.
    pub fn spend(&self, name: &str, amount: impl Into<Amount>) -> Result<(), Error> {
        let reported = ledger::report(&self.own.queue, &[self.id()], name, amount.into())?;
        reported.map(drop).ok_or_else(|| Error::Invalid(format!("the request had no budget named `{name}`")))
    }

    /// Starts `command` inside this slot, as `cargo marshal run` would.
    ///
    /// The command finds its `MARSHAL_SLOT_<NAME>` variables, and a marshal run that it starts
    /// borrows the slot. If this process is killed, the slot stays taken until the first such
    /// command that is still running ends.
    pub fn spawn(&self, mut command: Command) -> io::Result<Child> {
        let (folder, ticket) = (self.own.queue.folder(), &self.own.ticket);
        let chain = std::iter::once(ticket.id()).chain(ticket.shape.ancestors.iter().copied());
        command.env(ANCESTORS_VARIABLE, chain.map(String::from).collect::<Vec<_>>().join(","));
        let names_a_folder = command.get_envs().any(|(name, _)| name == FOLDER_VARIABLE);
        if !names_a_folder && let Some(path) = folder.chosen_path() {
            command.env(FOLDER_VARIABLE, path);
        }
        let has_slot = |need: &&Need| need.limits.is_counted() && need.limits.measure == Measure::Count;
        for need in ticket.needs().iter().filter(has_slot) {
            command.env(slot_variable(need.name()), self.lane(need.name()).unwrap_or(0).to_string());
        }

        let path = command_path(folder, ticket.id());
        let lock_file = move_high(making_parent(&path, |path| private().create(true).open(path))?);
        // A record lock survives exec and is not inherited by fork: the command has it, and a
        // daemon that the command leaves behind does not.
        let take_lock = move || {
            fcntl(&lock_file, FcntlArg::F_SETFD(FdFlag::empty()))?;
            match record_lock(&lock_file, libc::F_SETLK, libc::F_WRLCK as _) {
                Ok(_) | Err(nix::Error::EAGAIN | nix::Error::EACCES) => Ok(()),
                Err(error) => Err(error.into()),
            }
        };
        // SAFETY: the closure makes only `fcntl` calls, which are safe between fork and exec.
        unsafe { command.pre_exec(take_lock) }.spawn()
    }

    pub(crate) fn id(&self) -> TicketId {
        self.own.ticket.id()
    }

    pub(crate) fn poll_fd(&self) -> Option<PollFd<'_>> {
        self.own.bell.as_ref().map(Bell::poll_fd)
    }

    pub(crate) fn was_cancelled(&self) -> bool {
        self.own.was_cancelled()
    }

    /// Frees the slot, and says what its budgets came to.
    pub(crate) fn release(mut self) -> Result<Vec<Settled>, Error> {
        self.settle(RunEnd::Ran)
    }

    /// Frees the slot of a command that never started, and takes its debits back.
    pub(crate) fn refund(mut self) -> Result<Vec<Settled>, Error> {
        self.settle(RunEnd::NeverStarted)
    }

    /// If this fails, whoever next reads the ledger finds the ticket gone and settles for it.
    fn settle(&mut self, end: RunEnd) -> Result<Vec<Settled>, Error> {
        if !std::mem::take(&mut self.has_debits) {
            return Ok(Vec::new());
        }
        let OwnTicket { queue, ticket, .. } = &*self.own;
        let lock = queue.lock(LOCK_TIMEOUT)?;
        let mut ledger = ledger::read(queue.folder())?;
        let now = Timestamp::now();
        let mut settled = ledger.settle(ticket.id(), end, now);
        for debit in &mut settled {
            let need = ticket.budgets().filter(|need| need.name() == debit.resource);
            debit.windows = need.flat_map(|need| ledger.usages(&need.resource, &need.limits, now)).collect();
        }
        ledger::write(queue.folder(), &mut ledger, &lock)?;
        fail_point::reach("settle");
        self.own.is_overspent = settled.iter().any(Settled::is_overspent);
        Ok(settled)
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        let _ = self.settle(RunEnd::Ran);
    }
}

fn slot_variable(name: &str) -> String {
    let in_capitals = name.to_ascii_uppercase().replace(|sign: char| !sign.is_ascii_alphanumeric(), "_");
    format!("MARSHAL_SLOT_{in_capitals}")
}
