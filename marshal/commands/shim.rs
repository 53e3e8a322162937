//! The `shim` command, which installs and removes the shims.

use clap::{Args, ValueEnum};

use super::context::Context;
use crate::model::Result;
use crate::setup::profile;
use crate::shim::{ShimProgram, link};
use crate::sys::files::with_tilde;
use crate::ui::{Shell, Tone};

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
