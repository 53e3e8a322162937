use std::time::Duration;

use clap::Args;
use clap::builder::NonEmptyStringValueParser;
use clap_complete::ArgValueCandidates;

use super::candidates;
use super::context::Context;
use crate::config::value;
use crate::model::Result;
use crate::ops::resource::{OpenReply, close, open};
use crate::ui::{Tone, text};

#[derive(Args)]
pub(super) struct CloseArgs {
    /// The resource
    #[arg(value_parser = NonEmptyStringValueParser::new(), add = ArgValueCandidates::new(candidates::resources))]
    name: String,

    /// Open again by itself after this long; a bare number is minutes
    #[arg(long = "for", value_name = "TIME", value_parser = value::positive_minutes_or_duration)]
    length: Option<Duration>,

    /// What waiters are told
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    reason: Option<String>,
}

#[derive(Args)]
pub(super) struct OpenArgs {
    /// The resource
    #[arg(add = ArgValueCandidates::new(candidates::resources))]
    name: String,
}

impl CloseArgs {
    pub(super) fn execute(self, Context { shell, caller }: &Context) -> Result<()> {
        let name = &self.name;
        let reply = close(caller, name, self.length, self.reason)?;
        let end = reply.until.map_or_else(|| format!("`cargo marshal open {name}`"), text::upcoming);
        shell.status(Tone::Good, "Closed", &format!("`{name}` until {end}"));
        if !reply.is_declared {
            shell.note(&format!(
                "`{name}` is not declared here, so this closes the machine-wide resource of that name"
            ));
        }
        Ok(())
    }
}

impl OpenArgs {
    pub(super) fn execute(self, Context { shell, caller }: &Context) -> Result<()> {
        match open(caller, &self.name)? {
            OpenReply::Opened => shell.status(Tone::Good, "Opened", &format!("`{}`", self.name)),
            OpenReply::WasNotClosed => shell.note(&format!("`{}` was not closed", self.name)),
        }
        Ok(())
    }
}
