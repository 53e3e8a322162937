use std::ffi::OsString;
use std::time::Duration;

use clap::Args;
use clap_complete::ArgValueCandidates;

use super::args::Format;
use super::{Globals, completions};
use crate::config::value;
use crate::job::log::Log;
use crate::job::{Job, Jobs};
use crate::problem::Result;
use crate::process::signals;
use crate::queue::Queue;
use crate::run::follow::{Until, follow};
use crate::ui::jobs::JobView;
use crate::ui::{self, Shell};

#[derive(Args)]
pub(super) struct Wait {
    /// A job's id, a unique start of it, or the job's folder
    #[arg(add = ArgValueCandidates::new(completions::jobs))]
    job: OsString,

    /// Give up with exit 5 after this long; a bare number is minutes
    #[arg(long, value_name = "TIME", default_value = "120", value_parser = value::minutes_or_duration)]
    timeout: Duration,

    #[command(flatten)]
    format: Format,
}

impl Wait {
    pub(super) fn execute(self, globals: &Globals) -> Result<u8> {
        let queue = Queue::open()?;
        let job = attend(globals.shell, &queue, Jobs(&queue).find(&self.job)?, None, Some(self.timeout))?;
        if self.format.json {
            globals.shell.json(&ui::jobs::json(&job))?;
        }
        Ok(job.exit_code())
    }
}

/// Shows a job until it is over or the time is, and returns it as it then stands.
pub(super) fn attend(
    shell: Shell,
    queue: &Queue,
    job: Job,
    log: Option<Log>,
    timeout: Option<Duration>,
) -> Result<Job> {
    let mut view = JobView::new(shell, ui::surface(shell));
    let followed = follow(queue, job, log, Until::Over(timeout), &mut view)?;
    view.conclude(&followed);
    followed.signal.into_iter().for_each(signals::die_by);
    Ok(followed.job)
}
