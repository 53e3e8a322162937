//! `wait`: which jobs to wait for, and what is said of each at its end.

use std::collections::HashSet;
use std::ffi::OsStr;

use serde::Serialize;

use super::Caller;
use super::jobs::JobReply;
use super::lookup::{self, Checkout};
use crate::jobs::checkout::CheckoutComparer;
use crate::jobs::log::Log;
use crate::jobs::results::Since;
use crate::jobs::{JobStore, StoredJob};
use crate::model::{Result, exit};
use crate::policy::{CheckoutState, EndedJob};

#[derive(Serialize)]
pub(crate) struct WaitReply {
    #[serde(flatten)]
    pub(crate) job: JobReply,
    /// Whether the checkout has changed since it started. None if that cannot be told.
    pub(crate) outdated: Option<bool>,
    /// In another folder than the caller's, where a step of that name may be other work.
    #[serde(skip)]
    pub(crate) is_from_elsewhere: bool,
}

/// A job, which is not pruned while its log is open.
pub(crate) struct KeptJob {
    pub(crate) job: StoredJob,
    _log: Option<Log>,
}

pub(crate) fn one(caller: &Caller, wanted: &OsStr) -> Result<KeptJob> {
    let queue = caller.queue()?;
    let folder = lookup::job(caller, &queue, wanted)?;
    let log = JobStore(&queue).open_log(&folder).ok();
    if !folder.exists() {
        // It has just been pruned, which a second search says in the usual words.
        lookup::job(caller, &queue, wanted)?;
    }
    Ok(KeptJob { job: JobStore(&queue).read(&folder)?, _log: log })
}

/// This checkout's jobs that are going, and those whose result is still news. Oldest first.
pub(crate) fn all(caller: &Caller) -> Result<Vec<KeptJob>> {
    let queue = caller.queue()?;
    let (store, mut comparer) = (JobStore(&queue), CheckoutComparer::new(&queue));
    // A job that waited for itself would never end.
    let around: Vec<_> = queue.ancestors()?.iter().filter_map(|run| run.owner.job).collect();
    let (mut later_work, mut jobs) = (HashSet::new(), Vec::new());
    let (descriptions, doubt) = Checkout::of(caller)?.jobs(&queue)?;
    doubt.map_or(Ok(()), Err)?;
    for description in descriptions.into_iter().rev() {
        let was_repeated = !later_work.insert(description.share_key.ok_or(description.retry_key));
        let folder = store.folder(description.id);
        let job = match store.read(&folder) {
            Err(_) if !folder.exists() => continue,
            read => read?,
        };
        let since = if job.exit_code() == exit::SUCCESS { Since::Start } else { Since::End };
        let ended = EndedJob {
            has_verdict: job.has_verdict(),
            result_delivered: store.result_delivered(job.id()),
            was_repeated,
        };
        if !around.contains(&job.id())
            && (job.lives() || ended.should_report(|| comparer.compare(&job, since)))
        {
            jobs.push(KeptJob { _log: job.lives().then(|| store.open_log(&folder).ok()).flatten(), job });
        }
    }
    jobs.reverse();
    Ok(jobs)
}

pub(crate) fn replies(caller: &Caller, jobs: &[StoredJob]) -> Result<Vec<WaitReply>> {
    let queue = caller.queue()?;
    let mut comparer = CheckoutComparer::new(&queue);
    let here = caller.folder().ok();
    let reply = |job: &StoredJob| WaitReply {
        is_from_elsewhere: here.as_deref() != Some(job.description.cwd.as_ref()),
        job: JobReply::from(job),
        outdated: match comparer.compare(job, Since::Start) {
            CheckoutState::Unchanged => Some(false),
            CheckoutState::Changed => Some(true),
            CheckoutState::Unknown => None,
        },
    };
    Ok(jobs.iter().map(reply).collect())
}

/// Call it once the caller has been told how the job stands.
pub(crate) fn note_told(caller: &Caller, job: &StoredJob) -> Result<()> {
    if !job.is_in_flight() {
        JobStore(&caller.queue()?).mark_result_delivered(job.id());
    }
    Ok(())
}
