//! A step, as a `[steps.NAME]` table declares it or as it is built in.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use super::deserializer::Located;
use super::field_types::{AnyDuration, Named, PositiveDuration, Priority, Strings};
use super::needs::Needs;
use super::node::Node;
use super::resource::DeclaredNeed;
use super::service::{DeclaredService, ReadyTable};
use super::template::TemplateValue;
use super::tracking::DeclaredFiles;
use super::variables::DeclaredVariables;
use super::words::Words;
use crate::model::{Location, Result};
use crate::tools::long_running;
use crate::tools::npm::package::Package;

/// The keys that say what a step does. A step may have only one of them.
const ACTION_KEYS: [&str; 5] = ["cargo", "npm", "run", "shell", "sequence"];
/// The only keys that a step without a command may have.
const GROUP_KEYS: [&str; 4] = ["after", "sequence", "finally", "description"];

/// A step. It has one command, or it is a group of the steps in its `after` or `sequence`.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub(super) struct StepTable {
    /// Arguments for cargo.
    cargo: Option<Located<Words>>,
    /// A script of package.json, run by the project's package manager.
    #[schemars(extend("x-mistaken-as" = ["pnpm", "yarn", "bun"]))]
    npm: Option<Located<String>>,
    /// A program and its arguments, run without a shell.
    #[schemars(extend("x-mistaken-as" = ["command", "cmd"]))]
    run: Option<Located<Words>>,
    /// A script for bash, or a list of them. It stops at its first failure, and extra arguments are "$@".
    #[schemars(extend("x-mistaken-as" = ["script", "sh", "bash", "cmds", "commands"]))]
    shell: Option<Located<Strings>>,
    /// Steps to run in this order, up to the first failure.
    #[schemars(extend("x-mistaken-as" = ["steps", "series"]))]
    sequence: Strings,
    /// Resources to hold or spend while the step runs.
    #[schemars(extend("x-mistaken-as" = ["resources", "resource", "uses"]))]
    needs: Option<Needs>,
    /// Steps that must succeed first.
    #[schemars(extend("x-mistaken-as" = ["deps", "depends", "depends-on", "depends_on", "dependencies"]))]
    after: Strings,
    /// Steps that clean up after this one once it has started, however it ends.
    #[schemars(extend("x-mistaken-as" = ["defer", "cleanup", "clean-up", "always"]))]
    finally: Strings,
    /// Whether the step is a service, which runs for as long as the steps `after` it do.
    #[schemars(extend("x-mistaken-as" = ["background", "daemon", "persistent"]))]
    service: bool,
    /// How to tell that a service is ready.
    #[schemars(extend("x-mistaken-as" = ["wait-for", "healthcheck"]))]
    ready: Option<Located<ReadyTable>>,
    /// Whether to use the service if another run of this worktree has it up, with the same definition.
    #[schemars(extend("x-mistaken-as" = ["reuse-existing", "shared"]))]
    reuse: bool,
    /// Globs of the files that the step reads. The step is skipped while they are unchanged.
    #[schemars(extend("x-mistaken-as" = ["inputs", "files"]))]
    sources: Strings,
    /// Globs of the files that the step makes. The step runs again if they change.
    #[schemars(extend("x-mistaken-as" = ["generates", "output"]))]
    outputs: Strings,
    /// The folder to run in, relative to this file.
    #[schemars(extend("x-mistaken-as" = ["dir", "folder", "working-directory"]))]
    cwd: Option<Located<String>>,
    /// Environment variables to set.
    #[schemars(extend("x-mistaken-as" = ["environment"]))]
    env: Named<TemplateValue>,
    /// Files of variables, relative to the step's folder. A missing file is ignored.
    #[schemars(extend("x-mistaken-as" = ["env-file", "env_file"]))]
    dotenv: Strings,
    /// What `cargo marshal list` says about the step.
    #[schemars(extend("x-mistaken-as" = ["desc", "help"]))]
    description: Option<String>,
    /// Each point is a minute's head start in the queue.
    priority: Option<Priority>,
    /// The longest that the step may wait in the queue. The default is an hour.
    #[schemars(extend("x-mistaken-as" = ["timeout"]))]
    max_wait: Option<AnyDuration>,
    /// The longest that the step may run, not counting its wait.
    #[schemars(extend("x-mistaken-as" = ["timeout"]))]
    max_run: Option<PositiveDuration>,
    /// Whether the command gets the terminal itself.
    #[schemars(extend("x-mistaken-as" = ["tty"]))]
    interactive: bool,
    /// Whether the command borrows spare CPUs. The default is true for cargo steps other than `run`.
    jobserver: Option<bool>,
}

