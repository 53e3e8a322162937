use clap::Args;

use super::context::Context;
use super::flags::Format;
use crate::model::{Result, exit};
use crate::ops::project::{Checked, check};
use crate::ui;

#[derive(Args)]
pub(super) struct CheckArgs {
    #[command(flatten)]
    format: Format,
}

impl CheckArgs {
    pub(super) fn execute(self, context: &Context) -> Result<u8> {
        match check(&context.caller)? {
            Checked::Valid(reply) => {
                context.shell.warn_of_each(&reply.warnings);
                context.reply(&self.format, &reply, ui::project::checked)?;
                Ok(exit::SUCCESS)
            }
            Checked::Invalid(problems) => {
                problems.iter().for_each(|problem| context.shell.error(problem));
                Ok(exit::ERROR)
            }
        }
    }
}
