//! Marshal's end of the pipes to a warden. Dropping it is as if marshal had died.

use std::collections::VecDeque;
use std::io::{self, PipeWriter};
use std::os::unix::process::CommandExt;
use std::process::Command;

use nix::poll::PollFd;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::lease_holder::WARDEN;
use super::messages::{self, Assignment, Inbox, LeaseReport, Order};
use crate::model::{Moment, TicketId};
use crate::process::helper;
use crate::process::tree::has_stopped;

pub(super) struct LeaseLink {
    warden: Pid,
    orders: PipeWriter,
    reports: Inbox<LeaseReport>,
    /// They came while another was awaited.
    passed_over: VecDeque<LeaseReport>,
}

impl LeaseLink {
    pub(super) fn start(assignment: Assignment) -> io::Result<Self> {
        let ((its_stdin, orders), (reports, its_stdout)) = (io::pipe()?, io::pipe()?);
        let mut command = helper::command(WARDEN)?;
        // The URL may name a certificate by a relative path.
        command.stdin(its_stdin).stdout(its_stdout).current_dir(".");
        // It is reaped with the run's other children.
        let warden = Pid::from_raw(helper::spawn_in_own_session(command)?.id().cast_signed());
        let link = Self { warden, orders, reports: Inbox::new(reports), passed_over: VecDeque::new() };
        link.send(&Order::Begin(Box::new(assignment)));
        Ok(link)
    }

    pub(super) fn send(&self, order: &Order) {
        messages::send(&self.orders, order);
    }

    /// The next report that has come.
    pub(super) fn take(&mut self) -> Option<LeaseReport> {
        self.passed_over.pop_front().or_else(|| self.reports.next_by(Moment::now()))
    }

    /// Blocks until the first report that is `wanted`. The others are left for `take`.
    pub(super) fn await_by<T>(
        &mut self,
        deadline: Moment,
        wanted: impl Fn(&LeaseReport) -> Option<T>,
    ) -> Option<T> {
        loop {
            let mut reports = self.passed_over.iter().enumerate();
            if let Some((index, found)) = reports.find_map(|(index, report)| Some((index, wanted(report)?))) {
                self.passed_over.remove(index);
                // The pipe would not show what has been read from it already.
                self.passed_over.extend(std::iter::from_fn(|| self.reports.next_by(Moment::now())));
                return Some(found);
            }
            self.passed_over.push_back(self.reports.next_by(deadline)?);
        }
    }

    /// Now, if there is a report that no descriptor shows.
    pub(super) fn wake_at(&self) -> Option<Moment> {
        self.passed_over.front().map(|_| Moment::now())
    }

    pub(super) fn has_ended(&self) -> bool {
        self.reports.is_closed()
    }

    /// A warden that something has stopped would neither renew the lease nor end the command.
    pub(super) fn keep_awake(&self) {
        if !self.has_ended() && has_stopped(self.warden) {
            let _ = kill(self.warden, Signal::SIGCONT);
        }
    }

    pub(super) fn poll_fd(&self) -> Option<PollFd<'_>> {
        self.reports.poll_fd()
    }

    /// The command says its own pid, so that no moment has it running and unguarded.
    pub(super) fn guard(&self, command: &mut Command, ticket: TicketId) -> io::Result<()> {
        let pipe = self.orders.try_clone()?;
        // SAFETY: the closure formats on the stack, and calls `getpid` and `write`: all safe after a fork.
        unsafe { command.pre_exec(move || messages::announce_this_process(&pipe, ticket)) };
        Ok(())
    }
}