/// A step whose keys have been checked against each other. A built-in step has no locations.
#[derive(Debug, Clone, Default)]
pub(crate) struct DeclaredStep {
    pub(crate) name: String,
    pub(crate) action: Action,
    pub(crate) action_location: Option<Location>,
    pub(crate) needs: Vec<DeclaredNeed>,
    pub(crate) after: Vec<(String, Location)>,
    pub(crate) sequence: Vec<(String, Location)>,
    pub(crate) finally: Vec<(String, Location)>,
    pub(crate) service: Option<DeclaredService>,
    pub(crate) files: Option<DeclaredFiles>,
    pub(crate) cwd: Option<(String, Location)>,
    pub(crate) variables: DeclaredVariables,
    pub(crate) description: Option<String>,
    pub(crate) priority: Option<i32>,
    pub(crate) max_wait: Option<Duration>,
    pub(crate) max_run: Option<Duration>,
    pub(crate) interactive: bool,
    pub(crate) jobserver: Option<bool>,
}

/// What a step runs.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) enum Action {
    /// The arguments for cargo.
    Cargo(Vec<String>),
    /// The name of a script in `package.json`.
    Npm(String),
    /// A program and its arguments. The list is never empty.
    Run(Vec<String>),
    /// Scripts, each of which runs in a shell of its own. The list is never empty.
    Shell(Vec<String>),
    /// The step has no command, and stands for the steps in its `after` or its `sequence`.
    #[default]
    Group,
}

impl DeclaredStep {
    /// Checks a step's table. `node` is the same table before it was deserialized.
    pub(super) fn new(name: String, mut table: StepTable, node: Node) -> Result<Self> {
        let source = node.source;
        if name.is_empty() || name.starts_with('-') {
            return Err(node.key_location().problem("a step's name cannot be empty or begin with `-`"));
        }
        refuse_second_action(node)?;
        let (action, action_location) = match take_command(&mut table, node)? {
            Some((action, location)) => (action, Some(location)),
            None => {
                check_group(node)?;
                (Action::Group, None)
            }
        };
        check_reuse(&table, node)?;
        let needs = match table.needs {
            Some(needs) => needs.into_declared(source)?,
            None => Vec::new(),
        };
        let files_key = node.entry("sources").or_else(|| node.entry("outputs"));
        let service = match (table.service, table.ready, files_key) {
            (false, None, _) => None,
            (false, Some(ready), _) => {
                let problem = ready.key_location(source).problem("only a service can be `ready`");
                return Err(problem.help("add `service = true`"));
            }
            (true, _, Some(files_key)) => {
                let message = format!("a service is never skipped, so it has no `{}`", files_key.key());
                return Err(files_key.key_location().problem(message));
            }
            (true, ready, None) => {
                if table.interactive
                    && let Some(ready) = &ready
                {
                    ready.value.refuse_log_probe(source)?;
                }
                Some(DeclaredService::new(ready, table.reuse, source)?)
            }
        };
        let files = match files_key {
            Some(key) => Some(DeclaredFiles::new(table.sources, table.outputs, key.key_location(), node)?),
            None => None,
        };
        Ok(Self {
            name,
            action,
            action_location,
            needs,
            after: table.after.with_locations(source),
            sequence: table.sequence.with_locations(source),
            finally: table.finally.with_locations(source),
            service,
            files,
            cwd: table.cwd.map(|cwd| cwd.into_parts(source)),
            variables: DeclaredVariables::new(table.env, table.dotenv, source)?,
            description: table.description,
            priority: table.priority.map(|priority| priority.0),
            max_wait: table.max_wait.map(|duration| duration.0),
            max_run: table.max_run.map(|duration| duration.0),
            interactive: table.interactive,
            jobserver: table.jobserver,
        })
    }

    /// Returns every step name in this step's `after`, `sequence` and `finally`.
    pub(crate) fn referenced_steps(&self) -> impl Iterator<Item = &(String, Location)> {
        self.after.iter().chain(&self.sequence).chain(&self.finally)
    }

