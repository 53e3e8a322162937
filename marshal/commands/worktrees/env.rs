//! The `env` command, which prints the worktree's name and ports.

use std::collections::BTreeMap;

use clap::Args;

use crate::commands::context::Context;
use crate::commands::flags::Format;
use crate::model::Result;
use crate::plan::{Overrides, Planner};
use crate::worktrees::Access;

#[derive(Args)]
pub(crate) struct EnvArgs {
    #[command(flatten)]
    format: Format,
}

impl EnvArgs {
    pub(crate) fn execute(self, context: &Context) -> Result<()> {
        let config = context.load_config()?;
        let variables =
            Planner::new(&config, Overrides::default()).with_access(Access::Record).worktree_variables()?;
        let reply: BTreeMap<&str, &str> = variables.values().collect();
        // The names and the values have only letters, digits and `_`, so nothing needs quotes.
        context.reply(&self.format, &reply, |shell, reply| {
            reply.iter().try_for_each(|(name, value)| shell.line(&format!("export {name}={value}")))
        })
    }
}
