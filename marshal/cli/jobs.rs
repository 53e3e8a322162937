use clap::Args;

use super::context::Context;
use super::flags::Format;
use crate::model::Result;
use crate::{ops, ui};

#[derive(Args)]
pub(super) struct JobsArgs {
    /// How many to list
    #[arg(long, value_name = "N", default_value_t = 20)]
    limit: usize,

    #[command(flatten)]
    format: Format,
}

impl JobsArgs {
    pub(super) fn execute(self, context: &Context) -> Result<()> {
        let reply = ops::jobs::jobs(&context.caller, self.limit)?;
        context.shell.warn_of_each(&reply.warnings);
        context.reply(&self.format, &reply, |shell, reply| ui::jobs::list(shell, &reply.jobs))
    }
}
