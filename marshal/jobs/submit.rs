//! Handing a plan to a supervisor that outlives its caller.

use std::ffi::OsStr;
use std::io::{self, IsTerminal};
use std::os::fd::AsRawFd;
use std::process::Command;
use std::time::Duration;

use jiff::Timestamp;
use uuid::Uuid;

use super::checkout;
use super::key::{durable_key, share_key};
use super::log::Log;
use super::record::{Description, State, StoredJob, StoredState};
use super::store::{JobStore, OpenJob};
use super::supervisor::Handover;
use crate::exec::{CAPTURED_VARIABLE, JobLifetime};
use crate::model::{Digest, Ending, FENCE_PREFIX, Need, Problem, Result, SLOT_PREFIX, Ticket};
use crate::pace::jobserver;
use crate::plan::Plan;
use crate::process::channel::{self, Sender};
use crate::process::helper::{self, Role};
use crate::process::{Invocation, signals};
use crate::queue::{Queue, provenance};
use crate::sys::process_info::ANCESTORS_VARIABLE;
use crate::sys::{Backoff, FOLDER_VARIABLE, fail_point};

/// How long `--detach` waits for a new job to join the queue.
const LAUNCH_TIMEOUT: Duration = Duration::from_secs(2);

/// A job that this process follows.
pub(crate) struct FollowedJob {
    pub(crate) job: StoredJob,
    /// While the log is open, `clean` does not remove the result before it has been read.
    pub(crate) log: Log,
    /// The channel to the supervisor, if this process started the job. A bound job ends when it closes.
    supervisor: Option<Sender<Handover>>,
}

impl FollowedJob {
    pub(super) fn join(job: StoredJob) -> Result<Self> {
        Ok(Self { log: Log::open(&job.log())?, job, supervisor: None })
    }

    pub(crate) fn is_joined(&self) -> bool {
        self.supervisor.is_none()
    }
}

pub(crate) fn detach(queue: &Queue, plan: &Plan) -> Result<StoredJob> {
    let attached = launch(queue, plan, &JobLifetime::Detached, share_key(plan))?;
    wait_until_queued(queue, attached.job)
}

/// Starts a job that is cancelled when this process ends.
pub(crate) fn bound(queue: &Queue, plan: &Plan) -> Result<FollowedJob> {
    let mut ancestors = queue.ancestors()?;
    // The nearest run comes first. It is the one with the most ancestors of its own.
    ancestors.sort_by_key(|run| std::cmp::Reverse(run.shape.ancestors.len()));
    launch(queue, plan, &JobLifetime::Bound(ancestors.iter().map(Ticket::id).collect()), share_key(plan))
}

pub(super) fn launch(
    queue: &Queue,
    plan: &Plan,
    lifetime: &JobLifetime,
    share_key: Option<Digest>,
) -> Result<FollowedJob> {
    refuse_descriptors(plan)?;
    let description = describe(plan, lifetime, share_key);
    let mut job = JobStore(queue).create(&description)?;
    fail_point::reach("publish");
    let folder = job.folder.clone();
    let log = JobStore(queue).open_log(&folder)?;
    if let Some(share_key) = description.share_key {
        JobStore(queue).set_newest(share_key, job.id);
    }
    tracing::debug!(job = %job.id, "created a job");
    match start_supervisor(queue, plan, lifetime, &mut job) {
        Ok(supervisor) => {
            drop(job);
            Ok(FollowedJob { job: JobStore(queue).read(&folder)?, log, supervisor: Some(supervisor) })
        }
        Err(cause) => {
            let problem = Problem::new(format!("cannot start the job's supervisor: {cause}"));
            let _ = job.complete(Ending::not_started(&problem.message));
            Err(problem)
        }
    }
}

/// Refuses an argument such as the shell's `<(…)` gives. A job inherits no descriptors, so that path would
/// lead elsewhere.
fn refuse_descriptors(plan: &Plan) -> Result<()> {
    let names_descriptor = |word: &&OsStr| {
        let path = word.to_str().and_then(|word| word.rsplit('=').next()).unwrap_or_default();
        let number = path.strip_prefix("/dev/fd/").or_else(|| path.strip_prefix("/proc/self/fd/"));
        number.and_then(|number| number.parse::<u32>().ok()).is_some_and(|number| number > 2)
    };
    let mut words = plan.steps.iter().filter_map(|step| step.invocation.as_ref()).flat_map(Invocation::words);
    let Some(word) = words.find(names_descriptor) else { return Ok(()) };
    let message =
        format!("a job cannot have `{}`, which is a file descriptor of the calling process", word.display());
    Err(Problem::new(message).help("write it to a file and name that, or run it in the foreground"))
}

