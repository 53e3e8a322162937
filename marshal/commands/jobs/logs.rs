//! The `logs` command, which prints a job's output.

use std::ffi::OsString;

use clap::Args;
use clap_complete::ArgValueCandidates;

use super::follow::{copy_log, follow_log, skip_to_tail};
use super::view::{Detail, JobView};
use crate::commands::context::Context;
use crate::commands::{candidates, lookup};
use crate::exec::Surface;
use crate::jobs::JobStore;
use crate::model::Result;
use crate::queue::Queue;

#[derive(Args)]
pub(crate) struct LogsArgs {
    /// A job's id or folder, or a step's name for its newest run in this worktree
    #[arg(add = ArgValueCandidates::new(candidates::jobs))]
    job: OsString,

    /// Keep printing until the job ends
    #[arg(short, long)]
    follow: bool,

    /// Start this many lines from the end
    #[arg(short = 'n', long, value_name = "N")]
    tail: Option<u64>,
}

impl LogsArgs {
    pub(crate) fn execute(self, context: &Context) -> Result<()> {
        let queue = Queue::open()?;
        let folder = lookup::find_job(context, &queue, &self.job)?;
        // The job's record is not read, so that its log can be printed even if the record is damaged.
        let mut log = JobStore(&queue).open_log(&folder)?;
        if let Some(lines) = self.tail {
            skip_to_tail(context.shell, &mut log, lines)?;
        }
        let mut view = JobView::new(context.shell, Surface::Log, Detail::States);
        if self.follow {
            follow_log(&queue, &folder, &mut log, &mut view)
        } else {
            copy_log(&mut log, &mut view).map(drop)
        }
    }
}
