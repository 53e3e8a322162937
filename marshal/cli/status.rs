use std::time::Duration;

use clap::Args;
use clap_complete::ArgValueCandidates;

use super::candidates;
use super::context::Context;
use super::flags::Format;
use crate::model::{Problem, Result};
use crate::ops::follow::stdout_is_closed;
use crate::ops::status::StatusQuery;
use crate::ui::{Watch, status};

const REFRESH: Duration = Duration::from_millis(500);

#[derive(Args)]
pub(super) struct StatusArgs {
    /// Show this resource alone
    #[arg(long, value_name = "NAME", add = ArgValueCandidates::new(candidates::resources))]
    resource: Option<String>,

    /// Keep it up to date until Ctrl-C; with --json, print a line for each change
    #[arg(long)]
    watch: bool,

    #[command(flatten)]
    format: Format,
}

impl StatusArgs {
    pub(super) fn execute(self, context: &Context) -> Result<()> {
        let shell = context.shell;
        let mut query = StatusQuery::new(&context.caller, self.resource)?;
        shell.warn_of_each(&query.warnings);
        let mut reply = query.status()?;
        shell.warn_of_each(&reply.warnings);
        if !self.watch {
            return context
                .reply(&self.format, &reply, |shell, reply| shell.print(&status::page(shell, reply)));
        }
        let (mut watch, mut last_json) = (Watch::new(shell), String::new());
        while !stdout_is_closed() {
            if self.format.json {
                let json = serde_json::to_string(&reply).map_err(Problem::cannot_print)? + "\n";
                if json != last_json {
                    shell.print(&json)?;
                    last_json = json;
                }
            } else {
                watch.show(status::page(shell, &reply))?;
            }
            std::thread::sleep(REFRESH);
            reply = query.status()?;
        }
        Ok(())
    }
}
