//! The `clean` command, which removes finished jobs and history.

use std::time::Duration;

use clap::Args;

use crate::commands::context::Context;
use crate::commands::flags::Format;
use crate::config::value;
use crate::jobs::prune;
use crate::model::Result;
use crate::queue::Queue;
use crate::ui::Tone;
use crate::ui::text::counted;

#[derive(Args)]
pub(crate) struct CleanArgs {
    /// Keep what is newer than this, as in 7d
    #[arg(long, value_name = "TIME", value_parser = value::minutes_or_duration)]
    older_than: Option<Duration>,

    #[command(flatten)]
    format: Format,
}

impl CleanArgs {
    pub(crate) fn execute(self, context: &Context) -> Result<()> {
        let pruned = prune::prune(&Queue::open()?, self.older_than)?;
        context.reply(&self.format, &pruned, |shell, pruned| {
            let jobs = counted(pruned.jobs, "finished job");
            let days = counted(pruned.history_days, "day");
            shell.status(Tone::Good, "Removed", &format!("{jobs} and {days} of history"));
            Ok(())
        })?;
        if pruned.left_unknown > 0 {
            let jobs = counted(pruned.left_unknown, "job");
            context
                .shell
                .note(&format!("kept {jobs} with a result that only a newer cargo marshal can read"));
        }
        Ok(())
    }
}
