use clap::Args;
use clap_complete::ArgValueCandidates;

use super::candidates;
use super::context::Context;
use crate::config::value;
use crate::model::Result;
use crate::ops::resource::spend;
use crate::ops::resource_status::WindowStatus;
use crate::pick::Amount;
use crate::team::Spent;
use crate::ui::Tone;

#[derive(Args)]
pub(super) struct SpendArgs {
    /// A resource with budget windows
    #[arg(add = ArgValueCandidates::new(candidates::resources))]
    name: String,

    /// How much, to six decimal places
    #[arg(value_parser = value::amount, allow_negative_numbers = true)]
    amount: Amount,
}

impl SpendArgs {
    pub(super) fn execute(self, Context { shell, caller }: &Context) -> Result<()> {
        let Self { name, amount } = self;
        if let Spent::Debited(windows) = spend(caller, &name, amount)? {
            let level =
                |window: &WindowStatus| format!("{} of {} per {}", window.spent, window.limit, window.every);
            let levels =
                windows.into_iter().map(|window| level(&window.into())).collect::<Vec<_>>().join(" and ");
            shell.status(Tone::Good, "Spent", &format!("{amount} of `{name}`, which makes {levels}"));
        }
        Ok(())
    }
}
