use clap::Args;
use clap::builder::PossibleValuesParser;

use super::context::Context;
use crate::model::Result;
use crate::ops::setup::{IfPresent, init};
use crate::setup::starter::TEMPLATES;
use crate::sys::files::with_tilde;
use crate::ui::Tone;

#[derive(Args)]
pub(super) struct InitArgs {
    /// Start from a template, and not from what is in the project
    #[arg(long, value_name = "NAME", value_parser = PossibleValuesParser::new(TEMPLATES.map(|(name, _)| name)))]
    template: Option<String>,

    /// Replace a marshal.toml that is already there
    #[arg(long)]
    force: bool,
}

impl InitArgs {
    pub(super) fn execute(self, Context { shell, caller }: &Context) -> Result<()> {
        let if_present = if self.force { IfPresent::Replace } else { IfPresent::Refuse };
        let path = init(caller, self.template.as_deref(), if_present)?;
        shell.status(Tone::Good, "Created", &with_tilde(&path));
        shell.note("`cargo marshal list` shows its steps, and `cargo marshal run STEP` runs one");
        Ok(())
    }
}
