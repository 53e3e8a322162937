use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};

use jiff::Timestamp;
use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::libc;
use nix::poll::PollFd;

use super::bell::Bell;
use super::folder::{FOLDER_VARIABLE, LOCK_PATIENCE, making_parent, private};
use super::ledger::{Ending, Ledger, Settled};
use super::name::TicketId;
use super::need::Measure;
use super::own_ticket::OwnTicket;
use super::request::ANCESTORS_VARIABLE;
use super::{Error, Queue, fail_point, liveness};
use crate::permit::record_lock;
use crate::pick::Amount;

/// Shells take the low descriptors for themselves, and Node closes them.
const HIGH_DESCRIPTOR: libc::c_int = 100;

/// A granted request. Dropping it settles its budgets and frees what it holds.
#[derive(Debug)]
#[must_use = "the slot is freed when the guard is dropped"]
pub struct Guard {
    own: Box<OwnTicket>,
    has_debits: bool,
}

impl Guard {
    pub(super) fn new(own: OwnTicket) -> Self {
        let has_debits = own.ticket.shape.needs.iter().any(|need| !need.windows.is_empty());
        Self { own: Box::new(own), has_debits }
    }

    /// The lowest lane it holds of the resource `name`, from 0, to pick a port or a database by.
    pub fn lane(&self, name: &str) -> Option<u64> {
        let ticket = &self.own.ticket;
        let need = ticket.shape.needs.iter().find(|need| need.name() == name)?;
        ticket.lanes(&need.resource)?.first()
    }

    /// Adds to the actual cost, which replaces the estimate when the guard is dropped.
    pub fn spend(&self, name: &str, amount: impl Into<Amount>) -> Result<(), Error> {
        let queue = Queue { folder: self.own.folder.clone() };
        let reported = queue.report(&[self.id()], name, amount.into())?;
        reported.map(drop).ok_or_else(|| Error::Invalid(format!("the request had no budget named `{name}`")))
    }

    /// Starts `command` inside this slot, as `cargo marshal run` would.
    ///
    /// The command finds its `MARSHAL_SLOT_<NAME>` variables, and a marshal run that it starts
    /// borrows the slot. If this process is killed, the slot stays taken until the first such
    /// command that is still running ends.
    pub fn spawn(&self, mut command: Command) -> io::Result<Child> {
        let OwnTicket { folder, ticket, .. } = &*self.own;
        let chain = std::iter::once(ticket.id()).chain(ticket.shape.ancestors.iter().copied());
        command.env(ANCESTORS_VARIABLE, chain.map(String::from).collect::<Vec<_>>().join(","));
        if let Some(path) =
            folder.chosen_path().filter(|_| command.get_envs().all(|(name, _)| name != FOLDER_VARIABLE))
        {
            command.env(FOLDER_VARIABLE, path);
        }
        for need in
            ticket.shape.needs.iter().filter(|need| need.is_counted() && need.measure == Measure::Count)
        {
            command.env(slot_variable(need.name()), self.lane(need.name()).unwrap_or(0).to_string());
        }

        let path = liveness::command_path(folder, ticket.id());
        let claim = move_high(making_parent(&path, |path| private().create(true).open(path))?);
        // A record lock survives exec and is not inherited by fork: the command has it, and a
        // daemon that the command leaves behind does not.
        let take_claim = move || {
            fcntl(&claim, FcntlArg::F_SETFD(FdFlag::empty()))?;
            match record_lock(&claim, libc::F_SETLK, libc::F_WRLCK as _) {
                Ok(_) | Err(nix::Error::EAGAIN | nix::Error::EACCES) => Ok(()),
                Err(error) => Err(error.into()),
            }
        };
        // SAFETY: the closure makes only `fcntl` calls, which are safe between fork and exec.
        unsafe { command.pre_exec(take_claim) }.spawn()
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
        self.settle(Ending::Ran)
    }

    /// Frees the slot of a command that never started, and takes its debits back.
    pub(crate) fn refund(mut self) -> Result<Vec<Settled>, Error> {
        self.settle(Ending::NeverStarted)
    }

    /// If this fails, whoever next reads the ledger finds the ticket gone and settles for it.
    fn settle(&mut self, ending: Ending) -> Result<Vec<Settled>, Error> {
        if !std::mem::take(&mut self.has_debits) {
            return Ok(Vec::new());
        }
        let folder = &self.own.folder;
        let lock = folder.lock(LOCK_PATIENCE)?;
        let mut ledger = Ledger::read(folder)?;
        let now = Timestamp::now();
        let mut settled = ledger.settle(self.id(), ending, now);
        for debit in &mut settled {
            let need = self.own.ticket.shape.needs.iter().filter(|need| need.name() == debit.resource);
            debit.windows = need.flat_map(|need| ledger.usages(need, now)).collect();
        }
        ledger.write(folder, &lock)?;
        fail_point::reach("settle");
        Ok(settled)
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        let _ = self.settle(Ending::Ran);
    }
}

fn slot_variable(name: &str) -> String {
    let sign = |sign: char| if sign.is_ascii_alphanumeric() { sign.to_ascii_uppercase() } else { '_' };
    format!("MARSHAL_SLOT_{}", name.chars().map(sign).collect::<String>())
}

/// Leaves the file where it is if the limit on descriptors is too low.
pub(crate) fn move_high(file: File) -> File {
    // SAFETY: the descriptor is open, and `F_DUPFD_CLOEXEC` takes an integer.
    match unsafe { libc::fcntl(file.as_raw_fd(), libc::F_DUPFD_CLOEXEC, HIGH_DESCRIPTOR) } {
        ..0 => file,
        // SAFETY: the call has just made this descriptor, and nothing else owns it.
        high => unsafe { OwnedFd::from_raw_fd(high) }.into(),
    }
}
