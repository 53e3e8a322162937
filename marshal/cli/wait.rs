use std::ffi::OsString;
use std::time::Duration;

use clap::Args;
use clap_complete::ArgValueCandidates;

use super::candidates;
use super::context::Context;
use super::flags::Format;
use crate::config::value;
use crate::jobs::StoredJob;
use crate::model::{Result, exit};
use crate::ops::follow::{Patience, follow};
use crate::ops::wait;
use crate::process::signals;
use crate::sys::TimeLimit;
use crate::ui;
use crate::ui::jobs::{self, Detail, JobView};

#[derive(Args)]
pub(super) struct WaitArgs {
    /// A job's id or folder, or a step's name for its newest run in this checkout
    #[arg(required_unless_present = "all", add = ArgValueCandidates::new(candidates::jobs))]
    job: Option<OsString>,

    /// Wait for every job of this checkout, and exit with the first failure's code
    #[arg(long, conflicts_with = "job")]
    all: bool,

    /// Give up with exit 5 after this long; a bare number is minutes
    #[arg(long, value_name = "TIME", default_value = "120", value_parser = value::minutes_or_duration)]
    timeout: Duration,

    #[command(flatten)]
    format: Format,
}

impl WaitArgs {
    pub(super) fn execute(self, context: &Context) -> Result<u8> {
        let &Context { shell, ref caller } = context;
        let kept = match &self.job {
            Some(wanted) => vec![wait::one(caller, wanted)?],
            None => wait::all(caller)?,
        };
        if kept.is_empty() {
            shell.note("this checkout has no job to wait for");
        }
        let patience = Patience::InAll(TimeLimit::new(self.timeout));
        let waited = kept.iter().map(|kept| show_until_over(context, kept.job.clone(), patience));
        let waited: Vec<StoredJob> = waited.collect::<Result<_>>()?;

        let replies = wait::replies(caller, &waited)?;
        replies.iter().for_each(|reply| jobs::qualify(shell, reply));
        match replies.as_slice() {
            [only] if self.format.json && !self.all => shell.json(only)?,
            _ if self.format.json => shell.json(&replies)?,
            _ => {}
        }
        // After a time-out the caller asks again, and must then hear of every failure.
        if waited.iter().any(StoredJob::is_in_flight) {
            return Ok(exit::STILL_RUNNING);
        }
        waited.iter().try_for_each(|job| wait::note_told(caller, job))?;
        Ok(waited
            .iter()
            .map(StoredJob::exit_code)
            .find(|&code| code != exit::SUCCESS)
            .unwrap_or(exit::SUCCESS))
    }
}

/// Shows a job until it is over or the time is, and returns it as it then stands.
fn show_until_over(
    Context { shell, caller }: &Context,
    job: StoredJob,
    patience: Patience,
) -> Result<StoredJob> {
    let mut view = JobView::new(*shell, ui::surface(*shell), Detail::States);
    let followed = follow(caller, job, None, patience, &mut view)?;
    view.conclude(&followed);
    followed.signal.into_iter().for_each(signals::die_by);
    Ok(followed.job)
}
