use clap::Args;
use clap_complete::ArgValueCandidates;

use super::{Globals, completions};
use crate::config::{Overrides, Planner, value};
use crate::pick::Amount;
use crate::problem::{Problem, Result};
use crate::queue::{Queue, WindowUse};
use crate::ui::Tone;

#[derive(Args)]
pub(super) struct Spend {
    /// A resource with budget windows
    #[arg(add = ArgValueCandidates::new(completions::resources))]
    name: String,

    /// How much, to six decimal places
    #[arg(value_parser = value::amount, allow_negative_numbers = true)]
    amount: Amount,
}

impl Spend {
    pub(super) fn execute(self, globals: &Globals) -> Result<()> {
        let Self { name, amount } = self;
        let queue = Queue::open()?;
        if queue.spend_inside(&name, amount)?.is_some() {
            return Ok(());
        }
        let config = globals.config()?;
        let budget = Planner::new(&config, Overrides::default()).resource(&name)?;
        if budget.windows.is_empty() {
            let problem = Problem::new(format!(
                "`{name}` is not a resource with `windows`, so there is no budget to debit"
            ));
            let budgets = config.resources.iter().filter(|resource| resource.is_budget());
            return Err(problem.suggest(&name, budgets.map(|resource| resource.name.as_str())));
        }
        let level = |used: &WindowUse| {
            format!(
                "{} of {} per {}",
                used.spent,
                used.window.limit,
                value::written(used.window.period.every())
            )
        };
        let levels: Vec<String> = queue.spend_directly(&budget, amount)?.iter().map(level).collect();
        globals.shell.status(
            Tone::Good,
            "Spent",
            &format!("{amount} of `{name}`, which makes {}", levels.join(" and ")),
        );
        Ok(())
    }
}
