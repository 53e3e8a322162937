//! `run`, in the foreground or as a job, and the run that the shim makes of a cargo command.

use std::ffi::OsString;
use std::path::Path;

use serde::Serialize;
use uuid::Uuid;

use super::Caller;
use crate::model::{Problem, Result};
use crate::project::value::DeclaredCapacity;
use crate::project::{Overrides, Plan, Planner};
use crate::run::submit::{self, Durable};
use crate::run::{Finished, Observer};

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

/// None inside a step, which has had its turn.
pub(crate) fn plan_for_shim(caller: &Caller, real_cargo: &Path, args: &[OsString]) -> Result<Option<Plan>> {
    if !caller.queue()?.ancestors()?.is_empty() {
        return Ok(None);
    }
    let mut config = caller.config()?;
    config.declare_build();
    Planner::new(&config, Overrides::default()).shimmed(real_cargo, args).map(Some)
}

pub(crate) fn foreground(caller: &Caller, plan: &Plan, observer: &mut dyn Observer) -> Result<Finished> {
    crate::run::foreground(&caller.queue()?, plan, observer)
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

pub(crate) fn durable(caller: &Caller, plan: &Plan) -> Result<Durable> {
    submit::durable(&caller.queue()?, plan)
}
