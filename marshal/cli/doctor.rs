use clap::Args;

use super::context::Context;
use super::flags::Format;
use crate::model::{Result, exit};
use crate::setup::doctor::Health;
use crate::{ops, ui};

#[derive(Args)]
pub(super) struct DoctorArgs {
    #[command(flatten)]
    format: Format,
}

impl DoctorArgs {
    pub(super) fn execute(self, context: &Context) -> Result<u8> {
        let findings = ops::setup::doctor(&context.caller)?;
        context.reply(&self.format, &findings, |shell, findings| ui::project::findings(shell, findings))?;
        let has_error = findings.iter().any(|finding| finding.verdict == Health::Error);
        Ok(if has_error { exit::ERROR } else { exit::SUCCESS })
    }
}
