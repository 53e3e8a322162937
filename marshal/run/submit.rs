//! Handing a plan to a supervisor that outlives its caller.

use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::process::Command;
use std::time::Duration;

use jiff::Timestamp;
use uuid::Uuid;

use super::supervisor;
use crate::model::{Blocked, Ending, Need, Problem, Result, Ticket, TicketId};
use crate::pace::jobserver;
use crate::policy;
use crate::process::{helper, signals};
use crate::project::{Invocation, Plan};
use crate::queue::Queue;
use crate::queue::places::Sighting;
use crate::records::log::Log;
use crate::records::{Description, JobStore, OpenJob, Progress, State, StoredJob};
use crate::sys::lock::{LOCK_TIMEOUT, Lock};
use crate::sys::process_info::ANCESTORS_VARIABLE;
use crate::sys::{Clocks, FOLDER_VARIABLE, Moment, fail_point};

/// How long to wait for a new job to take its place in line.
const LAUNCH_TIMEOUT: Duration = Duration::from_secs(2);

pub(crate) enum Durable {
    /// A new job, or an identical one that is still queued.
    Follow(StoredJob, Log),
    /// An identical job has started. Its result could be stale, and a second could repeat its effects.
    AlreadyStarted(StoredJob),
    /// The job would wait for its caller and the caller for the job, or it may not wait at all.
    Refused(Blocked),
}

pub(crate) fn detach(queue: &Queue, plan: &Plan) -> Result<StoredJob> {
    let (job, _kept) = launch(queue, plan, &[])?;
    await_place_in_line(queue, job)
}

pub(crate) fn durable(queue: &Queue, plan: &Plan) -> Result<Durable> {
    let mut needs: Vec<Need> = plan.needs().cloned().collect();
    needs.iter_mut().for_each(|need| queue.identify(&mut need.resource, Sighting::Forgotten));
    let callers = queue.ancestors()?;
    if let Some(cycle) = policy::through_job(&needs.iter().collect::<Vec<_>>(), &callers, Clocks::now()) {
        return Ok(Durable::Refused(cycle));
    }
    // Two retries at once must not both find nothing.
    let lock = Lock::take(queue.folder(), "durable.lock", LOCK_TIMEOUT)?;
    let fingerprint = fingerprint(plan);
    let (mut identical, _) = JobStore(queue).living()?;
    identical.retain(|job| job.description.fingerprint == fingerprint);
    if identical.is_empty()
        && let Some(id) = JobStore(queue).damaged_match(fingerprint)?
    {
        return Err(Problem::new(format!(
            "job {id} still runs and may be this very work, but its record is damaged"
        ))
        .help(format!("follow it with `cargo marshal logs --follow {id}`, or end it with `cancel`")));
    }
    let has_started =
        |job: &StoredJob| !matches!(job.state, State::InFlight(Progress::Launching | Progress::Queued));
    if let Some(started) = identical.iter().find(|job| has_started(job)) {
        return Ok(Durable::AlreadyStarted(started.clone()));
    }
    let may_wait = plan.steps.iter().any(|step| step.max_wait != Some(Duration::ZERO));
    if let Some(blocked) = identical.iter().find_map(StoredJob::blocked).filter(|_| !may_wait) {
        return Ok(Durable::Refused(blocked.clone()));
    }
    let (job, log) = match identical.into_iter().next() {
        Some(job) => Log::open(&job.log()).map(|log| (job, log))?,
        None => launch(queue, plan, &callers.iter().map(Ticket::id).collect::<Vec<_>>())?,
    };
    drop(lock);
    Ok(Durable::Follow(job, log))
}

/// The log is opened before the job can end, which keeps `clean` from removing the result unread.
fn launch(queue: &Queue, plan: &Plan, awaited_by: &[TicketId]) -> Result<(StoredJob, Log)> {
    refuse_descriptors(plan)?;
    let mut job = JobStore(queue).create(&describe(plan))?;
    fail_point::reach("publish");
    let folder = job.folder.clone();
    let log = JobStore(queue).open_log(&folder)?;
    if let Err(cause) = start_supervisor(queue, plan, awaited_by, &mut job) {
        let problem = Problem::new(format!("cannot start the job's supervisor: {cause}"));
        let _ = job.complete(Ending::not_started(&problem.message));
        return Err(problem);
    }
    drop(job);
    Ok((JobStore(queue).read(&folder)?, log))
}

