//! `--durable` and `--share`: joining an identical job if there is one, and else starting a new job.

use std::collections::HashMap;
use std::time::Duration;

use uuid::Uuid;

use super::checkout::CheckoutComparer;
use super::key::{durable_key, share_key};
use super::record::{Description, StoredJob};
use super::results::Since;
use super::store::JobStore;
use super::submit::{FollowedJob, launch};
use crate::exec::JobLifetime;
use crate::files::globs;
use crate::model::{Clocks, Digest, Need, Problem, Result, Ticket, WaitReason, exit};
use crate::plan::{Plan, Step};
use crate::policy::{self, CheckoutState, MatchingJob};
use crate::queue::Queue;
use crate::queue::places::NewPlace;
use crate::sys::StateEntry;
use crate::sys::lock::{LOCK_TIMEOUT, Lock};

/// What became of a submission.
pub(crate) enum Submitted {
    Follow(FollowedJob),
    /// A new job was started, while an identical one still runs on the checkout as it was before.
    Second(FollowedJob),
    /// An identical job has started, and a second could repeat its effects.
    AlreadyStarted(StoredJob, CheckoutState),
    /// The job and its caller would wait for each other, or the job would have to wait and may not.
    Refused(WaitReason),
}

pub(crate) fn durable(queue: &Queue, plan: &Plan) -> Result<Submitted> {
    let callers = queue.ancestors()?;
    let durable_key = durable_key(plan);
    if let Some(cycle) = cycle(queue, plan, &callers) {
        return Ok(Submitted::Refused(cycle));
    }
    let is_identical =
        |description: &Description| description.durable_key == durable_key && !description.is_bound;
    let (_lock, matches) = find_matches(queue, || living(queue, is_identical), |_| true)?;
    if let Some((job, MatchingJob::Running(state) | MatchingJob::Orphaned(state))) =
        matches.iter().find(|(_, matching)| matching.forbids_a_retry())
    {
        return Ok(Submitted::AlreadyStarted(job.clone(), *state));
    }
    tracing::debug!(identical_jobs = matches.len(), "no identical job forbids a retry");
    let may_wait = plan.steps.iter().any(|step| step.max_wait != Some(Duration::ZERO));
    let is_second = !matches.is_empty();
    match matches.into_iter().find(|(_, matching)| *matching == MatchingJob::Queued) {
        Some((job, _)) => match job.blocked() {
            Some(blocked) if !may_wait => Ok(Submitted::Refused(blocked.clone())),
            _ => FollowedJob::join(job).map(Submitted::Follow),
        },
        None => {
            refuse_damaged_match(queue, is_identical)?;
            start_new(queue, plan, &callers, share_key(plan)).map(if is_second {
                Submitted::Second
            } else {
                Submitted::Follow
            })
        }
    }
}

pub(crate) fn share(queue: &Queue, plan: &Plan) -> Result<Submitted> {
    let store = JobStore(queue);
    let callers = queue.ancestors()?;
    if let Some(cycle) = cycle(queue, plan, &callers) {
        return Ok(Submitted::Refused(cycle));
    }
    let Some(share_key) = share_key(plan) else {
        return start_new(queue, plan, &callers, None).map(Submitted::Follow);
    };
    let is_identical = |description: &Description| {
        let encloses_caller = callers.iter().any(|caller| caller.owner.job == Some(description.id));
        description.share_key == Some(share_key) && !description.is_bound && !encloses_caller
    };
    let find = || {
        let mut found = living(queue, is_identical)?;
        // The finished job is read after the live ones, so that a job which ends in between is not missed.
        let newest = store.newest_with_key(share_key).filter(|job| is_identical(&job.description));
        found.extend(newest.filter(|job| !job.lives() && !plan.force));
        Ok(found)
    };
    let (_lock, matches) =
        find_matches(queue, find, |job| job.exit_code() != exit::SUCCESS || has_its_outputs(queue, plan))?;
    for (job, matching) in &matches {
        tracing::debug!(job = %job.id(), state = ?matching, "found an identical job");
    }
    let can_be_joined = |(job, matching): &(StoredJob, MatchingJob)| {
        matching.can_share_result() && (job.is_in_flight() || store.take_result(job.id()))
    };
    match matches.into_iter().find(can_be_joined) {
        Some((job, _)) => FollowedJob::join(job).map(Submitted::Follow),
        None => start_new(queue, plan, &callers, Some(share_key)).map(Submitted::Follow),
    }
}

