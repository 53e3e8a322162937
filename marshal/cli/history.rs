use std::collections::HashSet;
use std::time::Duration;

use clap::Args;
use clap_complete::ArgValueCandidates;
use jiff::Timestamp;

use super::args::Format;
use super::{Globals, completions};
use crate::config::value;
use crate::job::history::{self, Run};
use crate::job::totals;
use crate::problem::Result;
use crate::queue::Queue;
use crate::ui::{self, Shell};

#[derive(Args)]
pub(super) struct History {
    /// How many runs to list, and how many steps to sum up
    #[arg(long, value_name = "N", default_value_t = 20)]
    limit: usize,

    #[command(flatten)]
    selection: Selection,

    #[command(flatten)]
    format: Format,
}

// The flags that `report` shares.
#[derive(Args)]
pub(super) struct Selection {
    /// Only runs from this long ago or less, as in 2h or 7d
    #[arg(long, value_name = "TIME", value_parser = value::minutes_or_duration)]
    since: Option<Duration>,

    /// Only runs that needed this resource
    #[arg(long, value_name = "NAME", add = ArgValueCandidates::new(completions::resources))]
    resource: Option<String>,
}

impl History {
    pub(super) fn execute(self, Globals { shell, .. }: &Globals) -> Result<()> {
        let (runs, live) = self.selection.read(*shell)?;
        let mut totals = totals::by_step(&runs);
        totals.truncate(self.limit);
        let newest = &runs[runs.len().saturating_sub(self.limit)..];
        if self.format.json {
            shell.json(&ui::history::json(newest, &totals))
        } else {
            ui::history::list(*shell, newest, &totals, &live)
        }
    }
}

impl Selection {
    /// The runs, oldest first, and the ids of those that are going on.
    pub(super) fn read(&self, shell: Shell) -> Result<(Vec<Run>, HashSet<String>)> {
        let queue = Queue::open()?;
        let since = self.since.and_then(|length| Timestamp::now().checked_sub(length).ok());
        let (mut runs, newer) = history::read(&queue, since.unwrap_or(Timestamp::UNIX_EPOCH))?;
        newer.iter().for_each(|problem| shell.warn(problem));
        runs.retain(|run| self.resource.as_ref().is_none_or(|name| run.resources.contains(name)));
        Ok((runs, queue.holders()?.into_iter().map(|holder| holder.party.id).collect()))
    }
}
