use std::ffi::OsString;

use clap::Args;
use clap_complete::ArgValueCandidates;

use super::candidates;
use super::context::Context;
use crate::exec::Surface;
use crate::jobs::log::{Log, Tail};
use crate::model::Result;
use crate::ops;
use crate::ops::follow::{copy, follow_log};
use crate::ui::Shell;
use crate::ui::jobs::{Detail, JobView};

#[derive(Args)]
pub(super) struct LogsArgs {
    /// A job's id or folder, or a step's name for its newest run in this checkout
    #[arg(add = ArgValueCandidates::new(candidates::jobs))]
    job: OsString,

    /// Go on printing until the job ends
    #[arg(short, long)]
    follow: bool,

    /// Start this many lines from the end
    #[arg(short = 'n', long, value_name = "N")]
    tail: Option<u64>,
}

impl LogsArgs {
    pub(super) fn execute(self, Context { shell, caller }: &Context) -> Result<()> {
        let (folder, mut log) = ops::jobs::find_log(caller, &self.job)?;
        self.tail.map(|lines| skip_to_tail(*shell, &mut log, lines)).transpose()?;
        let mut view = JobView::new(*shell, Surface::Log, Detail::States);
        if self.follow {
            follow_log(caller, &folder, &mut log, &mut view)
        } else {
            copy(&mut log, &mut view).map(drop)
        }
    }
}

pub(super) fn skip_to_tail(shell: Shell, log: &mut Log, lines: u64) -> Result<()> {
    if log.skip_to_tail(lines)? == Tail::Cut {
        shell.note("these lines are very long, so this starts within one");
    }
    Ok(())
}
