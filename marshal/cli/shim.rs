//! Installing the `cargo` that takes turns, and being it.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::Path;

use clap::{Args, ValueEnum};
use nix::sys::signal::Signal;

use super::context::Context;
use crate::model::{Problem, Result};
use crate::ops::{self, Caller};
use crate::process::{child, signals};
use crate::project::cargo;
use crate::setup::shim;
use crate::sys::files::with_tilde;
use crate::ui::{self, RunView, Shell, Tone, Verbosity};

#[derive(Args)]
pub(super) struct ShimArgs {
    /// What to do
    action: ShimAction,
}

#[derive(Clone, Copy, ValueEnum)]
enum ShimAction {
    /// Make the shim, and print the line that puts it on PATH
    Install,
    /// Remove the shim
    Uninstall,
}

impl ShimArgs {
    pub(super) fn execute(self, Context { shell, .. }: &Context) -> Result<()> {
        match self.action {
            ShimAction::Install => {
                let reply = ops::setup::install_shim()?;
                shell.status(Tone::Good, "Installed", &with_tilde(&reply.link));
                shell.note("add this line to the end of your shell's profile:");
                shell.line(&reply.path_line)?;
            }
            ShimAction::Uninstall => match ops::setup::uninstall_shim()? {
                Some(link) => shell.status(Tone::Good, "Removed", &with_tilde(&link)),
                None => shell.note("the shim was not installed"),
            },
        }
        Ok(())
    }
}

/// What this binary does when it is started under the name `cargo`.
pub(super) fn act_as_cargo(args: &[OsString]) -> Result<u8> {
    shim::count_entry()?;
    let real = shim::real_cargo().ok_or_else(|| {
        Problem::new("there is no cargo on PATH but marshal's shim")
            .help("put the folder of the real cargo on PATH, after the shim's")
    })?;
    if cargo::compiles(args) && !shim::is_off() {
        match take_turn(&real, args) {
            Ok(Some(code)) => return Ok(code),
            Ok(None) => {}
            Err(problem) => {
                let message = format!("cargo runs without waiting its turn: {}", problem.message);
                Shell::default().warn(&Problem { message, ..problem });
            }
        }
    }
    let mut command = std::process::Command::new(&real);
    signals::restore_for(command.arg0("cargo").args(args));
    child::keep_closed(&mut command, &[0, 1, 2]);
    Err(Problem::cannot("run", &real, command.exec()))
}

/// Cargo's exit code, or none inside a step, which has had its turn.
fn take_turn(real: &Path, args: &[OsString]) -> Result<Option<u8>> {
    signals::survive_file_size_limit();
    let (caller, shell) = (Caller::default(), Shell::default());
    let Some(plan) = ops::run::plan_for_shim(&caller, real, args)? else { return Ok(None) };
    let mut view = RunView::new(shell, &plan, ui::surface(shell), Verbosity::Shim);
    let finished = ops::run::foreground(&caller, &plan, &mut view)?;
    if let Some(problem) = finished.reports.into_iter().find_map(|report| report.problem) {
        return Err(problem);
    }
    let cargos_own = finished.ending.signal.and_then(|signal| Signal::try_from(signal).ok());
    finished.signal.or(cargos_own).into_iter().for_each(signals::die_by);
    Ok(Some(finished.ending.exit_code))
}
