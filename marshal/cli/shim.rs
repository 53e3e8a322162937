//! Installing the `cargo` that takes turns, and being it.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::Path;

use clap::{Args, ValueEnum};
use nix::sys::signal::Signal;

use super::{Globals, default_shell};
use crate::config::{Config, Overrides, Planner, cargo};
use crate::problem::{Problem, Result};
use crate::process::signals;
use crate::queue::Queue;
use crate::run::{foreground, shim};
use crate::ui::{self, Live, Tone, Voice, text};

#[derive(Args)]
pub(super) struct Shim {
    /// What to do
    action: Action,
}

#[derive(Clone, Copy, ValueEnum)]
enum Action {
    /// Make the shim, and print the line that puts it on PATH
    Install,
    /// Remove the shim
    Uninstall,
}

impl Shim {
    pub(super) fn execute(self, Globals { shell, .. }: &Globals) -> Result<()> {
        let link = shim::link()?;
        match self.action {
            Action::Install => {
                shim::install(&link)?;
                shell.status(Tone::Good, "Installed", &text::folder(&link));
                shell.note("add this line to the end of your shell's profile:");
                return shell.line(&shim::path_line(&link));
            }
            Action::Uninstall if shim::uninstall(&link)? => {
                shell.status(Tone::Good, "Removed", &text::folder(&link))
            }
            Action::Uninstall => shell.note("the shim was not installed"),
        }
        Ok(())
    }
}

/// What this binary does when it is started under the name `cargo`.
pub(super) fn stand_in(args: &[OsString]) -> Result<u8> {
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
                default_shell().warn(&Problem { message, ..problem });
            }
        }
    }
    let mut command = std::process::Command::new(&real);
    signals::restore_for(command.args(args));
    Err(Problem::cannot("run", &real, command.exec()))
}

/// Cargo's exit code, or none inside a step, which has had its turn.
fn take_turn(real: &Path, args: &[OsString]) -> Result<Option<u8>> {
    signals::survive_file_size_limit();
    let queue = Queue::open()?;
    if !queue.ancestors()?.is_empty() {
        return Ok(None);
    }
    let mut config = Config::load(None)?;
    config.declare_build();
    let plan = Planner::new(&config, Overrides::default()).shimmed(real, args)?;
    let shell = default_shell();
    let finished = foreground(&queue, &plan, &mut Live::new(shell, &plan, ui::surface(shell), Voice::Shim))?;
    if let Some(problem) = finished.reports.into_iter().find_map(|report| report.problem) {
        return Err(problem);
    }
    let cargos_own = finished.ending.signal.and_then(|signal| Signal::try_from(signal).ok());
    finished.signal.or(cargos_own).into_iter().for_each(signals::die_by);
    Ok(Some(finished.ending.exit_code))
}