/// A job inherits no descriptor, so a path such as the shell's `<(…)` gives would lead elsewhere.
fn refuse_descriptors(plan: &Plan) -> Result<()> {
    let names_one = |word: &&OsStr| {
        let path = word.to_str().and_then(|word| word.rsplit('=').next()).unwrap_or_default();
        let number = path.strip_prefix("/dev/fd/").or_else(|| path.strip_prefix("/proc/self/fd/"));
        number.and_then(|number| number.parse::<u32>().ok()).is_some_and(|number| number > 2)
    };
    let mut words = plan.steps.iter().filter_map(|step| step.invocation.as_ref()).flat_map(Invocation::words);
    words.find(names_one).map_or(Ok(()), |word| {
        Err(Problem::new(format!(
            "a job cannot have `{}`, which is a descriptor of its caller's",
            word.display()
        ))
        .help("write it to a file and name that, or run it in the foreground"))
    })
}

/// The plan goes through a pipe, since a step's `env` must never be written down.
fn start_supervisor(
    queue: &Queue,
    plan: &Plan,
    awaited_by: &[TicketId],
    job: &mut OpenJob,
) -> io::Result<()> {
    let (reader, mut writer) = io::pipe()?;
    let mut command = Command::new(std::env::current_exe()?);
    command.arg(supervisor::SUPERVISE).arg(job.id.to_string());
    command.stdin(reader).stdout(job.log()?).stderr(job.lock.try_clone()?);
    command.env_remove(ANCESTORS_VARIABLE).env_remove(super::CAPTURED_VARIABLE);
    command.envs(queue.folder().chosen_path().map(|path| (FOLDER_VARIABLE, path)));
    for (name, _) in
        std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"MARSHAL_SLOT_"))
    {
        command.env_remove(name);
    }
    jobserver::withhold_from(&mut command);
    signals::restore_for(&mut command);

    job.status.pid = Some(helper::spawn_detached(command)?);
    // The supervisor writes nothing until it has the plan, so this cannot undo its status.
    job.save()?;
    fail_point::reach("launch");
    writer.write_all(&serde_json::to_vec(&(plan, awaited_by))?)
}

/// So that jobs detached one after another are in line in that order.
fn await_place_in_line(queue: &Queue, mut job: StoredJob) -> Result<StoredJob> {
    let deadline = Moment::now() + LAUNCH_TIMEOUT;
    while job.state == State::InFlight(Progress::Launching) && Moment::now() < deadline {
        std::thread::sleep(Duration::from_millis(1));
        job = JobStore(queue).read(&job.folder).unwrap_or(job);
    }
    Ok(job)
}

fn describe(plan: &Plan) -> Description {
    let wrapped =
        plan.steps.iter().filter(|_| plan.wraps_command()).filter_map(|step| step.invocation.as_ref());
    let mut needs: Vec<Need> = Vec::new();
    for need in plan.needs() {
        if !needs.contains(need) {
            needs.push(need.clone());
        }
    }
    Description {
        id: Uuid::new_v4(),
        created: Timestamp::now(),
        label: plan.label.clone(),
        cwd: std::env::current_dir().unwrap_or_default().to_string_lossy().into_owned(),
        steps: plan.named.clone(),
        argv: wrapped
            .flat_map(|invocation| invocation.words())
            .map(|word| word.to_string_lossy().into_owned())
            .collect(),
        needs,
        fingerprint: fingerprint(plan),
    }
}

/// Releases that share a queue must hash the same bytes, or a retry would start a second job.
fn fingerprint(plan: &Plan) -> Uuid {
    let matters = |(name, _): &(OsString, OsString)| {
        !["_", "OLDPWD", "SHLVL"].iter().any(|volatile| name == volatile)
            && !name.as_encoded_bytes().starts_with(b"MARSHAL_")
    };
    let mut environment: Vec<_> = std::env::vars_os().filter(matters).collect();
    environment.sort();
    let mut work: Vec<_> =
        plan.steps.iter().map(|step| (&step.invocation, step.needs.clone(), &step.links.after)).collect();
    for need in work.iter_mut().flat_map(|(_, needs, _)| needs) {
        // Release 81766bf has no such fields.
        need.limits.capacity = need.limits.capacity.or(need.limits.turns.take());
        need.limits.windows.iter_mut().for_each(|window| window.is_local = false);
    }
    let folder = std::env::current_dir().unwrap_or_default().into_os_string();
    let mut bytes = serde_json::to_vec(&(folder, work, environment)).unwrap_or_default();
    // Only of what release 81766bf cannot run.
    for step in plan
        .steps
        .iter()
        .filter(|step| step.tracked.is_some() || step.service.is_some() || step.is_clean_up())
    {
        let forced = step.tracked.as_ref().map(|tracked| (tracked, plan.force));
        bytes.extend(serde_json::to_vec(&(forced, &step.service, step.links.owner)).unwrap_or_default());
    }
    Uuid::new_v5(&Uuid::NAMESPACE_OID, &bytes)
}
