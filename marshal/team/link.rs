//! Marshal's end of the channels to a lease holder. Nothing here blocks.

use std::io;
use std::process::Command;

use nix::poll::PollFd;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::messages::{LeaseCommand, LeaseReport, LeaseSetup};
use crate::model::TicketId;
use crate::process::channel::{self, Receiver, Sender, ToWatcher};
use crate::process::helper::{self, Role};
use crate::process::tree::has_stopped;

pub(super) const LEASE_HOLDER_GONE: &str = "the process that renewed its lease is gone";

/// The connection to one lease holder. Dropping it looks to the lease holder as if marshal had died.
pub(super) struct LeaseLink {
    lease_holder: Pid,
    commands: Sender<ToWatcher<LeaseCommand>>,
    pub(super) reports: Receiver<LeaseReport>,
}

impl LeaseLink {
    /// Starts a lease holder. The event loop reaps it along with the run's other children.
    pub(super) fn start(setup: LeaseSetup) -> io::Result<Self> {
        let (commands, stdin) = channel::to_helper()?;
        let (reports, stdout) = io::pipe()?;
        let helper = helper::spawn(Role::LeaseHolder, |command| {
            command.stdin(stdin).stdout(stdout);
            Ok(())
        })?;
        let link = Self { lease_holder: helper.pid, commands, reports: Receiver::new(reports) };
        link.send(LeaseCommand::Begin(Box::new(setup)));
        Ok(link)
    }

    pub(super) fn send(&self, command: LeaseCommand) {
        // If the lease holder has ended, the next read of `reports` shows it.
        let _ = self.commands.send(&ToWatcher::FromMarshal(command));
    }

    /// Resumes a lease holder that was stopped, since it could neither renew the lease nor end the command.
    pub(super) fn resume_if_stopped(&self) {
        if !self.reports.is_closed() && has_stopped(self.lease_holder) {
            let _ = kill(self.lease_holder, Signal::SIGCONT);
        }
    }

    pub(super) fn poll_fd(&self) -> Option<PollFd<'_>> {
        self.reports.poll_fd()
    }

    /// Has the lease holder keep the lease while `process` lives.
    ///
    /// A failed send is ignored, since the end of its reports shows that the lease holder has died.
    pub(super) fn watch_process(&self, process: Pid, ticket: TicketId) {
        let _ = self.commands.send(&ToWatcher::Started(process.as_raw().cast_unsigned(), ticket));
    }

    /// Has the lease holder end `command` if the lease is lost.
    pub(super) fn watch(&self, command: &mut Command, ticket: TicketId) -> io::Result<()> {
        // Writing to a lease holder that is gone would end the command with SIGPIPE.
        if self.reports.is_closed() { Ok(()) } else { self.commands.announce(command, ticket) }
    }
}
