use std::ffi::OsString;
use std::time::Duration;

use clap::Args;
use clap_complete::ArgValueCandidates;

use super::candidates;
use super::context::Context;
use super::flags::Format;
use crate::model::Result;
use crate::ops::follow::follow;
use crate::ops::jobs::{JobReply, find};
use crate::process::signals;
use crate::project::value;
use crate::records::StoredJob;
use crate::records::log::Log;
use crate::ui;
use crate::ui::jobs::JobView;

#[derive(Args)]
pub(super) struct WaitArgs {
    /// A job's id, a unique start of it, or the job's folder
    #[arg(add = ArgValueCandidates::new(candidates::jobs))]
    job: OsString,

    /// Give up with exit 5 after this long; a bare number is minutes
    #[arg(long, value_name = "TIME", default_value = "120", value_parser = value::minutes_or_duration)]
    timeout: Duration,

    #[command(flatten)]
    format: Format,
}

impl WaitArgs {
    pub(super) fn execute(self, context: &Context) -> Result<u8> {
        let (job, _kept) = find(&context.caller, &self.job)?;
        let job = show_until_over(context, job, None, Some(self.timeout))?;
        if self.format.json {
            context.shell.json(&JobReply::from(&job))?;
        }
        Ok(job.exit_code())
    }
}

/// Shows a job until it is over or the time is, and returns it as it then stands.
pub(super) fn show_until_over(
    Context { shell, caller }: &Context,
    job: StoredJob,
    log: Option<&mut Log>,
    timeout: Option<Duration>,
) -> Result<StoredJob> {
    let mut view = JobView::new(*shell, ui::surface(*shell));
    let followed = follow(caller, job, log, timeout, &mut view)?;
    view.conclude(&followed);
    followed.signal.into_iter().for_each(signals::die_by);
    Ok(followed.job)
}
