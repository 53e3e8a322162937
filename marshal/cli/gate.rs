use std::time::Duration;

use clap::Args;
use clap::builder::NonEmptyStringValueParser;
use clap_complete::ArgValueCandidates;
use jiff::Timestamp;

use super::{Globals, completions};
use crate::config::{Overrides, Planner, value};
use crate::problem::Result;
use crate::queue::{Gate, Queue};
use crate::ui::{Tone, text};

#[derive(Args)]
pub(super) struct Close {
    /// The resource
    #[arg(value_parser = NonEmptyStringValueParser::new(), add = ArgValueCandidates::new(completions::resources))]
    name: String,

    /// Open again by itself after this long; a bare number is minutes
    #[arg(long = "for", value_name = "TIME", value_parser = value::positive_minutes_or_duration)]
    length: Option<Duration>,

    /// What waiters are told
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    reason: Option<String>,
}

#[derive(Args)]
pub(super) struct Open {
    /// The resource
    #[arg(add = ArgValueCandidates::new(completions::resources))]
    name: String,
}

impl Close {
    pub(super) fn execute(self, globals: &Globals) -> Result<()> {
        let (shell, config, name) = (globals.shell, globals.config()?, &self.name);
        let resource = Planner::new(&config, Overrides::default()).resource(name)?.resource;
        let since = Timestamp::now();
        let until = self.length.map(|length| since.checked_add(length).unwrap_or(Timestamp::MAX));
        Queue::open()?.close(&Gate { resource, since, until, reason: self.reason })?;

        let end = until.map_or_else(|| format!("`cargo marshal open {name}`"), text::upcoming);
        shell.status(Tone::Good, "Closed", &format!("`{name}` until {end}"));
        if config.resource(name).is_none() {
            shell.note(&format!(
                "`{name}` is not declared here, so this closes the machine-wide resource of that name"
            ));
        }
        Ok(())
    }
}

impl Open {
    pub(super) fn execute(self, globals: &Globals) -> Result<()> {
        let resource = Planner::new(&globals.config()?, Overrides::default()).resource(&self.name)?.resource;
        if Queue::open()?.reopen(&resource)? {
            globals.shell.status(Tone::Good, "Opened", &format!("`{}`", self.name));
        } else {
            globals.shell.note(&format!("`{}` was not closed", self.name));
        }
        Ok(())
    }
}
