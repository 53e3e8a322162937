//! Decides whether a shim queues a command or passes it straight to the real program.
//!
//! Most commands pass through, so the checks are ordered from the cheapest to the most costly.

use std::ffi::OsString;
use std::path::Path;

use super::command::ShimCommand;
use super::link;
use super::program::ShimProgram;
use crate::config::Config;
use crate::model::Result;
use crate::plan::{Overrides, Plan, Planner, ShimStep, WarmStart};
use crate::process::Invocation;
use crate::queue::Queue;
use crate::tools::cargo::CargoInvocation;

const ALREADY_QUEUED: &str = "it runs inside a run that already holds its resources";

/// What a shim does with a command.
pub(crate) enum ShimDecision {
    Queue(Box<Plan>),
    /// The command runs inside another run, so it is not queued again, but it is due a warm start.
    WarmStartOnly(WarmStart, Box<CargoInvocation>),
    PassThrough,
}

/// Decides what to do with `program` and its `args`. The path `real` is the program behind the shim.
pub(crate) fn decide(program: ShimProgram, real: &Path, args: &[OsString]) -> Result<ShimDecision> {
    let pass_through = |reason: &str| {
        tracing::debug!(program = %program.name(), "the shim passes the command through: {reason}");
        Ok(ShimDecision::PassThrough)
    };
    if link::is_off() {
        return pass_through("MARSHAL_SHIM is off");
    }
    let Ok(folder) = std::env::current_dir() else { return pass_through("the current folder is unknown") };
    let invocation = Invocation::new([&[real.into()], args].concat(), &folder);
    let Some(command) = ShimCommand::classify(program, invocation) else {
        return pass_through("it is a kind of command that is never queued");
    };

    // Searching the config files for a key costs much less than parsing them.
    let may_start_warm = || program == ShimProgram::Cargo && Config::may_have_key("warm-start", &folder);
    if !Config::may_have_key("shim", &folder) {
        if !command.is_heavy {
            return pass_through("it is not queued by default, and there are no rules");
        }
        if is_nested_run()? && !may_start_warm() {
            return pass_through(ALREADY_QUEUED);
        }
    }

    let mut config = Config::load(folder.clone(), None)?;
    config.declare_build();
    let Some(queue_settings) = command.queue_settings(&config) else {
        return pass_through("the rules do not queue it");
    };
    if command.runs_endless_script() {
        return pass_through("its script serves or watches");
    }
    let ShimCommand { command, cargo_run, .. } = command;
    let mut planner = Planner::new(&config, Overrides::default());
    // A rule may name needs that the enclosing run does not hold.
    let has_own_needs = queue_settings.needs.is_some();
    if has_own_needs || !is_nested_run()? {
        tracing::debug!(program = %program.name(), has_own_needs, "the shim queues the command");
        return Ok(ShimDecision::Queue(Box::new(planner.shimmed(ShimStep {
            command,
            queue_settings,
            cargo_run,
        })?)));
    }
    if may_start_warm()
        && let Some(warm_start) = planner.warm_start(&command).filter(WarmStart::is_due)
    {
        tracing::debug!("the shim only gives the command a warm start: {ALREADY_QUEUED}");
        return Ok(ShimDecision::WarmStartOnly(warm_start, Box::new(command)));
    }
    pass_through(ALREADY_QUEUED)
}

fn is_nested_run() -> Result<bool> {
    Ok(!Queue::open()?.ancestors()?.is_empty())
}
