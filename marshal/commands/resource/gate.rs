//! The `close` and `open` commands.

use std::time::Duration;

use clap::Args;
use clap::builder::NonEmptyStringValueParser;
use clap_complete::ArgValueCandidates;

use super::resolve::{find_resource, open_queue_for};
use crate::commands::candidates;
use crate::commands::context::Context;
use crate::config::value;
use crate::model::Result;
use crate::ui::{Tone, text};

#[derive(Args)]
pub(crate) struct CloseArgs {
    /// The resource
    #[arg(value_parser = NonEmptyStringValueParser::new(), add = ArgValueCandidates::new(candidates::resources))]
    name: String,

    /// Open again by itself after this long; a bare number is minutes
    #[arg(long = "for", value_name = "TIME", value_parser = value::positive_minutes_or_duration)]
    length: Option<Duration>,

    /// The reason that waiting runs are given
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    reason: Option<String>,
}

#[derive(Args)]
pub(crate) struct OpenArgs {
    /// The resource
    #[arg(add = ArgValueCandidates::new(candidates::resources))]
    name: String,
}

impl CloseArgs {
    pub(crate) fn execute(self, context: &Context) -> Result<()> {
        let name = &self.name;
        let config = context.load_config()?;
        let (resource, _) = find_resource(&config, name)?;
        let end = match open_queue_for(&resource)?.close(&resource, self.length, self.reason)? {
            Some(until) => text::upcoming(until),
            None => format!("`cargo marshal open {name}`"),
        };
        context.shell.status(Tone::Good, "Closed", &format!("`{name}` until {end}"));
        if config.resource(name).is_none() {
            context.shell.note(&format!(
                "`{name}` is not declared here, so this closes the machine-wide resource of that name"
            ));
        }
        Ok(())
    }
}

impl OpenArgs {
    pub(crate) fn execute(self, context: &Context) -> Result<()> {
        let name = &self.name;
        let (resource, _) = find_resource(&context.load_config()?, name)?;
        let was_closed = open_queue_for(&resource)?.reopen(&resource)?;
        if was_closed {
            context.shell.status(Tone::Good, "Opened", &format!("`{name}`"));
        } else {
            context.shell.note(&format!("`{name}` was not closed"));
        }
        Ok(())
    }
}
