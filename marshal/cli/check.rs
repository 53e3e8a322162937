use clap::Args;

use super::Globals;
use super::args::Format;
use crate::config::{NO_PROJECT, Overrides, Planner, Project};
use crate::job::exit;
use crate::problem::{Problem, Result};
use crate::ui::{Tone, project, text};

#[derive(Args)]
pub(super) struct Check {
    #[command(flatten)]
    format: Format,
}

impl Check {
    pub(super) fn execute(self, globals: &Globals) -> Result<u8> {
        let (shell, config) = (globals.shell, globals.config()?);
        let mut planner = Planner::new(&config, Overrides::default());
        let steps = config.steps()?;
        let problems: Vec<Problem> = steps.iter().filter_map(|step| planner.check(step).err()).collect();
        if !problems.is_empty() {
            problems.iter().for_each(|problem| shell.error(problem));
            return Ok(exit::ERROR);
        }
        let resolved =
            config.resources.iter().map(|declared| Ok((declared, planner.resource(&declared.name)?)));
        let resources = resolved.collect::<Result<Vec<_>>>()?;
        if self.format.json {
            shell.json(&project::resources_json(&config, &resources))?;
            return Ok(exit::SUCCESS);
        }
        project::resources(shell, &config, &resources)?;
        let count = text::counted(steps.len(), "step");
        match &config.project {
            Project::File(path) => {
                shell.status(Tone::Good, "Checked", &format!("{}, with {count}", text::folder(path)))
            }
            Project::None => shell.note(NO_PROJECT),
            _ => shell.status(
                Tone::Good,
                "Checked",
                &format!("{count}, built in since there is no marshal.toml"),
            ),
        }
        Ok(exit::SUCCESS)
    }
}
