use std::ffi::OsString;

use clap::Args;
use clap_complete::ArgValueCandidates;

use super::{Globals, completions};
use crate::job::Jobs;
use crate::job::log::{Log, Tail};
use crate::problem::Result;
use crate::queue::Queue;
use crate::run::Surface;
use crate::run::follow::{Until, copy, follow};
use crate::ui::jobs::JobView;

#[derive(Args)]
pub(super) struct Logs {
    /// A job's id, a unique start of it, or the job's folder
    #[arg(add = ArgValueCandidates::new(completions::jobs))]
    job: OsString,

    /// Go on printing until the job ends
    #[arg(short, long)]
    follow: bool,

    /// Start this many lines from the end
    #[arg(short = 'n', long, value_name = "N")]
    tail: Option<u64>,
}

impl Logs {
    pub(super) fn execute(self, globals: &Globals) -> Result<()> {
        let queue = Queue::open()?;
        let job = Jobs(&queue).find(&self.job)?;
        let mut log = Log::open(&job.log())?;
        if let Some(lines) = self.tail
            && log.skip_to_tail(lines)? == Tail::Cut
        {
            globals.shell.note("these lines are very long, so this starts within one");
        }
        let mut view = JobView::new(globals.shell, Surface::Log);
        if self.follow {
            follow(&queue, job, Some(log), Until::Silent, &mut view).map(drop)
        } else {
            copy(&mut log, &mut view).map(drop)
        }
    }
}
