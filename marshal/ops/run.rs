//! `run`, in the foreground or as a job, and the run that a shim makes of a typed command.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::FileTypeExt;
use std::path::Path;

use nix::poll::{PollFd, PollFlags, poll};
use serde::Serialize;
use uuid::Uuid;

use super::Caller;
use crate::config::Config;
use crate::config::value::DeclaredCapacity;
use crate::exec::{Finished, Observer};
use crate::jobs::sharing::{self, Submitted};
use crate::jobs::submit;
use crate::model::{Problem, Result};
use crate::plan::{Overrides, Plan, Planner, WarmStart};
use crate::shim::{ShimCommand, ShimProgram};
use crate::sys::platform;

/// What a command line asks to have run.
pub(crate) struct Work {
    pub(crate) steps: Vec<String>,
    /// As `--resource` takes them.
    pub(crate) resources: Vec<String>,
    pub(crate) capacity: Option<DeclaredCapacity>,
    /// What follows `--`: a step's arguments, or a command.
    pub(crate) words: Vec<OsString>,
    pub(crate) overrides: Overrides,
}

/// How a caller follows a job.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Following {
    /// The job is its own, and ends with it.
    Bound,
    Durable,
    Shared,
}

/// What a shim does with a typed command.
pub(crate) enum ShimPlan {
    Queued(Box<Plan>),
    /// It takes no turn. One that a step has started may still be due a warm start.
    Through(Option<WarmStart>),
}

#[derive(Serialize)]
pub(crate) struct DetachReply {
    pub(crate) id: Uuid,
    dir: String,
    log: String,
    pid: Option<u32>,
}

pub(crate) fn plan(caller: &Caller, work: Work) -> Result<Plan> {
    let config = caller.config()?;
    let mut planner = Planner::new(&config, work.overrides);
    let misuse =
        |message| Err(Problem::new(message).help("as in `cargo marshal run --resource NAME -- COMMAND`"));
    match (work.resources.as_slice(), work.steps.as_slice(), work.words.as_slice()) {
        ([], [], _) => misuse("a command needs a `--resource` to take turns on"),
        ([], steps, extra) => planner.steps(steps, extra),
        (resources, [], command @ [_, ..]) => planner.command(resources, work.capacity, command),
        _ => misuse("`--resource` goes with a command after `--`, and with no step"),
    }
}

pub(crate) fn plan_for_shim(
    caller: &Caller,
    program: ShimProgram,
    real: &Path,
    args: &[OsString],
) -> Result<ShimPlan> {
    let Ok(here) = caller.folder() else { return Ok(ShimPlan::Through(None)) };
    let Some(typed) = ShimCommand::read(program, real, args, &here) else {
        return Ok(ShimPlan::Through(None));
    };
    // A step has had its turn, though not for what a rule adds.
    let is_nested = || caller.queue()?.ancestors().map(|runs| !runs.is_empty()).map_err(Problem::from);
    let may_be_cold = || program == ShimProgram::Cargo && Config::may_have("warm-start", &here);
    if !Config::may_have("shim", &here) && (!typed.is_heavy || (is_nested()? && !may_be_cold())) {
        return Ok(ShimPlan::Through(None));
    }
    let mut config = caller.config()?;
    config.declare_build();
    let mut planner = Planner::new(&config, Overrides::default());
    match typed.under(&config) {
        Some(caught) if caught.has_own_needs() || !is_nested()? => {
            Ok(ShimPlan::Queued(Box::new(caught.plan(&mut planner)?)))
        }
        Some(caught) if may_be_cold() => {
            Ok(ShimPlan::Through(caught.warm_start(&mut planner).filter(WarmStart::is_due)))
        }
        _ => Ok(ShimPlan::Through(None)),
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

/// The warning for a job that is meant to outlive its caller, where it cannot.
pub(crate) fn short_life() -> Option<Problem> {
    platform::is_in_passing_namespace().then(|| {
        Problem::new(
            "this runs in a sandbox, and the job will die with the command that the sandbox was made for",
        )
        .help("wait for it within that command, as `cargo marshal run --share` does")
    })
}

/// The warning for input that is waiting, and that a job will never get.
pub(crate) fn unread_input() -> Option<Problem> {
    let stdin = File::from(io::stdin().as_fd().try_clone_to_owned().ok()?);
    let (found, mut fds) = (stdin.metadata().ok()?, [PollFd::new(stdin.as_fd(), PollFlags::POLLIN)]);
    let is_readable = poll(&mut fds, 0_u8).is_ok() && fds[0].revents()?.contains(PollFlags::POLLIN);
    let has_some = if found.is_file() { found.len() > 0 } else { found.file_type().is_fifo() && is_readable };
    has_some.then(|| {
        Problem::new("a job has no stdin, so it will not get this input").help("name a file in its arguments")
    })
}
