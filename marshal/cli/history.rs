use clap::Args;

use super::context::Context;
use super::flags::{Format, Selection};
use crate::model::Result;
use crate::ops::history::{history, select};
use crate::ui;

#[derive(Args)]
pub(super) struct HistoryArgs {
    /// How many runs to list, and how many steps to sum up
    #[arg(long, value_name = "N", default_value_t = 20)]
    limit: usize,

    #[command(flatten)]
    selection: Selection,

    #[command(flatten)]
    format: Format,
}

impl HistoryArgs {
    pub(super) fn execute(self, context: &Context) -> Result<()> {
        let past = select(&context.caller, self.selection.since, self.selection.resource.as_ref())?;
        context.shell.warn_of_each(&past.warning);
        context.reply(&self.format, &history(past, self.limit), ui::history::list)
    }
}
