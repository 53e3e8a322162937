use clap::Args;

use super::context::Context;
use super::flags::{Format, Selection};
use crate::model::Result;
use crate::ops::history::history;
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
        let reply = history(&context.caller, &self.selection.into(), self.limit)?;
        context.shell.warn_of_each(&reply.past.warning);
        context.reply(&self.format, &reply, ui::history::list)
    }
}
