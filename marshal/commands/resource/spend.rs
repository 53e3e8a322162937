//! The `spend` command. Inside a step that needs the budget it reports the step's cost, and elsewhere it
//! debits the budget.

use clap::Args;
use clap_complete::ArgValueCandidates;

use super::resolve::{find_resource, open_queue_for};
use crate::commands::candidates;
use crate::commands::context::Context;
use crate::commands::fields::WindowStatus;
use crate::config::value;
use crate::model::{Problem, Result, Ticket};
use crate::pick::Amount;
use crate::queue::Queue;
use crate::team::Spent;
use crate::ui::Tone;

#[derive(Args)]
pub(crate) struct SpendArgs {
    /// A resource with budget windows
    #[arg(add = ArgValueCandidates::new(candidates::resources))]
    name: String,

    /// How much, to six decimal places
    #[arg(value_parser = value::amount, allow_negative_numbers = true)]
    amount: Amount,
}

impl SpendArgs {
    pub(crate) fn execute(self, context: &Context) -> Result<()> {
        let Self { name, amount } = self;
        if let Spent::Debited(windows) = spend(context, &name, amount)? {
            let level =
                |window: &WindowStatus| format!("{} of {} per {}", window.spent, window.limit, window.every);
            let levels =
                windows.into_iter().map(|window| level(&window.into())).collect::<Vec<_>>().join(" and ");
            context.shell.status(Tone::Good, "Spent", &format!("{amount} of `{name}`, which makes {levels}"));
        }
        Ok(())
    }
}

fn spend(context: &Context, name: &str, amount: Amount) -> Result<Spent> {
    let queue = Queue::open()?;
    let enclosing_runs = queue.ancestor_ids();
    let holders = queue.holders_among(&enclosing_runs)?;
    let nearest_first =
        enclosing_runs.iter().filter_map(|&id| holders.iter().find(|holder| holder.id() == id));
    let mut needs = nearest_first.flat_map(Ticket::all_needs);
    if let Some(need) = needs.find(|need| need.name() == name && need.limits.is_budget()) {
        tracing::debug!(
            resource = name,
            "a run around this command needs the budget, so the amount is its cost"
        );
        return open_queue_for(&need.resource)?.spend(&enclosing_runs, &need.resource, &need.limits, amount);
    }
    if queue.spend_inside(&enclosing_runs, name, amount)?.is_some() {
        return Ok(Spent::Reported);
    }
    let config = context.load_config()?;
    let (resource, limits) = find_resource(&config, name)?;
    if !limits.is_budget() {
        let message = format!("`{name}` is not a resource with `windows`, so there is no budget to charge");
        let budgets = config.resources.iter().filter(|resource| resource.is_budget());
        return Err(Problem::new(message).suggest(name, budgets.map(|resource| resource.name.as_str())));
    }
    open_queue_for(&resource)?.spend(&enclosing_runs, &resource, &limits, amount)
}
