//! Sharing the terminal with the commands, as a shell's job would if they were the job themselves.

use std::io::{self, IsTerminal};

use nix::sys::signal::Signal;
use nix::unistd::Pid;

use crate::model::{Ending, Outcome};
use crate::process::terminal::{LeftIn, Terminal};
use crate::process::tree::Tree;

#[derive(Default)]
pub(super) struct JobControl {
    /// With its modes from before the commands that run now.
    terminal: Option<Terminal>,
    commands: usize,
    must_restore: bool,
    /// After Ctrl-Z marshal stops when a lone command does, which may first put the terminal in order.
    pub(super) follows_a_stop: bool,
}

/// What a command's stop calls for.
#[derive(PartialEq, Eq)]
pub(super) enum AfterStop {
    Nothing,
    /// So that the shell takes the terminal back.
    StopToo,
}

impl JobControl {
    pub(super) fn terminal(&self) -> Option<&Terminal> {
        self.terminal.as_ref()
    }

    pub(super) fn before_start(&mut self) {
        if self.commands == 0 {
            self.terminal = Terminal::open();
        }
    }

    pub(super) fn after_start(&mut self) {
        self.commands += 1;
    }

    pub(super) fn after_stop(&mut self, tree: &Tree, signal: Signal, is_alone: bool) -> AfterStop {
        let is_in_front = |terminal: &&Terminal| terminal.is_ours() || terminal.is_with(tree.root());
        let stops_too = match (signal, self.terminal().filter(is_in_front)) {
            // In marshal's own group, the kernel has stopped marshal as well.
            (Signal::SIGTTIN | Signal::SIGTTOU, _) if !tree.has_own_group() => false,
            (Signal::SIGTTIN | Signal::SIGTTOU, Some(terminal)) => {
                terminal.give_to(tree.root());
                tree.resume();
                false
            }
            (Signal::SIGTTIN | Signal::SIGTTOU, None) => true,
            (Signal::SIGTSTP, Some(_)) if is_alone => true,
            _ => self.follows_a_stop,
        };
        if stops_too { AfterStop::StopToo } else { AfterStop::Nothing }
    }

    /// Takes the terminal back, and restores its modes once no command is left to need others.
    ///
    /// Only a run's single command, ending by itself, may leave the terminal as it likes.
    pub(super) fn after_end(&mut self, command: Pid, ending: &Ending, has_company: bool) -> Option<LeftIn> {
        self.commands -= 1;
        let terminal = self.terminal.as_ref()?;
        terminal.take_back(command);
        self.must_restore |= match ending.outcome {
            // In a pipeline, it may be a pager that has changed the modes.
            Outcome::Exited => has_company && io::stdout().is_terminal(),
            _ => true,
        };
        (self.commands == 0 && std::mem::take(&mut self.must_restore)).then(|| terminal.restore())?
    }
}
