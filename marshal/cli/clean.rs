use std::time::Duration;

use clap::Args;

use super::Globals;
use super::args::Format;
use crate::config::value;
use crate::job::upkeep;
use crate::problem::Result;
use crate::queue::Queue;
use crate::ui::Tone;
use crate::ui::text::counted;

#[derive(Args)]
pub(super) struct Clean {
    /// Keep what is newer than this, as in 7d
    #[arg(long, value_name = "TIME", value_parser = value::minutes_or_duration)]
    older_than: Option<Duration>,

    #[command(flatten)]
    format: Format,
}

impl Clean {
    pub(super) fn execute(self, Globals { shell, .. }: &Globals) -> Result<()> {
        let pruned = upkeep::prune(&Queue::open()?, self.older_than)?;
        if self.format.json {
            return shell.json(&pruned);
        }
        let (jobs, days) = (counted(pruned.jobs, "finished job"), counted(pruned.history_days, "day"));
        shell.status(Tone::Good, "Removed", &format!("{jobs} and {days} of history"));
        Ok(())
    }
}
