//! Sharing the terminal with the commands, so that Ctrl-Z, `fg` and `bg` work as they would without
//! marshal.

use std::io::{self, IsTerminal};

use nix::sys::signal::Signal;
use nix::unistd::Pid;

use crate::model::{Ending, Outcome};
use crate::process::terminal::{LeftIn, Terminal};
use crate::process::tree::Tree;

#[derive(Default)]
pub(crate) struct JobControl {
    /// The terminal, with the modes that it had before the running commands started.
    terminal: Option<Terminal>,
    running_commands: usize,
    must_restore: bool,
    /// After Ctrl-Z, marshal stops only when its one command does, since that may first put the terminal in
    /// order.
    pub(super) stops_with_command: bool,
}

/// What marshal must do when a command has been stopped.
#[derive(PartialEq, Eq)]
pub(crate) enum AfterStop {
    Nothing,
    /// Marshal stops too, so that the shell takes the terminal back.
    StopToo,
}

impl JobControl {
    pub(super) fn terminal(&self) -> Option<&Terminal> {
        self.terminal.as_ref()
    }

    pub(super) fn before_start(&mut self) {
        if self.running_commands == 0 {
            self.terminal = Terminal::open();
        }
    }

    pub(super) fn after_start(&mut self) {
        self.running_commands += 1;
    }

    pub(super) fn after_stop(&mut self, tree: &Tree, signal: Signal, is_alone: bool) -> AfterStop {
        let is_in_foreground =
            |terminal: &&Terminal| terminal.is_ours() || terminal.foreground_is(tree.root());
        let stops_too = match (signal, self.terminal().filter(is_in_foreground)) {
            // In marshal's own group, the kernel has stopped marshal as well.
            (Signal::SIGTTIN | Signal::SIGTTOU, _) if !tree.has_own_group() => false,
            (Signal::SIGTTIN | Signal::SIGTTOU, Some(terminal)) => {
                terminal.give_to(tree.root());
                tree.resume();
                false
            }
            (Signal::SIGTTIN | Signal::SIGTTOU, None) => true,
            (Signal::SIGTSTP, Some(_)) if is_alone => true,
            _ => self.stops_with_command,
        };
        if stops_too { AfterStop::StopToo } else { AfterStop::Nothing }
    }

    /// Takes the terminal back, and restores its modes once no command is left that may need other modes.
    ///
    /// A run's only command may leave the terminal as it likes if it exits by itself, as `stty` does.
    pub(super) fn after_end(
        &mut self,
        command: Pid,
        ending: &Ending,
        has_other_steps: bool,
    ) -> Option<LeftIn> {
        self.running_commands -= 1;
        let terminal = self.terminal.as_ref()?;
        terminal.take_back(command);
        self.must_restore |= match ending.outcome {
            // In a pipeline, it may be a pager that has changed the modes.
            Outcome::Exited => has_other_steps && io::stdout().is_terminal(),
            _ => true,
        };
        if self.running_commands > 0 || !self.must_restore {
            return None;
        }
        self.must_restore = false;
        terminal.restore()
    }
}
