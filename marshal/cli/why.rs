use clap::Args;
use clap_complete::ArgValueCandidates;

use super::candidates;
use super::context::Context;
use super::flags::{Format, Wanted};
use crate::model::{Result, exit};
use crate::ops::run::RunRequest;
use crate::ops::why::{WhyObstacle, why};
use crate::plan::Overrides;
use crate::ui;

#[derive(Args)]
pub(super) struct WhyArgs {
    /// The step to ask about
    #[arg(required_unless_present = "resources", conflicts_with = "resources", add = ArgValueCandidates::new(candidates::steps))]
    step: Option<String>,

    #[command(flatten)]
    wanted: Wanted,

    #[command(flatten)]
    format: Format,
}

impl WhyArgs {
    pub(super) fn execute(self, context: &Context) -> Result<u8> {
        let Wanted { resources, capacity, priority } = self.wanted;
        let overrides = Overrides { priority, ..Overrides::default() };
        let work = RunRequest {
            steps: Vec::from_iter(self.step),
            resources,
            capacity,
            words: Vec::new(),
            overrides,
        };
        let (reply, warnings) = why(&context.caller, work)?;
        context.shell.warn_of_each(&warnings);
        context.reply(&self.format, &reply, ui::plan::why)?;
        Ok(if matches!(reply.obstacle, WhyObstacle::None { .. }) {
            exit::SUCCESS
        } else {
            exit::NOT_ADMITTED
        })
    }
}
