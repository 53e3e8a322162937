use clap::Args;

use super::context::Context;
use super::flags::Format;
use crate::model::Result;
use crate::{ops, ui};

#[derive(Args)]
pub(super) struct ListArgs {
    #[command(flatten)]
    format: Format,
}

impl ListArgs {
    pub(super) fn execute(self, context: &Context) -> Result<()> {
        context.reply(&self.format, &ops::project::list(&context.caller)?, ui::project::steps)
    }
}
