//! The process that holds a run's place in the team's line, for as long as marshal or its command lives.
//!
//! This thread never waits for the network, so that it can end the command in time.

use std::io;
use std::os::fd::AsFd;
use std::sync::mpsc::{self, Sender};
use std::time::Duration;

use nix::sys::signal::{SigSet, Signal};
use nix::unistd::Pid;

use super::lease_client::{LeaseClient, Prompt, tell};
use super::lease_deadline::LeaseDeadline;
use super::messages::{Inbox, LeaseLoss, LeaseReport, Order};
use crate::model::Moment;
use crate::policy::{Lease, RunEnd};
use crate::process::helper;
use crate::process::tree::{RESCAN, Strays, Tree, has_stopped};

/// The hidden command that makes this binary a warden.
pub(crate) const WARDEN: &str = "__warden";
/// So long may a command go on after its machine has woken with its turn lost.
const CLOCK_CHECK: Duration = Duration::from_millis(100);
const IDLE: Duration = Duration::from_secs(3600);

struct LeaseHolder {
    lease: Lease,
    /// If not, the run keeps nobody out, and may go on when its lease has lapsed.
    excludes_others: bool,
    marshal: Pid,
    hold: LeaseDeadline,
    envoy: Sender<Prompt>,
    /// The step's command, those that clean up after it, and those that it is a service to.
    commands: Vec<Tree>,
    /// How many of those it has told to end.
    ending: usize,
    has_told_loss: bool,
}

/// Its stdin has the orders, and its stdout takes the reports.
pub(crate) fn serve() -> io::Result<()> {
    helper::close_inherited_descriptors();
    // Whatever ends marshal by name must not end this before the command.
    SigSet::from_iter([Signal::SIGTERM, Signal::SIGHUP, Signal::SIGINT, Signal::SIGQUIT]).thread_block()?;
    let mut orders = Inbox::new(io::stdin().as_fd().try_clone_to_owned()?);
    let Some(Order::Begin(assignment)) = orders.next_by(Moment::now() + IDLE) else { return Ok(()) };

    let (marshal, hold, channel) = (Pid::parent(), LeaseDeadline::default(), mpsc::channel());
    let mut warden = LeaseHolder {
        excludes_others: assignment.applicant.excludes_others(),
        lease: assignment.server.lease,
        marshal,
        hold: hold.clone(),
        envoy: channel.0.clone(),
        commands: Vec::new(),
        ending: 0,
        has_told_loss: false,
    };
    let envoy = std::thread::Builder::new()
        .spawn(move || LeaseClient::new(*assignment, marshal, hold, channel).run())?;
    let end = warden.follow(&mut orders).unwrap_or_else(|| warden.outlast_commands());
    while !warden.ended_are_gone() {
        std::thread::sleep(RESCAN);
        warden.end_commands_if_due(true);
    }
    warden.prompt(Prompt::Leave(end));
    let _ = envoy.join();
    Ok(())
}

impl LeaseHolder {
    /// None if marshal has died.
    fn follow(&mut self, orders: &mut Inbox<Order>) -> Option<RunEnd> {
        while !orders.is_closed() {
            let pause = match (self.commands.len(), self.ending) {
                (0, _) => IDLE,
                (_, 0) => CLOCK_CHECK,
                _ => RESCAN,
            };
            match orders.next_by(Moment::now() + pause) {
                Some(Order::Stand(stance)) => self.prompt(Prompt::Stand(stance)),
                Some(Order::GiveBack) => self.prompt(Prompt::GiveBack),
                Some(Order::Guard(pid, ticket)) => {
                    self.commands.push(Tree::of(Pid::from_raw(pid.cast_signed()), ticket, Strays::Leave));
                }
                Some(Order::Confirm) => {
                    self.tell_any_loss();
                    tell(&LeaseReport::Confirmed);
                }
                Some(Order::Leave(end)) => return Some(end),
                Some(Order::Begin(_)) | None => {}
            }
            self.end_commands_if_due(false);
        }
        None
    }

    fn outlast_commands(&mut self) -> RunEnd {
        while self.commands.iter().any(Tree::command_lives) {
            self.end_commands_if_due(true);
            std::thread::sleep(RESCAN);
        }
        if self.commands.is_empty() { RunEnd::NeverStarted } else { RunEnd::Ran }
    }

    /// Marshal ends them if it can, since it knows their orphans too. The kill never waits for it.
    fn end_commands_if_due(&mut self, is_alone: bool) {
        if self.commands.is_empty() {
            return;
        }
        let (kill_at, is_cancelled) = (self.tell_any_loss(), self.hold.is_cancelled());
        let is_late = kill_at.is_some_and(|moment| moment <= Moment::now());
        if (kill_at.is_some() || is_cancelled) && (is_alone || is_late || has_stopped(self.marshal)) {
            for tree in &mut self.commands[self.ending..] {
                tree.end(if is_late { Signal::SIGKILL } else { Signal::SIGTERM });
                if is_cancelled && !is_alone {
                    tree.resume_parent();
                }
            }
            self.ending = self.commands.len();
        }
        kill_at.inspect(|&moment| self.commands.iter_mut().for_each(|tree| tree.kill_by(moment)));
        self.ended_are_gone();
    }

    /// If the turn is lost, returns when the commands must be dead.
    fn tell_any_loss(&mut self) -> Option<Moment> {
        let (lost_for, cause) = self.hold.loss().filter(|_| self.excludes_others)?;
        let kill_at = Moment::now() + self.lease.grace().saturating_sub(lost_for);
        if !std::mem::replace(&mut self.has_told_loss, true) {
            tell(&LeaseReport::Lost(LeaseLoss { cause, kill_at }));
        }
        Some(kill_at)
    }

    /// It kills those whose grace is over.
    fn ended_are_gone(&mut self) -> bool {
        self.commands[..self.ending].iter_mut().map(Tree::is_gone).filter(|is_gone| !is_gone).count() == 0
    }

    fn prompt(&self, prompt: Prompt) {
        // An envoy that was refused has left already.
        let _ = self.envoy.send(prompt);
    }
}
