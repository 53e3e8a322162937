//! The process that holds a run's place in the team's line, for as long as marshal or its command lives.
//!
//! This thread never waits for the network, so that it can end the command in time.

use std::io;
use std::os::fd::AsFd;
use std::sync::mpsc::{self, Sender};
use std::time::Duration;

use nix::sys::signal::{SigSet, Signal};
use nix::unistd::Pid;

use super::envoy::{Envoy, Prompt, has_stopped, tell};
use super::hold::Hold;
use super::messages::{Inbox, Order, WardenReport};
use crate::model::TicketId;
use crate::policy::{Lease, RunEnd};
use crate::process::helper;
use crate::process::tree::{RESCAN, Strays, Tree};
use crate::sys::Moment;

/// The hidden command that makes this binary a warden.
pub(crate) const WARDEN: &str = "__warden";
/// So long may a command go on after its machine has woken with its turn lost.
const CLOCK_CHECK: Duration = Duration::from_millis(100);
const IDLE: Duration = Duration::from_secs(3600);

struct Warden {
    ticket: TicketId,
    lease: Lease,
    marshal: Pid,
    hold: Hold,
    envoy: Sender<Prompt>,
    /// The step's command, those that clean up after it, and those that it is a service to.
    commands: Vec<Tree>,
    /// How many of those it has told to end.
    ending: usize,
}

/// Its stdin has the orders, and its stdout takes the reports.
pub(crate) fn serve() -> io::Result<()> {
    helper::close_inherited_descriptors();
    // Whatever ends marshal by name must not end this before the command.
    SigSet::from_iter([Signal::SIGTERM, Signal::SIGHUP, Signal::SIGINT, Signal::SIGQUIT]).thread_block()?;
    let mut orders = Inbox::new(io::stdin().as_fd().try_clone_to_owned()?);
    let Some(Order::Begin(assignment)) = orders.next_by(Moment::now() + IDLE) else { return Ok(()) };

    let (marshal, hold, channel) = (Pid::parent(), Hold::default(), mpsc::channel());
    let mut warden = Warden {
        ticket: assignment.applicant.id,
        lease: assignment.server.lease,
        marshal,
        hold: hold.clone(),
        envoy: channel.0.clone(),
        commands: Vec::new(),
        ending: 0,
    };
    let envoy =
        std::thread::Builder::new().spawn(move || Envoy::new(*assignment, marshal, hold, channel).run())?;
    let end = warden.follow(&mut orders).unwrap_or_else(|| warden.outlast_commands());
    while !warden.ended_are_gone() {
        std::thread::sleep(RESCAN);
        warden.end_commands_if_due(true);
    }
    warden.prompt(Prompt::Leave(end));
    let _ = envoy.join();
    Ok(())
}

impl Warden {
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
                Some(Order::Guard(pid)) => {
                    self.commands.push(Tree::of(
                        Pid::from_raw(pid.cast_signed()),
                        self.ticket,
                        Strays::Leave,
                    ));
                }
                Some(Order::Confirm) => {
                    tell(&WardenReport::Confirmed(self.hold.loss().map(|(_, cause)| cause)))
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

    /// A cancel is for marshal to carry out, if it can.
    fn end_commands_if_due(&mut self, is_alone: bool) {
        let (loss, is_cancelled) = (self.hold.loss(), self.hold.is_cancelled());
        if loss.is_some() || (is_cancelled && (is_alone || has_stopped(self.marshal))) {
            for tree in &mut self.commands[self.ending..] {
                tree.end(Signal::SIGTERM);
                if is_cancelled && !is_alone {
                    tree.resume_parent();
                }
            }
            self.ending = self.commands.len();
        }
        if loss.is_some_and(|(lost_for, _)| lost_for >= self.lease.grace()) {
            self.commands.iter_mut().for_each(|tree| tree.kill_by(Moment::now()));
        }
        self.ended_are_gone();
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
