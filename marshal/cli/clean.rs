use std::time::Duration;

use clap::Args;

use super::context::Context;
use super::flags::Format;
use crate::config::value;
use crate::model::Result;
use crate::ops;
use crate::ui::Tone;
use crate::ui::text::counted;

#[derive(Args)]
pub(super) struct CleanArgs {
    /// Keep what is newer than this, as in 7d
    #[arg(long, value_name = "TIME", value_parser = value::minutes_or_duration)]
    older_than: Option<Duration>,

    #[command(flatten)]
    format: Format,
}

impl CleanArgs {
    pub(super) fn execute(self, context: &Context) -> Result<()> {
        let pruned = ops::jobs::clean(&context.caller, self.older_than)?;
        context.reply(&self.format, &pruned, |shell, pruned| {
            let (jobs, days) = (counted(pruned.jobs, "finished job"), counted(pruned.history_days, "day"));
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
