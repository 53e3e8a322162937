use clap::Args;

use super::Globals;
use super::args::Format;
use crate::job::Jobs;
use crate::problem::Result;
use crate::queue::Queue;
use crate::ui;

#[derive(Args)]
pub(super) struct List {
    /// How many to list
    #[arg(long, value_name = "N", default_value_t = 20)]
    limit: usize,

    #[command(flatten)]
    format: Format,
}

impl List {
    pub(super) fn execute(self, Globals { shell, .. }: &Globals) -> Result<()> {
        let (jobs, problems) = Jobs(&Queue::open()?).newest(self.limit)?;
        problems.iter().for_each(|problem| shell.warn(problem));
        if self.format.json {
            shell.json(&jobs.iter().map(ui::jobs::json).collect::<Vec<_>>())
        } else {
            ui::jobs::list(*shell, &jobs)
        }
    }
}
