//! `--durable` and `--share`: finding an identical job, and else starting one.

use std::collections::HashMap;
use std::time::Duration;

use uuid::Uuid;

use super::checkout::Survey;
use super::key::{fingerprint, likeness};
use super::record::{Description, StoredJob};
use super::results::Since;
use super::store::JobStore;
use super::submit::{Attached, launch};
use crate::exec::runner::JobLifetime;
use crate::model::{Blocked, Clocks, Need, Problem, Result, Ticket, exit};
use crate::plan::Plan;
use crate::policy::{self, CheckoutState, MatchingJob};
use crate::queue::Queue;
use crate::queue::places::Sighting;
use crate::sys::lock::{LOCK_TIMEOUT, Lock};

pub(crate) enum Submitted {
    Follow(Attached),
    /// A new job, while an identical one still runs on the checkout as it was.
    Second(Attached),
    /// An identical job has started, and a second could repeat its effects.
    AlreadyStarted(StoredJob, CheckoutState),
    /// The job would wait for its caller and the caller for the job, or it may not wait at all.
    Refused(Blocked),
}

pub(crate) fn durable(queue: &Queue, plan: &Plan) -> Result<Submitted> {
    let (callers, fingerprint) = (queue.ancestors()?, fingerprint(plan));
    if let Some(cycle) = cycle(queue, plan, &callers) {
        return Ok(Submitted::Refused(cycle));
    }
    let is_identical = |description: &Description| description.fingerprint == fingerprint;
    let (_lock, twins) = twins(queue, || living(queue, is_identical), |_| true)?;
    if let Some((job, MatchingJob::Running(state) | MatchingJob::Orphaned(state))) =
        twins.iter().find(|(_, twin)| twin.forbids_a_retry())
    {
        return Ok(Submitted::AlreadyStarted(job.clone(), *state));
    }
    let may_wait = plan.steps.iter().any(|step| step.max_wait != Some(Duration::ZERO));
    let is_second = !twins.is_empty();
    match twins.into_iter().find(|(_, twin)| *twin == MatchingJob::InLine) {
        Some((job, _)) => match job.blocked().filter(|_| !may_wait) {
            Some(blocked) => Ok(Submitted::Refused(blocked.clone())),
            None => Attached::join(job).map(Submitted::Follow),
        },
        None => {
            refuse_damaged_twin(queue, is_identical)?;
            start(queue, plan, &callers).map(if is_second { Submitted::Second } else { Submitted::Follow })
        }
    }
}

pub(crate) fn share(queue: &Queue, plan: &Plan) -> Result<Submitted> {
    let (store, callers) = (JobStore(queue), queue.ancestors()?);
    if let Some(cycle) = cycle(queue, plan, &callers) {
        return Ok(Submitted::Refused(cycle));
    }
    let Some(likeness) = likeness(plan) else { return start(queue, plan, &callers).map(Submitted::Follow) };
    let is_identical = |description: &Description| {
        let is_around_this = callers.iter().any(|caller| caller.owner.job == Some(description.id));
        description.likeness == Some(likeness) && !description.is_bound && !is_around_this
    };
    let find = || {
        let mut found = living(queue, is_identical)?;
        // After the living, so that one which ends in between is not missed.
        let newest = store.newest_like(likeness).filter(|job| is_identical(&job.description));
        found.extend(newest.filter(|job| !job.lives() && !plan.force));
        Ok(found)
    };
    let (_lock, twins) =
        twins(queue, find, |job| job.exit_code() != exit::SUCCESS || has_its_outputs(queue, plan))?;
    let can_be_had = |(job, twin): &(StoredJob, MatchingJob)| {
        twin.answers() && (job.is_in_flight() || store.claim_result(job.id()))
    };
    match twins.into_iter().find(can_be_had) {
        Some((job, _)) => Attached::join(job).map(Submitted::Follow),
        None => start(queue, plan, &callers).map(Submitted::Follow),
    }
}

fn start(queue: &Queue, plan: &Plan, callers: &[Ticket]) -> Result<Attached> {
    launch(queue, plan, &JobLifetime::Followed(callers.iter().map(Ticket::id).collect()))
}

/// A pass promises the outputs too.
fn has_its_outputs(queue: &Queue, plan: &Plan) -> bool {
    let makers =
        plan.steps.iter().filter(|step| step.tracked.as_ref().is_some_and(|it| !it.outputs.is_empty()));
    makers.filter_map(|step| step.up_to_date_check(queue, false)).all(|mut tracker| tracker.judge().is_ok())
}

fn cycle(queue: &Queue, plan: &Plan, callers: &[Ticket]) -> Option<Blocked> {
    let mut needs: Vec<Need> = plan.needs().cloned().collect();
    needs.iter_mut().for_each(|need| queue.identify(&mut need.resource, Sighting::Forgotten));
    policy::through_job(&needs.iter().collect::<Vec<_>>(), callers, Clocks::now())
}

fn living(queue: &Queue, is_wanted: impl Fn(&Description) -> bool) -> Result<Vec<StoredJob>> {
    Ok(JobStore(queue).living()?.0.into_iter().filter(|job| is_wanted(&job.description)).collect())
}

/// The jobs that `find` gives and how each stands, with a lock: two callers at once must not both find nothing.
///
/// A checkout may take long to look at, so that is done without the lock.
fn twins(
    queue: &Queue,
    find: impl Fn() -> Result<Vec<StoredJob>>,
    is_intact: impl Fn(&StoredJob) -> bool,
) -> Result<(Lock, Vec<(StoredJob, MatchingJob)>)> {
    let mut states: HashMap<Uuid, CheckoutState> = HashMap::new();
    loop {
        let lock = Lock::take(queue.folder(), "durable.lock", LOCK_TIMEOUT)?;
        let jobs = find()?;
        let twins: Vec<_> = jobs.iter().map(|job| twin(queue, job, states.get(&job.id()).copied())).collect();
        if twins.iter().all(Option::is_some) {
            return Ok((lock, jobs.into_iter().zip(twins.into_iter().flatten()).collect()));
        }
        drop(lock);
        let mut survey = Survey::new(queue);
        let unjudged = jobs.iter().zip(twins).filter(|(_, twin)| twin.is_none());
        let mut state =
            |job| if is_intact(job) { survey.state(job, Since::Start) } else { CheckoutState::Changed };
        states.extend(unjudged.map(|(job, _)| (job.id(), state(job))));
    }
}

/// None if that depends on its `checkout`, which is not known yet.
fn twin(queue: &Queue, job: &StoredJob, checkout: Option<CheckoutState>) -> Option<MatchingJob> {
    if job.is_in_line() {
        Some(MatchingJob::InLine)
    } else if job.is_in_flight() {
        checkout.map(MatchingJob::Running)
    } else if job.lives() {
        checkout.map(MatchingJob::Orphaned)
    } else if job.has_verdict() && !JobStore(queue).result_delivered(job.id()) {
        checkout.map(MatchingJob::Unheard)
    } else {
        Some(MatchingJob::Over)
    }
}

fn refuse_damaged_twin(queue: &Queue, is_identical: impl Fn(&Description) -> bool) -> Result<()> {
    let Some(id) = JobStore(queue).damaged_match(is_identical)? else { return Ok(()) };
    Err(Problem::new(format!("job {id} still runs and may be this very work, but its record is damaged"))
        .help(format!("follow it with `cargo marshal logs --follow {id}`, or end it with `cancel`")))
}
