use std::time::Duration;

use clap::Args;
use clap_complete::ArgValueCandidates;

use super::args::Format;
use super::{Globals, completions};
use crate::config::{Config, MEMORY, Overrides, Planner, Project};
use crate::problem::Result;
use crate::queue::{Need, Queue};
use crate::run::follow::stdout_is_closed;
use crate::run::overview::Overview;
use crate::ui::{Shell, Watch, status};

const REFRESH: Duration = Duration::from_millis(500);

#[derive(Args)]
pub(super) struct Status {
    /// Show this resource alone
    #[arg(long, value_name = "NAME", add = ArgValueCandidates::new(completions::resources))]
    resource: Option<String>,

    /// Keep it up to date until Ctrl-C; with --json, print a line for each change
    #[arg(long)]
    watch: bool,

    #[command(flatten)]
    format: Format,
}

impl Status {
    pub(super) fn execute(self, globals: &Globals) -> Result<()> {
        let shell = globals.shell;
        // The queue is worth seeing even from a project whose file is broken.
        let config = globals.config().or_else(|problem| match globals.config_file {
            Some(_) => Err(problem),
            None => {
                shell.warn(&problem);
                Ok(Config::bare(Default::default(), Project::None))
            }
        })?;
        let (queue, declared) = (Queue::open()?, self.declared(shell, &config));
        let gather = || Overview::gather(&queue, &declared, config.cpus(), self.resource.as_deref());
        let mut overview = gather()?;
        overview.problems.iter().for_each(|problem| shell.warn(problem));
        if !self.watch {
            return if self.format.json {
                shell.json(&status::json(&overview))
            } else {
                shell.print(&status::page(shell, &overview))
            };
        }
        let (mut watch, mut last_json) = (Watch::new(shell), None);
        while !stdout_is_closed() {
            if !self.format.json {
                watch.show(status::page(shell, &overview))?;
            } else if let Some(json) =
                Some(status::json(&overview)).filter(|json| last_json.as_ref() != Some(json))
            {
                shell.json(last_json.insert(json))?;
            }
            std::thread::sleep(REFRESH);
            overview = gather()?;
        }
        Ok(())
    }

    /// The resources to show even when idle.
    fn declared(&self, shell: Shell, config: &Config) -> Vec<Need> {
        let all = config
            .resources
            .iter()
            .filter(|resource| resource.name != MEMORY || resource.origin.file().is_some());
        let names: Vec<&str> = match &self.resource {
            Some(name) => vec![name],
            None => all.map(|resource| resource.name.as_str()).collect(),
        };
        let mut planner = Planner::new(config, Overrides::default());
        names
            .into_iter()
            .filter_map(|name| planner.resource(name).map_err(|problem| shell.warn(&problem)).ok())
            .collect()
    }
}
