use clap::Args;

use super::Globals;
use super::args::Format;
use crate::config::{Config, NO_PROJECT, Project};
use crate::problem::{Problem, Result};
use crate::ui::{Shell, project};

#[derive(Args)]
#[group(id = "steps")]
pub(super) struct List {
    #[command(flatten)]
    format: Format,
}

impl List {
    pub(super) fn execute(self, globals: &Globals) -> Result<()> {
        let config = globals.config()?;
        if self.format.json {
            globals.shell.json(&project::steps_json(config.steps()?))
        } else {
            show(globals.shell, &config)
        }
    }
}

pub(super) fn show(shell: Shell, config: &Config) -> Result<()> {
    match (&config.project, config.steps()?) {
        (Project::None, _) => return Err(Problem::new("there are no steps").help(NO_PROJECT)),
        (Project::File(path) | Project::Node(path), []) => {
            shell.note(&format!("`{}` has no steps", path.display()))
        }
        (Project::File(_), steps) => project::steps(shell, steps)?,
        (_, steps) => {
            project::steps(shell, steps)?;
            shell.note("these steps are built in; `cargo marshal init` writes a marshal.toml for your own");
        }
    }
    Ok(())
}
