//! Installing the shims, and being one.

use std::ffi::OsString;
use std::path::Path;

use clap::{Args, ValueEnum};
use nix::sys::signal::Signal;

use super::context::Context;
use super::warm_start;
use crate::cache::WarmTerms;
use crate::model::{Problem, Result};
use crate::ops::run::ShimPlan;
use crate::ops::{self, Caller};
use crate::process::{child, signals};
use crate::shim::ShimProgram;
use crate::shim::link::{self, ShimCall};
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
    pub(super) fn execute(self, Context { shell, .. }: &Context) -> Result<()> {
        match self.action {
            ShimAction::Install => {
                let reply = ops::setup::install_shims()?;
                reply.links.iter().for_each(|link| shell.status(Tone::Good, "Installed", &with_tilde(link)));
                shell.note("add this line to the end of your shell's profile:");
                shell.line(&reply.path_line)?;
            }
            ShimAction::Uninstall => {
                let links = ops::setup::uninstall_shims()?;
                links.iter().for_each(|link| shell.status(Tone::Good, "Removed", &with_tilde(link)));
                if links.is_empty() {
                    shell.note("the shim was not installed");
                }
            }
        }
        Ok(())
    }
}

/// What this binary does when it is started under another program's name.
pub(super) fn act_as(program: ShimProgram, args: &[OsString]) -> Result<u8> {
    let call = ShimCall::enter(program, args)?;
    if !link::is_off() {
        match take_turn(program, &call.real, args) {
            Ok(Some(code)) => return Ok(code),
            Ok(None) => {}
            Err(problem) => {
                let message =
                    format!("{} runs without waiting its turn: {}", program.name(), problem.message);
                Shell::default().warn(&Problem { message, ..problem });
            }
        }
    }
    Err(Problem::cannot(
        "run",
        &call.real,
        child::become_program(call.command().args(args), program.name().as_ref()),
    ))
}

/// The program's exit code, or none if it needs no turn.
fn take_turn(program: ShimProgram, real: &Path, args: &[OsString]) -> Result<Option<u8>> {
    let caller = Caller::default();
    let plan = match ops::run::plan_for_shim(&caller, program, real, args)? {
        ShimPlan::Queued(plan) => plan,
        ShimPlan::Through(due) => {
            let terms = due.map(|planned| WarmTerms { planned, is_quiet: false });
            terms.inspect(|terms| warm_start::warm_up(terms, [&[real.into()], args].concat()));
            return Ok(None);
        }
    };
    signals::survive_file_size_limit();
    let shell = Shell::default();
    let mut view = RunView::new(shell, &plan, ui::surface(shell), Verbosity::Shim);
    let finished = ops::run::foreground(&caller, &plan, &mut view)?;
    if let Some(problem) = finished.reports.into_iter().find_map(|report| report.problem) {
        return Err(problem);
    }
    let its_own = finished.ending.signal.and_then(|signal| Signal::try_from(signal).ok());
    finished.signal.or(its_own).into_iter().for_each(signals::die_by);
    Ok(Some(finished.ending.exit_code))
}
