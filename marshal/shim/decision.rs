//! Decides whether a shim queues a command or passes it straight to the real program.
//!
//! Most commands pass through, so the checks are ordered from the cheapest to the most costly.

use std::ffi::OsString;
use std::path::Path;

use super::command::ShimCommand;
use super::link;
use super::program::ShimProgram;
use crate::config::resource::DeclaredNeed;
use crate::config::shim_rules::QueueSettings;
use crate::config::{Config, DeclaredResource, Project};
use crate::model::{Problem, Result};
use crate::plan::{Overrides, Plan, Planner, ShimStep, WarmStart};
use crate::process::Invocation;
use crate::queue::Queue;
use crate::tools::cargo::{CargoInvocation, SharedTarget};
use crate::worktrees::Access;

const ALREADY_QUEUED: &str = "it runs inside a run that already holds its resources";

/// What a shim does with a command.
pub(crate) enum ShimDecision {
    Queue(Box<Plan>),
    /// The command runs inside another run, so it is not queued again. Its own project says whether it reuses
    /// compiled crates.
    Nested(Option<WarmStart>, Box<CargoInvocation>),
    PassThrough,
    /// A rule may give the command a resource of the team's, which it must not run without.
    Refuse(Problem),
}

/// Decides what to do with `program` and its `args`. The path `real` is the program behind the shim.
pub(crate) fn decide(program: ShimProgram, real: &Path, args: &[OsString]) -> Result<ShimDecision> {
    if link::is_off() {
        return pass_through("MARSHAL_SHIM is off");
    }
    let Ok(folder) = std::env::current_dir() else { return pass_through("the current folder is unknown") };
    let Some(command) = ShimCommand::classify(program, invocation(real, args, &folder)) else {
        return pass_through("it is a kind of command that is never queued");
    };

    // Searching the config files for a key costs much less than parsing them.
    let may_start_warm = || program == ShimProgram::Cargo && Config::may_have_key("warm-start", &folder);
    let may_have_rules = Config::may_have_key("shim", &folder);
    if !may_have_rules {
        let no_config = Config::without_files(folder.clone(), Project::None);
        if !command.is_heavy() {
            return without_needs(&no_config, command, "it is not queued by default, and there are no rules");
        }
        if is_nested_run()? && !may_start_warm() {
            return without_needs(&no_config, command, ALREADY_QUEUED);
        }
    }

    let mut config = match Config::load(folder.clone(), None) {
        Err(problem) if may_have_rules && command.is_heavy() && Config::may_have_key("team", &folder) => {
            return Ok(ShimDecision::Refuse(problem));
        }
        loaded => loaded?,
    };
    if config.shim.is_off {
        return without_needs(&config, command, "the config has `shim = false`");
    }
    config.declare_build();
    let Some(mut queue_settings) = command.queue_settings(&config) else {
        return without_needs(&config, command, "the rules do not queue it");
    };
    if command.launches_endless_work(&config) {
        return pass_through("it runs a server or a watcher");
    }
    // A rule may name needs that the enclosing run does not hold.
    let has_own_needs = queue_settings.needs.is_some();
    let is_covered = !has_own_needs && is_nested_run()?;
    if is_covered && queue_settings.max_run.is_some() {
        // The command takes no second slot, but only a run of its own can end it in time.
        queue_settings.needs = Some(Vec::new());
    } else if is_covered {
        if command.command.is_cargo()
            && Planner::new(&config, Overrides::default()).shared_targets(&command.command).is_empty()
        {
            tracing::debug!("the shim passes the command through: {ALREADY_QUEUED}");
            return Ok(ShimDecision::Nested(WarmStart::of(&config), Box::new(command.command)));
        }
        return without_needs(&config, command, ALREADY_QUEUED);
    }
    tracing::debug!(program = %program.name(), has_own_needs, "the shim queues the command");
    let is_team_wide = |need: &DeclaredNeed| {
        config.resource(&need.resource).is_some_and(DeclaredResource::is_shared_with_team)
    };
    let has_team_need = queue_settings.needs.iter().flatten().any(is_team_wide);
    let ShimCommand { command, cargo_run, .. } = command;
    let mut planner = Planner::new(&config, Overrides::default()).with_access(Access::Record);
    match planner.shimmed(ShimStep { command, queue_settings, cargo_run }) {
        Err(problem) if has_team_need => Ok(ShimDecision::Refuse(problem)),
        planned => Ok(ShimDecision::Queue(Box::new(planned?))),
    }
}

/// Decides about a command whose config cannot be used. It takes no slot, but must not build into a target
/// folder while another checkout runs what is there.
pub(crate) fn decide_without_config(
    program: ShimProgram,
    real: &Path,
    args: &[OsString],
) -> Result<ShimDecision> {
    const REASON: &str = "the config cannot be used";
    let folder = std::env::current_dir().unwrap_or_default();
    match ShimCommand::classify(program, invocation(real, args, &folder)) {
        Some(command) => without_needs(&Config::without_files(folder, Project::None), command, REASON),
        None => pass_through(REASON),
    }
}

/// Keeps a command that has to run without the queue from taking another checkout's build for its own.
pub(crate) fn discard_shared_builds(real: &Path, args: &[OsString]) -> Result<()> {
    let folder = std::env::current_dir().unwrap_or_default();
    let command = CargoInvocation::new(invocation(real, args, &folder));
    let no_config = Config::without_files(folder, Project::None);
    let targets = Planner::new(&no_config, Overrides::default()).shared_targets(&command);
    targets.iter().try_for_each(SharedTarget::discard_builds)
}

/// Decides about a command that takes no slot. It must still wait for a target folder that it shares.
fn without_needs(config: &Config, command: ShimCommand, reason: &str) -> Result<ShimDecision> {
    let ShimCommand { command, cargo_run, .. } = command;
    let mut planner = Planner::new(config, Overrides::default()).with_access(Access::Record);
    if !command.is_cargo() || planner.shared_targets(&command).is_empty() {
        return pass_through(reason);
    }
    tracing::debug!("the shim queues the command only for its target folder: {reason}");
    let queue_settings = QueueSettings { needs: Some(Vec::new()), ..QueueSettings::default() };
    Ok(ShimDecision::Queue(Box::new(planner.shimmed(ShimStep { command, queue_settings, cargo_run })?)))
}

fn pass_through(reason: &str) -> Result<ShimDecision> {
    tracing::debug!("the shim passes the command through: {reason}");
    Ok(ShimDecision::PassThrough)
}

fn invocation(real: &Path, args: &[OsString], folder: &Path) -> Invocation {
    Invocation::new([&[real.into()], args].concat(), folder)
}

fn is_nested_run() -> Result<bool> {
    Ok(!Queue::open()?.ancestors()?.is_empty())
}
