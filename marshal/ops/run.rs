//! The work of the `run` command: making a plan, and running it in the foreground or as a job.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::FileTypeExt;

use nix::poll::{PollFd, PollFlags, poll};
use serde::Serialize;
use uuid::Uuid;

use super::Caller;
use crate::config::value::DeclaredCapacity;
use crate::exec::{Finished, Observer};
use crate::jobs::sharing::{self, Submitted};
use crate::jobs::submit;
use crate::model::{Problem, Result};
use crate::plan::{Overrides, Plan, Planner};
use crate::sys::platform;

/// What a command line asks to have run.
pub(crate) struct RunRequest {
    pub(crate) steps: Vec<String>,
    /// The values of the `--resource` flags.
    pub(crate) resources: Vec<String>,
    pub(crate) capacity: Option<DeclaredCapacity>,
    /// The words after `--`, which are a step's arguments or a whole command.
    pub(crate) words: Vec<OsString>,
    pub(crate) overrides: Overrides,
}

/// How a caller follows a job.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Following {
    /// The job belongs to the caller, and ends when the caller does.
    Bound,
    /// The job outlives the caller, and a retry of the same command attaches to it.
    Durable,
    /// The caller joins an identical job if there is one.
    Shared,
}

#[derive(Serialize)]
pub(crate) struct DetachReply {
    pub(crate) id: Uuid,
    dir: String,
    log: String,
    pid: Option<u32>,
}

pub(crate) fn plan(caller: &Caller, work: RunRequest) -> Result<Plan> {
    let config = caller.config()?;
    let mut planner = Planner::new(&config, work.overrides);
    let misuse =
        |message| Err(Problem::new(message).help("as in `cargo marshal run --resource NAME -- COMMAND`"));
    match (work.resources.as_slice(), work.steps.as_slice(), work.words.as_slice()) {
        ([], [], _) => misuse("a command needs a `--resource` to take turns on"),
        ([], steps, extra) => planner.plan_steps(steps, extra),
        (resources, [], command @ [_, ..]) => planner.plan_command(resources, work.capacity, command),
        _ => misuse("`--resource` goes with a command after `--`, and with no step"),
    }
}

pub(crate) fn foreground(caller: &Caller, plan: &Plan, observer: &mut dyn Observer) -> Result<Finished> {
    let queue = caller.queue()?;
    let finished = crate::exec::runner::run(&queue, plan, observer, None)?;
    crate::jobs::prune::start_if_due(&queue);
    Ok(finished)
}

pub(crate) fn detach(caller: &Caller, plan: &Plan) -> Result<DetachReply> {
    let job = submit::detach(&caller.queue()?, plan)?;
    Ok(DetachReply {
        id: job.id(),
        dir: job.folder.shown().to_string_lossy().into_owned(),
        log: job.log().shown().to_string_lossy().into_owned(),
        pid: job.status.pid,
    })
}

pub(crate) fn submit(caller: &Caller, plan: &Plan, how: Following) -> Result<Submitted> {
    let queue = caller.queue()?;
    match how {
        Following::Bound => submit::bound(&queue, plan).map(Submitted::Follow),
        Following::Durable => sharing::durable(&queue, plan),
        Following::Shared => sharing::share(&queue, plan),
    }
}

/// Returns a warning if a job cannot outlive its caller here.
pub(crate) fn sandbox_warning() -> Option<Problem> {
    if !platform::is_in_passing_namespace() {
        return None;
    }
    let problem = Problem::new(
        "this runs in a sandbox, and the job will die with the command that the sandbox was made for",
    );
    Some(problem.help("wait for it within that command, as `cargo marshal run --share` does"))
}

/// Returns a warning if input is waiting on stdin, because a job will never get it.
pub(crate) fn unread_input_warning() -> Option<Problem> {
    let stdin = File::from(io::stdin().as_fd().try_clone_to_owned().ok()?);
    let metadata = stdin.metadata().ok()?;
    let mut fds = [PollFd::new(stdin.as_fd(), PollFlags::POLLIN)];
    let is_readable = poll(&mut fds, 0_u8).is_ok() && fds[0].revents()?.contains(PollFlags::POLLIN);
    let has_input =
        if metadata.is_file() { metadata.len() > 0 } else { metadata.file_type().is_fifo() && is_readable };
    if !has_input {
        return None;
    }
    Some(
        Problem::new("a job has no stdin, so it will not get this input")
            .help("name a file in its arguments"),
    )
}
