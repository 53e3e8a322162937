//! The `shim` command, and what this binary does when it is started as a shim.

use std::ffi::OsString;
use std::path::Path;

use clap::{Args, ValueEnum};
use nix::sys::signal::Signal;

use super::context::Context;
use super::{run, warm_start};
use crate::cache::WarmTerms;
use crate::model::{Problem, Result, exit};
use crate::plan::Plan;
use crate::process::{child, signals};
use crate::setup::profile;
use crate::shim::link::{self, ShimCall};
use crate::shim::{self, ShimDecision, ShimProgram};
use crate::sys::files::with_tilde;
use crate::ui::{self, RunView, Shell, Tone, Verbosity};

#[derive(Args)]
pub(super) struct ShimArgs {
    /// What to do
    action: ShimAction,
}

#[derive(Clone, Copy, ValueEnum)]
enum ShimAction {
    /// Make the shims, and print the line that puts them on PATH
    Install,
    /// Remove the shims
    Uninstall,
}

impl ShimArgs {
    pub(super) fn execute(self, context: &Context) -> Result<()> {
        match self.action {
            ShimAction::Install => install(context.shell),
            ShimAction::Uninstall => uninstall(context.shell),
        }
    }
}

fn install(shell: Shell) -> Result<()> {
    let folder = link::folder()?;
    for program in link::programs_to_shim() {
        let path = folder.join(program.name());
        link::install(&path)?;
        shell.status(Tone::Good, "Installed", &with_tilde(&path));
    }
    shell.note("add this line to the end of your shell's profile:");
    shell.line(&profile::path_line(&folder))
}

fn uninstall(shell: Shell) -> Result<()> {
    let folder = link::folder()?;
    let mut was_installed = false;
    for program in ShimProgram::all() {
        let path = folder.join(program.name());
        if link::uninstall(&path)? {
            shell.status(Tone::Good, "Removed", &with_tilde(&path));
            was_installed = true;
        }
    }
    if !was_installed {
        shell.note("the shim was not installed");
    }
    Ok(())
}

/// Acts as the shim for `program`. If the command is not queued, or this machine's queue cannot be used,
/// this process becomes the real program.
pub(super) fn act_as(program: ShimProgram, args: &[OsString]) -> Result<u8> {
    let call = ShimCall::enter(program, args)?;
    match run_if_queued(program, &call.real, args) {
        Ok(Some(exit_code)) => return Ok(exit_code),
        Ok(None) => {}
        Err(problem) => {
            let message = format!("{} runs without waiting its turn: {}", program.name(), problem.message);
            Shell::default().warn(&Problem { message, ..problem });
        }
    }
    let cause = child::become_program(call.command().args(args), program.name().as_ref());
    Err(Problem::cannot("run", &call.real, cause))
}

/// Returns the command's exit code, or `None` if the command is not queued and has yet to run.
fn run_if_queued(program: ShimProgram, real: &Path, args: &[OsString]) -> Result<Option<u8>> {
    match shim::decide(program, real, args)? {
        ShimDecision::Queue(plan) => match run_queued(&plan) {
            // Other machines rely on a team's resource being held, so the command must not run without it.
            Err(problem) if plan.server.is_some() => {
                Shell::default().error(&problem);
                Ok(Some(exit::ERROR))
            }
            result => result.map(Some),
        },
        ShimDecision::WarmStartOnly(planned, command) => {
            warm_start::warm_up(&WarmTerms { planned, is_quiet: false }, &command);
            Ok(None)
        }
        ShimDecision::PassThrough => Ok(None),
    }
}

/// Runs the queued command, and ends as it did: with its exit code, or by the same signal.
fn run_queued(plan: &Plan) -> Result<u8> {
    signals::survive_file_size_limit();
    let shell = Shell::default();
    let mut view = RunView::new(shell, plan, ui::choose_surface(shell), Verbosity::Shim);
    let finished = run::run_in_foreground(plan, &mut view)?;
    if let Some(problem) = finished.reports.into_iter().find_map(|report| report.problem) {
        return Err(problem);
    }
    let commands_signal = finished.ending.signal().and_then(|signal| Signal::try_from(signal).ok());
    if let Some(signal) = finished.signal.or(commands_signal) {
        signals::die_by(signal);
    }
    Ok(finished.ending.exit_code)
}
