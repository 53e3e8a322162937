use clap::Args;

use super::context::Context;
use crate::model::{Problem, Result, exit};
use crate::ops::setup::{Direction, apply, propose};
use crate::ui;

#[derive(Args)]
pub(super) struct SetupArgs {
    /// Do not ask
    #[arg(short, long)]
    yes: bool,

    /// Show the change, and make none
    #[arg(long)]
    dry_run: bool,

    /// Remove what `setup` has added
    #[arg(long)]
    undo: bool,
}

impl SetupArgs {
    pub(super) fn execute(self, &Context { shell, ref caller }: &Context) -> Result<u8> {
        let direction = if self.undo { Direction::Undo } else { Direction::SetUp };
        let proposal = propose(caller, direction)?;
        ui::setup::show(shell, &proposal)?;
        let mut has_failed = !proposal.problems.is_empty();
        if !self.dry_run {
            if !(self.yes || proposal.changes.is_empty() || ui::setup::is_agreed()) {
                return Err(Problem::new("nothing was changed").help("answer `y`, or give `--yes`"));
            }
            let results = apply(caller, &proposal)?;
            ui::setup::report(shell, &proposal, &results, direction);
            has_failed |= results.iter().any(Result::is_err);
        }
        Ok(if has_failed { exit::ERROR } else { exit::SUCCESS })
    }
}