fn start_new(
    queue: &Queue,
    plan: &Plan,
    callers: &[Ticket],
    share_key: Option<Digest>,
) -> Result<FollowedJob> {
    launch(queue, plan, &JobLifetime::Followed(callers.iter().map(Ticket::id).collect()), share_key)
}

/// Whether the plan's outputs are still in place, since a pass promises them too.
fn has_its_outputs(queue: &Queue, plan: &Plan) -> bool {
    let is_intact =
        |(index, step): (usize, &Step)| match (plan.up_to_date_check(index, queue), &step.invocation) {
            (Some(mut check), _) => check.has_its_outputs(),
            // A step with no `sources` has no stamp to compare its outputs with.
            (None, Some(command)) => {
                globs::find(command.folder(), &step.outputs).is_ok_and(|files| !files.is_empty())
            }
            (None, None) => true,
        };
    plan.steps.iter().enumerate().filter(|(_, step)| !step.outputs.is_empty()).all(is_intact)
}

fn cycle(queue: &Queue, plan: &Plan, callers: &[Ticket]) -> Option<WaitReason> {
    let mut needs: Vec<Need> = plan.needs().cloned().collect();
    needs.iter_mut().for_each(|need| queue.canonicalize_place(&mut need.resource, NewPlace::Ignore));
    policy::deadlock_through_job(&needs.iter().collect::<Vec<_>>(), callers, Clocks::now())
}

fn living(queue: &Queue, is_wanted: impl Fn(&Description) -> bool) -> Result<Vec<StoredJob>> {
    Ok(JobStore(queue).living()?.0.into_iter().filter(|job| is_wanted(&job.description)).collect())
}

/// Returns the jobs that `find` gives, each with how it matches, under a lock. The lock keeps two callers
/// at once from both finding nothing.
///
/// A checkout may take long to compare, so that is done without the lock, and the search is then repeated.
fn find_matches(
    queue: &Queue,
    find: impl Fn() -> Result<Vec<StoredJob>>,
    is_intact: impl Fn(&StoredJob) -> bool,
) -> Result<(Lock, Vec<(StoredJob, MatchingJob)>)> {
    let mut states: HashMap<Uuid, CheckoutState> = HashMap::new();
    loop {
        let lock = Lock::take(queue.folder(), &queue.folder().join(StateEntry::SharingLock), LOCK_TIMEOUT)?;
        let jobs = find()?;
        let matches: Vec<_> =
            jobs.iter().map(|job| classify(queue, job, states.get(&job.id()).copied())).collect();
        if matches.iter().all(Option::is_some) {
            return Ok((lock, jobs.into_iter().zip(matches.into_iter().flatten()).collect()));
        }
        drop(lock);
        let mut comparer = CheckoutComparer::new(queue);
        let not_compared = jobs.iter().zip(matches).filter(|(_, matching)| matching.is_none());
        let mut state =
            |job| if is_intact(job) { comparer.compare(job, Since::Start) } else { CheckoutState::Changed };
        states.extend(not_compared.map(|(job, _)| (job.id(), state(job))));
    }
}

/// Returns `None` if the answer depends on the job's `checkout`, which has not been compared yet.
fn classify(queue: &Queue, job: &StoredJob, checkout: Option<CheckoutState>) -> Option<MatchingJob> {
    if job.is_queued() {
        Some(MatchingJob::Queued)
    } else if job.is_in_flight() {
        checkout.map(MatchingJob::Running)
    } else if job.lives() {
        checkout.map(MatchingJob::Orphaned)
    } else if job.reflects_the_work() && !JobStore(queue).result_delivered(job.id()) {
        checkout.map(MatchingJob::ResultUndelivered)
    } else {
        Some(MatchingJob::Ended)
    }
}

fn refuse_damaged_match(queue: &Queue, is_identical: impl Fn(&Description) -> bool) -> Result<()> {
    let Some(id) = JobStore(queue).damaged_match(is_identical)? else { return Ok(()) };
    Err(Problem::new(format!("job {id} still runs and may be this very work, but its record is damaged"))
        .help(format!("follow it with `cargo marshal logs --follow {id}`, or end it with `cancel`")))
}
