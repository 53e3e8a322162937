//! The arguments of `status`, and the loop of `--watch`.

use std::time::Duration;

use clap::Args;
use clap_complete::ArgValueCandidates;

use super::page;
use super::query::StatusQuery;
use crate::commands::candidates;
use crate::commands::context::Context;
use crate::commands::flags::Format;
use crate::model::{Problem, Result};
use crate::sys::Backoff;
use crate::ui::{Watch, stdout_is_closed};

const REFRESH_INTERVAL: Duration = Duration::from_millis(500);

#[derive(Args)]
pub(crate) struct StatusArgs {
    /// Show only this resource
    #[arg(long, value_name = "NAME", add = ArgValueCandidates::new(candidates::resources))]
    resource: Option<String>,

    /// Keep it up to date until Ctrl-C; with --json, print a line for each change
    #[arg(long)]
    watch: bool,

    #[command(flatten)]
    format: Format,
}

impl StatusArgs {
    pub(crate) fn execute(self, context: &Context) -> Result<()> {
        let shell = context.shell;
        let mut query = StatusQuery::new(context, self.resource)?;
        shell.warn_of_each(&query.warnings);
        let mut reply = query.read()?;
        shell.warn_of_each(&reply.warnings);
        if !self.watch {
            return context
                .reply(&self.format, &reply, |shell, reply| shell.print(&page::render(shell, reply)));
        }
        let mut watch = Watch::new(shell);
        let mut last_json = String::new();
        let mut refresh = Backoff::fixed(REFRESH_INTERVAL);
        while !stdout_is_closed() {
            if self.format.json {
                let json = serde_json::to_string(&reply).map_err(Problem::cannot_print)? + "\n";
                if json != last_json {
                    shell.print(&json)?;
                    last_json = json;
                }
            } else {
                watch.show(page::render(shell, &reply))?;
            }
            refresh.sleep();
            reply = query.read()?;
        }
        Ok(())
    }
}
