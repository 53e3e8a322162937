//! The `wait` command, which follows jobs to their end and exits with their code.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::time::Duration;

use clap::Args;
use clap_complete::ArgValueCandidates;
use serde::Serialize;

use super::follow::{FollowLimit, Followed, follow};
use super::list::JobReply;
use super::view::{Detail, JobView, title};
use crate::commands::candidates;
use crate::commands::context::{Context, current_folder};
use crate::commands::flags::Format;
use crate::commands::lookup::{self, Checkout};
use crate::config::value;
use crate::jobs::checkout::CheckoutComparer;
use crate::jobs::log::Log;
use crate::jobs::results::Since;
use crate::jobs::{JobStore, StoredJob};
use crate::model::{Ending, Problem, Result, exit};
use crate::policy::{CheckoutState, EndedJob};
use crate::process::signals;
use crate::queue::Queue;
use crate::sys::TimeLimit;
use crate::sys::files::with_tilde;
use crate::ui::{self, Shell};

#[derive(Args)]
pub(crate) struct WaitArgs {
    /// A job's id or folder, or a step's name for its newest run in this worktree
    #[arg(required_unless_present = "all", add = ArgValueCandidates::new(candidates::jobs))]
    job: Option<OsString>,

    /// Wait for every job of this worktree, and exit with the first failure's code
    #[arg(long, conflicts_with = "job")]
    all: bool,

    /// Give up with exit 5 after this long; a bare number is minutes
    #[arg(long, value_name = "TIME", default_value = "120", value_parser = value::minutes_or_duration)]
    timeout: Duration,

    #[command(flatten)]
    format: Format,
}

impl WaitArgs {
    pub(crate) fn execute(self, context: &Context) -> Result<u8> {
        let shell = context.shell;
        let queue = Queue::open()?;
        let pinned = match &self.job {
            Some(word) => vec![find_named_job(context, &queue, word)?],
            None => find_unreported_jobs(&queue)?,
        };
        if pinned.is_empty() {
            shell.note("this worktree has no job to wait for");
        }
        let limit = FollowLimit::Total(TimeLimit::new(self.timeout));
        let mut jobs = Vec::new();
        for PinnedJob { job, .. } in &pinned {
            jobs.push(show_until_over(shell, &queue, job.clone(), limit)?);
        }

        let replies = make_replies(&queue, &jobs);
        for reply in &replies {
            print_caveats(shell, reply);
        }
        if self.format.json {
            match replies.as_slice() {
                [only] if !self.all => shell.json(only)?,
                _ => shell.json(&replies)?,
            }
        }
        // After a time-out the caller asks again, and must then be told of every failure. So no result counts
        // as delivered yet.
        if jobs.iter().any(StoredJob::is_in_flight) {
            return Ok(exit::STILL_RUNNING);
        }
        for job in &jobs {
            JobStore(&queue).mark_result_delivered(job.id());
        }
        let first_failure = jobs.iter().map(StoredJob::exit_code).find(|&code| code != exit::SUCCESS);
        Ok(first_failure.unwrap_or(exit::SUCCESS))
    }
}

#[derive(Serialize)]
struct WaitReply {
    #[serde(flatten)]
    job: JobReply,
    /// Whether the checkout has changed since the job started, or `None` if marshal cannot tell.
    outdated: Option<bool>,
    /// Whether the job was started in another folder, where a step of the same name may be other work.
    #[serde(skip)]
    is_from_elsewhere: bool,
}

/// A job with its log held open, which keeps it from being pruned.
struct PinnedJob {
    job: StoredJob,
    _log: Option<Log>,
}

fn find_named_job(context: &Context, queue: &Queue, word: &OsStr) -> Result<PinnedJob> {
    let folder = lookup::find_job(context, queue, word)?;
    let log = JobStore(queue).open_log(&folder).ok();
    if !folder.exists() {
        // The job has just been pruned. A second search reports that with the usual error.
        lookup::find_job(context, queue, word)?;
    }
    Ok(PinnedJob { job: JobStore(queue).read(&folder)?, _log: log })
}

/// Returns this checkout's jobs that are still going, and those whose result is still worth reporting. The
/// oldest comes first.
fn find_unreported_jobs(queue: &Queue) -> Result<Vec<PinnedJob>> {
    let store = JobStore(queue);
    let mut comparer = CheckoutComparer::new(queue);
    // A job that waited for itself would never end.
    let enclosing_jobs: Vec<_> = queue.ancestors()?.iter().filter_map(|run| run.owner.job).collect();
    let mut keys_of_later_jobs = HashSet::new();
    let mut jobs = Vec::new();
    let (descriptions, unreadable_job) = Checkout::current()?.jobs(queue)?;
    if let Some(problem) = unreadable_job {
        return Err(problem);
    }
    for description in descriptions.into_iter().rev() {
        let was_repeated = !keys_of_later_jobs.insert(description.share_key.ok_or(description.durable_key));
        let folder = store.folder(description.id);
        let job = match store.read(&folder) {
            Err(_) if !folder.exists() => continue,
            read => read?,
        };
        let since = if job.exit_code() == exit::SUCCESS { Since::Start } else { Since::End };
        let ended = EndedJob {
            reflects_the_work: job.reflects_the_work(),
            result_delivered: store.result_delivered(job.id()),
            was_repeated,
        };
        if !enclosing_jobs.contains(&job.id())
            && (job.lives() || ended.should_report(|| comparer.compare(&job, since)))
        {
            tracing::debug!(job = %job.id(), is_alive = job.lives(), "`wait --all` includes the job");
            let log = if job.lives() { store.open_log(&folder).ok() } else { None };
            jobs.push(PinnedJob { job, _log: log });
        }
    }
    jobs.reverse();
    Ok(jobs)
}

fn make_replies(queue: &Queue, jobs: &[StoredJob]) -> Vec<WaitReply> {
    let mut comparer = CheckoutComparer::new(queue);
    let here = current_folder().ok();
    let reply = |job: &StoredJob| WaitReply {
        is_from_elsewhere: here.as_deref() != Some(job.description.cwd.as_ref()),
        job: JobReply::from(job),
        outdated: match comparer.compare(job, Since::Start) {
            CheckoutState::Unchanged => Some(false),
            CheckoutState::Changed => Some(true),
            CheckoutState::Unknown => None,
        },
    };
    jobs.iter().map(reply).collect()
}

/// Shows a job until it ends or the limit is up, and returns it as it was last read.
fn show_until_over(shell: Shell, queue: &Queue, job: StoredJob, limit: FollowLimit) -> Result<StoredJob> {
    let mut view = JobView::new(shell, ui::choose_surface(shell), Detail::States);
    let Followed { job, signal } = follow(queue, job, None, limit, &mut view)?;
    view.conclude(&job, signal);
    if let Some(signal) = signal {
        signals::die_by(signal);
    }
    Ok(job)
}

/// Says why the job's result might not be the one that the caller wants.
fn print_caveats(shell: Shell, WaitReply { job, outdated, is_from_elsewhere }: &WaitReply) {
    if *is_from_elsewhere {
        shell.note(&format!("{} was started in {}", title(job.id, &job.label), with_tilde(&job.cwd)));
    }
    if outdated.is_none() && job.ending.as_ref().is_some_and(Ending::reflects_the_work) {
        shell.note("marshal cannot tell whether its files have changed since it started");
    }
    if *outdated == Some(true) {
        let problem = Problem::new(format!(
            "the worktree has changed since {} started, so its result may be for other code",
            title(job.id, &job.label)
        ));
        shell.warn(&problem.help("run it again with `cargo marshal run --share`"));
    }
}
