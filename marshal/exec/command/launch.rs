//! Building the `Command` for a step: its program, folder and variables, and its ties to its slots.

use std::ffi::OsString;
use std::io::{self, PipeWriter};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use nix::sys::stat::{FileStat, fstat, stat};

use crate::cache;
use crate::exec::clean_up_watcher::CleanUpWatcher;
use crate::exec::event::Surface;
use crate::model::{Problem, Result};
use crate::pace::wrapper_path;
use crate::plan::{Plan, Step};
use crate::process::{
    CALLED_FROM_VARIABLE, Expanded, GrantVariables, Invocation, OUTCOME_VARIABLE, ROOT_VARIABLE, child,
};
use crate::sys::platform;
use crate::team::JointGuard;

/// All that a step's command is started with.
pub(crate) struct Launch<'a> {
    pub(crate) index: usize,
    pub(crate) step: &'a Step,
    pub(crate) invocation: &'a Invocation,
    pub(crate) guard: &'a JointGuard,
    /// The slots of the steps that this step cleans up after, nearest first.
    pub(crate) cleaning_up_after: &'a [&'a JointGuard],
    pub(crate) services: &'a [&'a JointGuard],
    pub(crate) slots: GrantVariables,
    /// For a clean-up step, the value of `MARSHAL_OUTCOME`.
    pub(crate) owner_outcome: Option<&'static str>,
    pub(crate) plan: &'a Plan,
    pub(in crate::exec) clean_up_watcher: Option<&'a CleanUpWatcher>,
    pub(crate) surface: Surface,
    pub(crate) has_stdin: bool,
    pub(crate) repeats_last_lines: bool,
}

impl Launch<'_> {
    /// The command with its arguments.
    pub(super) fn command(&self) -> Command {
        let program = self.invocation.program.as_os_str();
        let name = if self.step.is_shimmed { child::name_behind_shim(Path::new(program)) } else { program };
        let mut command = Command::new(program);
        command.arg0(name).args(self.arguments(self.invocation));
        if self.step.is_shimmed {
            platform::kill_when_parent_dies(&mut command);
        }
        command
    }

    /// Returns the arguments of the step's command or of its probe, with their placeholders filled in.
    pub(super) fn arguments(&self, invocation: &Invocation) -> Vec<OsString> {
        let fill = |word: &OsString| {
            Expanded::from_word(word).map_or_else(|| word.clone(), |word| self.fill(&word).into())
        };
        invocation.args.iter().map(fill).collect()
    }

    pub(super) fn fill(&self, value: &Expanded) -> String {
        value.filled_with(|name| match self.owner_outcome {
            Some(outcome) if name == OUTCOME_VARIABLE => outcome.to_owned(),
            _ => self.slots.get(name).unwrap_or(&0).to_string(),
        })
    }

    pub(crate) fn inherits_stdin(&self) -> bool {
        self.step.runs_alone && self.has_stdin && !self.step.is_ended_by_marshal()
    }

    /// Gives the command marshal's own stdin, or else an empty one.
    ///
    /// Some watchers end when their stdin does. So a service gets a pipe in place of an empty stdin, and the
    /// caller must keep the returned end open for as long as the service runs.
    pub(super) fn connect_stdin(&self, command: &mut Command) -> io::Result<Option<PipeWriter>> {
        let inherits = self.inherits_stdin();
        if self.step.service.is_some() && (!inherits || stdin_is_null()) {
            let (reader, writer) = io::pipe()?;
            command.stdin(reader);
            return Ok(Some(writer));
        }
        if inherits {
            child::keep_closed(command, &[0]);
        } else {
            command.stdin(Stdio::null());
        }
        Ok(None)
    }

    /// Gives a command the step's folder and variables. A service's `ready` probe gets them too.
    pub(super) fn set_environment(&self, command: &mut Command) {
        let folder = self.after_any_move(self.invocation.folder());
        command.current_dir(&folder);
        if self.step.name.is_some() {
            command.env("PWD", folder.canonicalize().as_deref().unwrap_or(&folder));
            command.env(ROOT_VARIABLE, self.after_any_move(self.plan.root.as_ref()));
        }
        for (name, value) in &self.step.worktree_variables.0 {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        command.env(CALLED_FROM_VARIABLE, &self.plan.called_from);
        command.envs(self.invocation.env.iter().map(|(name, value)| (name, self.fill(value))));
        command.envs(self.owner_outcome.map(|outcome| (OUTCOME_VARIABLE, outcome)));
        command.envs(self.slots.iter().map(|(name, lane)| (name, lane.to_string())));
    }

    /// A clean-up may start long after its run was planned, so it follows a worktree that has been moved meanwhile.
    fn after_any_move(&self, path: &Path) -> PathBuf {
        let moved = match &self.plan.worktree {
            Some(worktree) if self.step.is_clean_up() => worktree.follow(path),
            _ => None,
        };
        moved.unwrap_or_else(|| path.to_owned())
    }

    /// Has the command's compilers go through marshal, if they are to be paced or reused.
    pub(super) fn wrap_compilers(&self, command: &mut Command) {
        if let Some(settings) = &self.step.users_wrapper {
            wrapper_path::install(settings, self.invocation, command);
        }
        cache::settings::pass_to(command, self.step.warm_start.as_ref(), self.step.max_wait);
    }

    /// Ties the command to its own slot and to those of the steps that it cleans up after, so that they
    /// stay taken while it lives even if marshal is killed. Their team leases, and its services', are tied
    /// to it too.
    pub(super) fn hold_slots_for(&self, command: &mut Command) -> Result<()> {
        // The step's own slot comes last, so that its variables win.
        let own_and_outer = self.cleaning_up_after.iter().rev().chain([&self.guard]);
        for guard in own_and_outer.clone() {
            guard.hold_slot_for(command)?;
        }
        for guard in own_and_outer.chain(self.services) {
            guard.hold_lease_for(command, self.guard.id())?;
        }
        Ok(())
    }

    /// Makes sure that the step's clean-up will run, inside its slot, even if marshal is killed.
    pub(super) fn secure_clean_up(&self, command: &mut Command) -> Result<()> {
        let Some(watcher) = self.clean_up_watcher else { return Ok(()) };
        if !self.step.links.clean_up.is_empty() {
            self.guard.hold_lease_for_process(watcher.pid);
        }
        watcher.watch(self.index, self.slots.clone(), self.guard.id(), command).map_err(|cause| {
            Problem::new(format!("cannot start the process that guards the clean-up steps: {cause}"))
        })
    }
}

fn stdin_is_null() -> bool {
    let identity = |file: FileStat| (file.st_dev, file.st_ino);
    fstat(io::stdin()).map(identity) == stat("/dev/null").map(identity)
}
