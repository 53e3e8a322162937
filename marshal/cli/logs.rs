use std::ffi::OsString;

use clap::Args;
use clap_complete::ArgValueCandidates;

use super::candidates;
use super::context::Context;
use crate::model::Result;
use crate::ops;
use crate::ops::follow::{copy, follow_log};
use crate::records::log::Tail;
use crate::run::Surface;
use crate::ui::jobs::JobView;

#[derive(Args)]
pub(super) struct LogsArgs {
    /// A job's id, a unique start of it, or the job's folder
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
        if let Some(lines) = self.tail
            && log.skip_to_tail(lines)? == Tail::Cut
        {
            shell.note("these lines are very long, so this starts within one");
        }
        let mut view = JobView::new(*shell, Surface::Log);
        if self.follow {
            follow_log(caller, &folder, &mut log, &mut view)
        } else {
            copy(&mut log, &mut view).map(drop)
        }
    }
}