    /// Returns the steps that a group or a sequence consists of. A step with a command has none.
    pub(crate) fn members(&self) -> &[(String, Location)] {
        if self.action == Action::Group && self.sequence.is_empty() { &self.after } else { &self.sequence }
    }

    /// Returns whether a step that comes after this one also depends on this one's services.
    pub(crate) fn passes_on_services(&self) -> bool {
        self.action == Action::Group || self.service.is_some()
    }

    fn built_in(name: &str, action: Action) -> Self {
        Self { name: name.to_owned(), action, needs: vec![DeclaredNeed::one_build_unit()], ..Self::default() }
    }
}

/// Returns the steps of a cargo workspace that has no `marshal.toml`.
pub(super) fn built_in_cargo_steps() -> Vec<DeclaredStep> {
    let step = |name: &str| DeclaredStep::built_in(name, Action::Cargo(vec![name.to_owned()]));
    ["build", "check", "test", "clippy", "doc"].map(step).into()
}

/// Returns a step for each script of a package that has no `marshal.toml`.
pub(super) fn built_in_npm_steps(package: &Package) -> Vec<DeclaredStep> {
    let mut steps = Vec::new();
    for (name, script) in package.scripts() {
        let mut step = DeclaredStep::built_in(name, Action::Npm(name.to_owned()));
        step.description = Some(script.to_owned());
        // A server or a watcher would hold `build` for as long as it is left running.
        if long_running::is_endless(name, script) {
            step.needs.clear();
            step.interactive = true;
        }
        steps.push(step);
    }
    steps
}

fn refuse_second_action(step: Node) -> Result<()> {
    let mut actions = step.entries().filter(|entry| ACTION_KEYS.contains(&entry.key()));
    let (Some(first), Some(second)) = (actions.next(), actions.next()) else { return Ok(()) };
    let message = format!("a step has one command, not both `{}` and `{}`", first.key(), second.key());
    Err(second.key_location().problem(message).help("make two steps, and join them with `after`"))
}

fn check_reuse(table: &StepTable, step: Node) -> Result<()> {
    let (true, Some(key)) = (table.reuse, step.entry("reuse")) else { return Ok(()) };
    if !table.service {
        return Err(key
            .key_location()
            .problem("only a service can have `reuse`")
            .help("add `service = true`"));
    }
    if table.interactive {
        let problem = key
            .key_location()
            .problem("an `interactive` service has no step beside it, so none can reuse it");
        return Err(problem.help("remove `interactive`"));
    }
    Ok(())
}

/// Moves the command out of the table. Returns `None` if the step has no command.
fn take_command(table: &mut StepTable, step: Node) -> Result<Option<(Action, Location)>> {
    if let Some(cargo) = table.cargo.take() {
        let (words, location) = cargo.into_parts(step.source);
        let arguments = words.into_vec(&location)?;
        if arguments[0] == "cargo" {
            return Err(location
                .problem("this would run `cargo cargo`")
                .help("give only what follows `cargo`"));
        }
        return Ok(Some((Action::Cargo(arguments), location)));
    }
    if let Some(npm) = table.npm.take() {
        let (script, location) = npm.into_parts(step.source);
        return Ok(Some((Action::Npm(script.trim().to_owned()), location)));
    }
    if let Some(run) = table.run.take() {
        let (words, location) = run.into_parts(step.source);
        return Ok(Some((Action::Run(words.into_vec(&location)?), location)));
    }
    if let Some(shell) = table.shell.take() {
        let (Strings(scripts), location) = shell.into_parts(step.source);
        if scripts.is_empty() {
            return Err(location.problem("the command is empty"));
        }
        let scripts = scripts.into_iter().map(|script| script.value).collect();
        return Ok(Some((Action::Shell(scripts), location)));
    }
    Ok(None)
}

/// Checks that a step without a command has members, and has no key that only a command can use.
fn check_group(step: Node) -> Result<()> {
    if step.entry("after").is_none() && step.entry("sequence").is_none() {
        let problem = step.key_location().problem(format!("step `{}` has nothing to run", step.key()));
        return Err(problem
            .help("give it `cargo`, `npm`, `run` or `shell`, or `after` or `sequence` to make a group"));
    }
    if let Some(entry) = step.entries().find(|entry| !GROUP_KEYS.contains(&entry.key())) {
        let problem = entry.key_location().problem(format!("`{}` means nothing in a group", entry.key()));
        return Err(problem.help("a step with no command only gathers others; set it on those"));
    }
    Ok(())
}
