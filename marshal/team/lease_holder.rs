//! The lease holder: a helper process that keeps a run's ticket on the team's server for as long as marshal
//! or its command lives.
//!
//! This file is its main thread, which never waits for the network, so that it can end the command before
//! the lease lapses. The thread that talks to the server is in `lease_client.rs`.

use std::io::{self, Stdin};
use std::sync::mpsc;
use std::time::Duration;

use nix::sys::signal::{SigSet, Signal};
use nix::unistd::Pid;

use super::lease_client::{ClientMessage, LeaseClient, report};
use super::lease_deadline::LeaseDeadline;
use super::messages::{LeaseCommand, LeaseLoss, LeaseReport};
use crate::model::Moment;
use crate::policy::{Lease, RunEnd};
use crate::process::channel::{Receiver, ToWatcher};
use crate::process::helper;
use crate::process::tree::{Orphans, RESCAN_INTERVAL, Tree, has_stopped};
use crate::sys::Backoff;

/// This is the longest that a command goes on after its machine has woken with the lease lost.
const CLOCK_CHECK_INTERVAL: Duration = Duration::from_millis(100);
/// With no command to watch, there is nothing to wake up for.
const IDLE_INTERVAL: Duration = Duration::from_secs(3600);

struct LeaseHolder {
    lease: Lease,
    /// A run that keeps nobody out may go on when its lease has lapsed.
    excludes_others: bool,
    /// This is `None` once marshal has died or has left.
    marshal: Option<Pid>,
    deadline: LeaseDeadline,
    client: mpsc::Sender<ClientMessage>,
    /// The commands that run under the lease: the step's own, its clean-up's and its dependents'.
    commands: Vec<Tree>,
    /// How many of `commands`, from the first, have been told to end.
    terminated: usize,
    has_reported_loss: bool,
}

/// The main function of `Role::LeaseHolder`. Commands come on stdin, and reports go to stdout.
pub(crate) fn main() -> io::Result<()> {
    helper::close_inherited_descriptors(None);
    // Whatever ends marshal by name must not end this process before the command.
    SigSet::from_iter([Signal::SIGTERM, Signal::SIGHUP, Signal::SIGINT, Signal::SIGQUIT]).thread_block()?;
    let mut messages = Receiver::new(io::stdin());
    let Some(ToWatcher::FromMarshal(LeaseCommand::Begin(setup))) = messages.receive() else { return Ok(()) };

    let marshal = Pid::parent();
    let deadline = LeaseDeadline::default();
    let client_channel = mpsc::channel();
    let mut holder = LeaseHolder {
        lease: setup.server.lease,
        excludes_others: setup.request.excludes_others(),
        marshal: Some(marshal),
        deadline: deadline.clone(),
        client: client_channel.0.clone(),
        commands: Vec::new(),
        terminated: 0,
        has_reported_loss: false,
    };
    let client = std::thread::Builder::new()
        .spawn(move || LeaseClient::new(*setup, marshal, deadline, client_channel).run())?;

    let end = holder.serve_marshal(&mut messages);
    holder.marshal = None;
    let end = end.unwrap_or_else(|| holder.wait_for_commands());
    while !holder.terminated_are_gone() {
        Backoff::fixed(RESCAN_INTERVAL).sleep();
        holder.end_commands_if_due();
    }
    holder.tell_client(ClientMessage::Leave(end));
    let _ = client.join();
    Ok(())
}

impl LeaseHolder {
    /// Obeys marshal until it says to leave. Returns `None` if marshal dies first.
    fn serve_marshal(&mut self, messages: &mut Receiver<ToWatcher<LeaseCommand>, Stdin>) -> Option<RunEnd> {
        while !messages.is_closed() {
            let pause = match (self.commands.len(), self.terminated) {
                (0, _) => IDLE_INTERVAL,
                (_, 0) => CLOCK_CHECK_INTERVAL,
                _ => RESCAN_INTERVAL,
            };
            match messages.receive_by(Moment::now() + pause) {
                Some(ToWatcher::Started(pid, ticket)) => {
                    self.commands.push(Tree::new(Pid::from_raw(pid.cast_signed()), ticket, Orphans::Ignore));
                }
                Some(ToWatcher::FromMarshal(command)) => match command {
                    LeaseCommand::SetMode(mode) => self.tell_client(ClientMessage::SetMode(mode)),
                    LeaseCommand::GiveBack => self.tell_client(ClientMessage::GiveBack),
                    LeaseCommand::Confirm => {
                        self.check_lease();
                        report(&LeaseReport::Confirmed);
                    }
                    LeaseCommand::Leave(end) => return Some(end),
                    LeaseCommand::Begin(_) => {}
                },
                None => {}
            }
            self.end_commands_if_due();
        }
        None
    }

    /// Keeps the lease until the commands of a marshal that has died have ended.
    fn wait_for_commands(&mut self) -> RunEnd {
        while self.commands.iter().any(Tree::command_is_alive) {
            self.end_commands_if_due();
            Backoff::fixed(RESCAN_INTERVAL).sleep();
        }
        if self.commands.is_empty() { RunEnd::NeverStarted } else { RunEnd::Ran }
    }

    /// Ends the commands if the lease is lost or the run is cancelled.
    ///
    /// A marshal that is running sends the first signal itself, since it also knows the commands' orphans.
    /// The kill at the deadline never waits for marshal.
    fn end_commands_if_due(&mut self) {
        if self.commands.is_empty() {
            return;
        }
        let kill_at = self.check_lease();
        let is_cancelled = self.deadline.is_cancelled();
        let is_late = kill_at.is_some_and(|moment| moment <= Moment::now());
        if (kill_at.is_some() || is_cancelled) && (is_late || self.marshal.is_none_or(has_stopped)) {
            for tree in &mut self.commands[self.terminated..] {
                tree.terminate(if is_late { Signal::SIGKILL } else { Signal::SIGTERM });
                // A stopped marshal must run again in order to record the cancel.
                if is_cancelled && self.marshal.is_some() {
                    tree.resume_parent();
                }
            }
            self.terminated = self.commands.len();
        }
        if let Some(moment) = kill_at {
            self.commands.iter_mut().for_each(|tree| tree.kill_by(moment));
        }
        self.terminated_are_gone();
    }

    /// If the lease is lost, reports that once, and returns the time by which the commands must be dead.
    fn check_lease(&mut self) -> Option<Moment> {
        if !self.excludes_others {
            return None;
        }
        let (lost_for, cause) = self.deadline.loss()?;
        let kill_at = Moment::now() + self.lease.grace().saturating_sub(lost_for);
        if !self.has_reported_loss {
            self.has_reported_loss = true;
            report(&LeaseReport::Lost(LeaseLoss { cause, kill_at }));
        }
        Some(kill_at)
    }

    /// Whether every tree that was told to end is gone. Asking also kills each one whose grace is over.
    fn terminated_are_gone(&mut self) -> bool {
        let mut all_gone = true;
        for tree in &mut self.commands[..self.terminated] {
            all_gone &= tree.is_gone();
        }
        all_gone
    }

    fn tell_client(&self, message: ClientMessage) {
        // A client that was refused has already left.
        let _ = self.client.send(message);
    }
}
