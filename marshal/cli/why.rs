use clap::Args;
use clap_complete::ArgValueCandidates;
use serde_json::json;

use super::args::Format;
use super::run::Wanted;
use super::{Globals, completions};
use crate::config::{Overrides, Planner, Step};
use crate::job::exit;
use crate::problem::Result;
use crate::queue::Queue;
use crate::ui::reason;

#[derive(Args)]
pub(super) struct Why {
    /// The step to ask about
    #[arg(required_unless_present = "resources", conflicts_with = "resources", add = ArgValueCandidates::new(completions::steps))]
    step: Option<String>,

    #[command(flatten)]
    wanted: Wanted,

    #[command(flatten)]
    format: Format,
}

impl Why {
    pub(super) fn execute(self, globals: &Globals) -> Result<u8> {
        let (shell, config, queue) = (globals.shell, globals.config()?, Queue::open()?);
        let Wanted { resources, capacity, priority } = self.wanted;
        let mut planner = Planner::new(&config, Overrides { priority, ..Overrides::default() });
        let steps = match &self.step {
            Some(name) => planner.steps(std::slice::from_ref(name), &[])?.steps,
            None => vec![Step {
                needs: planner.flagged_needs(&resources, capacity)?,
                priority: priority.unwrap_or(0),
                ..Step::default()
            }],
        };
        let subject =
            |step: &Step| step.name.as_ref().map_or_else(|| "it".to_owned(), |name| format!("`{name}`"));
        // The named step is last in its plan, and its own obstacle matters most.
        for step in steps.iter().rev() {
            if let Some(wait) = queue.why(&step.request())? {
                if self.format.json {
                    shell.json(&wait.blocked)?;
                } else {
                    shell.line(&format!(
                        "{} would wait: {}",
                        subject(step),
                        reason::sentence(&wait.blocked)
                    ))?;
                }
                return Ok(exit::NOT_ADMITTED);
            }
        }
        match steps.last() {
            Some(step) if !self.format.json => shell.line(&format!("{} would start now", subject(step)))?,
            _ => shell.json(&json!({ "kind": null }))?,
        }
        Ok(exit::SUCCESS)
    }
}
