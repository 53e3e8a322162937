//! The `shim` command, which installs and removes the shims.

use clap::{Args, ValueEnum};

use super::context::Context;
use crate::model::Result;
use crate::setup::profile;
use crate::shim::link;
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
            ShimAction::Install => install(context.shell, &context.tools_to_shim()),
            ShimAction::Uninstall => uninstall(context.shell),
        }
    }
}

fn install(shell: Shell, tools: &[String]) -> Result<()> {
    let folder = link::folder()?;
    for name in link::names_to_shim(tools)? {
        let path = folder.join(name);
        link::install(&path)?;
        shell.status(Tone::Good, "Installed", &with_tilde(&path));
    }
    shell.note("add this line to the end of your shell's profile:");
    shell.line(&profile::path_line(&folder))
}

fn uninstall(shell: Shell) -> Result<()> {
    let folder = link::folder()?;
    let names = link::installed()?;
    for path in names.iter().map(|name| folder.join(name)) {
        link::uninstall(&path)?;
        shell.status(Tone::Good, "Removed", &with_tilde(&path));
    }
    if names.is_empty() {
        shell.note("the shim was not installed");
    }
    Ok(())
}
