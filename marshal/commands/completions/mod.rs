//! The `completions` command. Each shell's script hands the words typed so far to this binary, which knows
//! the steps.

use clap::{Args, ValueEnum};

use super::context::Context;
use crate::model::Result;

#[derive(Args)]
pub(super) struct CompletionsArgs {
    /// The shell
    shell: Dialect,
}

#[derive(Clone, Copy, ValueEnum)]
enum Dialect {
    Bash,
    Zsh,
    Fish,
}

impl CompletionsArgs {
    pub(super) fn execute(self, context: &Context) -> Result<()> {
        context.shell.print(match self.shell {
            Dialect::Bash => include_str!("marshal.bash"),
            Dialect::Zsh => include_str!("marshal.zsh"),
            Dialect::Fish => include_str!("marshal.fish"),
        })
    }
}