/// Starts the supervisor. The plan goes through a pipe, since a step's `env` must never be written to disk.
fn start_supervisor(
    queue: &Queue,
    plan: &Plan,
    lifetime: &JobLifetime,
    job: &mut OpenJob,
) -> io::Result<Sender<Handover>> {
    // A job has no terminal to read from, but a bound job takes over any other stdin.
    let takes_stdin = matches!(lifetime, JobLifetime::Bound(_)) && !io::stdin().is_terminal();
    let stdin = if takes_stdin { Some(nix::unistd::dup(io::stdin())?) } else { None };
    let (channel, handover_pipe) = channel::to_helper()?;
    let supervisor = helper::spawn(Role::Supervisor, |command| {
        command.arg(job.id.to_string()).stdin(handover_pipe).stdout(job.log()?).stderr(job.lock.try_clone()?);
        set_environment(command, queue, lifetime);
        signals::restore_for(command);
        Ok(())
    })?;
    job.status.pid = Some(supervisor.pid.as_raw().cast_unsigned());
    // The supervisor writes nothing until it has the plan, so this cannot overwrite its status.
    job.save()?;
    fail_point::reach("launch");
    let mut redirections = checkout::redirections();
    redirections.extend(plan.summary_file.as_ref().map(|path| path.to_string_lossy().into_owned()));
    channel.send(&Handover {
        plan: plan.clone(),
        lifetime: lifetime.clone(),
        redirections,
        stdin: stdin.as_ref().map(AsRawFd::as_raw_fd),
    })?;
    Ok(channel)
}

/// Removes the variables that tie a command to its caller's run, since the job may outlive that.
fn set_environment(command: &mut Command, queue: &Queue, lifetime: &JobLifetime) {
    command.env_remove(ANCESTORS_VARIABLE).env_remove(CAPTURED_VARIABLE);
    if let Some(path) = queue.folder().chosen_path() {
        command.env(FOLDER_VARIABLE, path);
    }
    if lifetime.ancestors().is_empty() {
        for (name, _) in std::env::vars_os() {
            let has_prefix = |prefix: &&str| name.as_encoded_bytes().starts_with(prefix.as_bytes());
            if [SLOT_PREFIX, FENCE_PREFIX].iter().any(has_prefix) {
                command.env_remove(name);
            }
        }
    }
    jobserver::withhold_from(command);
}

/// Waits until the job has joined the queue, so that jobs which are detached one after another keep that
/// order.
fn wait_until_queued(queue: &Queue, mut job: StoredJob) -> Result<StoredJob> {
    let mut retry = Backoff::fixed(Duration::from_millis(1)).within(LAUNCH_TIMEOUT);
    while job.state == State::InFlight(StoredState::Launching) && retry.sleep() {
        job = JobStore(queue).read(&job.folder).unwrap_or(job);
    }
    Ok(job)
}

fn describe(plan: &Plan, lifetime: &JobLifetime, share_key: Option<Digest>) -> Description {
    let argv = match plan.steps.first().and_then(|step| step.invocation.as_ref()) {
        Some(wrapped) if plan.wraps_command() => {
            wrapped.words().map(|word| word.to_string_lossy().into_owned()).collect()
        }
        _ => Vec::new(),
    };
    let mut needs: Vec<Need> = Vec::new();
    for need in plan.needs() {
        if !needs.contains(need) {
            needs.push(need.clone());
        }
    }
    let (team_needs, needs) = needs.into_iter().partition(|need| need.resource.is_team_wide());
    Description {
        id: Uuid::new_v4(),
        created: Timestamp::now(),
        label: plan.label.clone(),
        cwd: std::env::current_dir().unwrap_or_default().to_string_lossy().into_owned(),
        steps: plan.requested.clone(),
        argv,
        needs,
        team_needs,
        durable_key: durable_key(plan),
        share_key,
        is_bound: matches!(lifetime, JobLifetime::Bound(_)),
        planned: plan.steps.iter().filter_map(|step| step.name.clone()).collect(),
        has_size_limit: true,
        provenance: provenance(Some(plan.called_from.as_ref())),
    }
}
