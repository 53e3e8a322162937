//! Handing a plan to a supervisor that outlives its caller.

use std::ffi::OsStr;
use std::io::{self, IsTerminal, PipeWriter, Write};
use std::os::fd::AsRawFd;
use std::process::Command;
use std::time::Duration;

use jiff::Timestamp;
use uuid::Uuid;

use super::checkout;
use super::key::{fingerprint, likeness};
use super::log::Log;
use super::record::{Description, Progress, State, StoredJob};
use super::store::{JobStore, OpenJob};
use super::supervisor::{self, Handover};
use crate::exec::runner::JobLifetime;
use crate::model::{Ending, FENCE_PREFIX, Moment, Need, Problem, Result, SLOT_PREFIX, Ticket};
use crate::pace::jobserver;
use crate::plan::Plan;
use crate::process::{Invocation, helper, signals};
use crate::queue::{Queue, provenance};
use crate::sys::process_info::ANCESTORS_VARIABLE;
use crate::sys::{FOLDER_VARIABLE, fail_point};

/// How long to wait for a new job to take its place in line.
const LAUNCH_TIMEOUT: Duration = Duration::from_secs(2);

/// A job, for a caller who follows it.
pub(crate) struct Attached {
    pub(crate) job: StoredJob,
    /// While it is open, `clean` does not remove the result unread.
    pub(crate) log: Log,
    /// To the supervisor of a job that this process has started. A bound job ends when it closes.
    lifeline: Option<PipeWriter>,
}

impl Attached {
    pub(super) fn join(job: StoredJob) -> Result<Self> {
        Ok(Self { log: Log::open(&job.log())?, job, lifeline: None })
    }

    pub(crate) fn is_joined(&self) -> bool {
        self.lifeline.is_none()
    }
}

pub(crate) fn detach(queue: &Queue, plan: &Plan) -> Result<StoredJob> {
    let attached = launch(queue, plan, &JobLifetime::Detached)?;
    await_place_in_line(queue, attached.job)
}

/// A job that is cancelled when this process ends.
pub(crate) fn bound(queue: &Queue, plan: &Plan) -> Result<Attached> {
    let mut inside = queue.ancestors()?;
    // Nearest first: it has the most around it.
    inside.sort_by_key(|run| std::cmp::Reverse(run.shape.ancestors.len()));
    launch(queue, plan, &JobLifetime::Bound(inside.iter().map(Ticket::id).collect()))
}

pub(super) fn launch(queue: &Queue, plan: &Plan, tie: &JobLifetime) -> Result<Attached> {
    refuse_descriptors(plan)?;
    let description = describe(plan, tie);
    let mut job = JobStore(queue).create(&description)?;
    fail_point::reach("publish");
    let folder = job.folder.clone();
    let log = JobStore(queue).open_log(&folder)?;
    description.likeness.inspect(|&likeness| JobStore(queue).set_newest(likeness, job.id));
    match start_supervisor(queue, plan, tie, &mut job) {
        Ok(lifeline) => {
            drop(job);
            Ok(Attached { job: JobStore(queue).read(&folder)?, log, lifeline: Some(lifeline) })
        }
        Err(cause) => {
            let problem = Problem::new(format!("cannot start the job's supervisor: {cause}"));
            let _ = job.complete(Ending::not_started(&problem.message));
            Err(problem)
        }
    }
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
    tie: &JobLifetime,
    job: &mut OpenJob,
) -> io::Result<PipeWriter> {
    let (reader, mut writer) = io::pipe()?;
    let mut command = Command::new(std::env::current_exe()?);
    command.arg(supervisor::SUPERVISE).arg(job.id.to_string());
    command.stdin(reader).stdout(job.log()?).stderr(job.lock.try_clone()?);
    command.env_remove(ANCESTORS_VARIABLE).env_remove(crate::exec::CAPTURED_VARIABLE);
    command.envs(queue.folder().chosen_path().map(|path| (FOLDER_VARIABLE, path)));
    let is_a_slot = |name: &OsStr| {
        [SLOT_PREFIX, FENCE_PREFIX].iter().any(|it| name.as_encoded_bytes().starts_with(it.as_bytes()))
    };
    for (name, _) in std::env::vars_os().filter(|(name, _)| is_a_slot(name) && tie.inside().is_empty()) {
        command.env_remove(name);
    }
    jobserver::withhold_from(&mut command);
    signals::restore_for(&mut command);

    // It has no terminal to read from.
    let is_passed = matches!(tie, JobLifetime::Bound(_)) && !io::stdin().is_terminal();
    let stdin = is_passed.then(|| nix::unistd::dup(io::stdin())).transpose()?;
    let handover = Handover {
        plan: plan.clone(),
        tie: tie.clone(),
        redirections: checkout::redirections(),
        stdin: stdin.as_ref().map(AsRawFd::as_raw_fd),
    };
    job.status.pid = Some(helper::spawn_detached(command)?);
    // The supervisor writes nothing until it has the plan, so this cannot undo its status.
    job.save()?;
    fail_point::reach("launch");
    writer.write_all(&[serde_json::to_vec(&handover)?, vec![b'\n']].concat()).map(|()| writer)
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

fn describe(plan: &Plan, tie: &JobLifetime) -> Description {
    let wrapped =
        plan.steps.iter().filter(|_| plan.wraps_command()).filter_map(|step| step.invocation.as_ref());
    let mut needs: Vec<Need> = Vec::new();
    for need in plan.needs() {
        if !needs.contains(need) {
            needs.push(need.clone());
        }
    }
    let (team_needs, needs) = needs.into_iter().partition(|need| need.resource.is_the_teams());
    let (id, is_bound) = (Uuid::new_v4(), matches!(tie, JobLifetime::Bound(_)));
    Description {
        id,
        created: Timestamp::now(),
        label: plan.label.clone(),
        cwd: std::env::current_dir().unwrap_or_default().to_string_lossy().into_owned(),
        steps: plan.named.clone(),
        argv: wrapped
            .flat_map(|invocation| invocation.words())
            .map(|word| word.to_string_lossy().into_owned())
            .collect(),
        needs,
        team_needs,
        // Release 81766bf knows no `is_bound`.
        fingerprint: if is_bound { id } else { fingerprint(plan) },
        likeness: likeness(plan),
        is_bound,
        planned: plan.steps.iter().filter_map(|step| step.name.clone()).collect(),
        provenance: provenance(Some(plan.called_from.as_ref())),
    }
}
