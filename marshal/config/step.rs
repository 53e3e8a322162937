//! A step, as a `[steps.NAME]` table declares it or as it is built in.

use std::sync::Arc;
use std::time::Duration;

use schemars::{JsonSchema, json_schema};
use serde::Deserialize;

use super::deserializer::Located;
use super::field_types::{AnyDuration, Named, PositiveDuration, Priority, Strings, parsed_type};
use super::needs::Needs;
use super::node::Node;
use super::params::{self, DeclaredParam, ParamTable};
use super::reference::{References, StepReference};
use super::resource::DeclaredNeed;
use super::service::{DeclaredService, ReadyTable};
use super::stop::StopTable;
use super::template::TemplateValue;
use super::tracking::DeclaredFiles;
use super::variables::DeclaredVariables;
use super::words::{DeclaredWords, Words};
use crate::model::{Location, Result};
use crate::tools::long_running;
use crate::tools::npm::package::Package;

/// The keys that say what a step does. A step may have only one of them.
const ACTION_KEYS: [&str; 5] = ["cargo", "npm", "run", "shell", "sequence"];
/// The only keys that a step without a command may have.
const GROUP_KEYS: [&str; 7] = ["after", "sequence", "finally", "description", "params", "aliases", "hidden"];
const MAX_RETRIES: u32 = 100;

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
    sequence: References,
    /// Named values that the step is run with, as in `run release version=1.4.0`.
    #[schemars(extend("x-mistaken-as" = ["args", "arguments", "parameters", "vars"]))]
    params: Named<ParamTable>,
    /// How many more times to run the command if it fails.
    #[schemars(extend("x-mistaken-as" = ["retry", "attempts"]))]
    retries: Option<Located<Retries>>,
    /// Resources to hold or spend while the step runs.
    #[schemars(extend("x-mistaken-as" = ["resources", "resource", "uses"]))]
    needs: Option<Needs>,
    /// Steps that must succeed first.
    #[schemars(extend("x-mistaken-as" = ["deps", "depends", "depends-on", "depends_on", "dependencies"]))]
    after: References,
    /// Steps that clean up after this one once it has started, however it ends.
    #[schemars(extend("x-mistaken-as" = ["defer", "cleanup", "clean-up", "always"]))]
    finally: References,
    /// Whether the step is a service, which runs for as long as the steps `after` it do.
    #[schemars(extend("x-mistaken-as" = ["background", "daemon", "persistent"]))]
    service: bool,
    /// How to tell that a service is ready.
    #[schemars(extend("x-mistaken-as" = ["wait-for", "healthcheck"]))]
    ready: Option<Located<ReadyTable>>,
    /// How to end a service.
    #[schemars(extend("x-mistaken-as" = ["stop-signal", "shutdown"]))]
    stop: Option<Located<StopTable>>,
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
    /// Other names for the step.
    #[schemars(extend("x-mistaken-as" = ["alias"]))]
    aliases: Strings,
    /// Whether `list` and the completions leave the step out.
    #[schemars(extend("x-mistaken-as" = ["private", "internal", "hide"]))]
    hidden: bool,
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

parsed_type! {
    /// The value of `retries`.
    Retries(u32),
    parse: |text| match text.parse() {
        Ok(count @ ..=MAX_RETRIES) => Ok(count),
        _ => Err(format!("write a whole number from 0 to {MAX_RETRIES}")),
    },
    schema: json_schema!({ "type": "integer", "minimum": 0, "maximum": MAX_RETRIES }),
}

/// A step whose keys have been checked against each other. A built-in step has no locations.
#[derive(Debug, Clone, Default)]
pub(crate) struct DeclaredStep {
    pub(crate) name: String,
    pub(crate) action: Action,
    pub(crate) action_location: Option<Location>,
    pub(crate) needs: Vec<DeclaredNeed>,
    pub(crate) after: Vec<StepReference>,
    pub(crate) sequence: Vec<StepReference>,
    pub(crate) finally: Vec<StepReference>,
    pub(crate) params: Vec<Arc<DeclaredParam>>,
    /// Its own parameters, and those of the steps that it passes values on to.
    pub(crate) accepted_params: Vec<Arc<DeclaredParam>>,
    pub(crate) retries: u32,
    pub(crate) service: Option<DeclaredService>,
    pub(crate) files: Option<DeclaredFiles>,
    pub(crate) cwd: Option<(String, Location)>,
    pub(crate) variables: DeclaredVariables,
    pub(crate) description: Option<String>,
    pub(crate) aliases: Vec<(String, Location)>,
    pub(crate) is_hidden: bool,
    pub(crate) priority: Option<i32>,
    pub(crate) max_wait: Option<Duration>,
    pub(crate) max_run: Option<Duration>,
    pub(crate) interactive: bool,
    pub(crate) jobserver: Option<bool>,
}

/// What a step runs.
#[derive(Debug, Clone, Default)]
pub(crate) enum Action {
    /// The arguments for cargo.
    Cargo(DeclaredWords),
    /// The name of a script in `package.json`.
    Npm(String),
    /// A program and its arguments.
    Run(DeclaredWords),
    /// Scripts, each of which runs in a shell of its own. The list is never empty.
    Shell(Vec<String>),
    /// The step has no command, and stands for the steps in its `after` or its `sequence`.
    #[default]
    Group,
}

impl Action {
    pub(crate) fn words(&self) -> Option<&DeclaredWords> {
        if let Self::Cargo(words) | Self::Run(words) = self { Some(words) } else { None }
    }
}

impl DeclaredStep {
    /// Checks a step's table. `node` is the same table before it was deserialized.
    pub(super) fn new(name: String, mut table: StepTable, node: Node) -> Result<Self> {
        let source = node.source;
        check_name(&name, &node.key_location())?;
        let aliases = std::mem::take(&mut table.aliases).with_locations(source);
        aliases.iter().try_for_each(|(alias, location)| check_name(alias, location))?;
        refuse_second_action(node)?;
        let (action, action_location) = match take_command(&mut table, node)? {
            Some((action, location)) => (action, Some(location)),
            None => {
                check_group(node)?;
                (Action::Group, None)
            }
        };
        let service = take_service(&mut table, node)?;
        let needs = match table.needs {
            Some(needs) => needs.into_declared(source)?,
            None => Vec::new(),
        };
        let files_key = node.entry("sources").or_else(|| node.entry("outputs"));
        let files = match files_key {
            Some(key) => Some(DeclaredFiles::new(table.sources, table.outputs, key.key_location(), node)?),
            None => None,
        };
        let step = Self {
            name,
            action,
            action_location,
            needs,
            after: table.after.into_declared(source)?,
            sequence: table.sequence.into_declared(source)?,
            finally: table.finally.into_declared(source)?,
            params: params::declare(table.params, source)?,
            accepted_params: Vec::new(),
            retries: table.retries.map_or(0, |retries| retries.value.0),
            service,
            files,
            cwd: table.cwd.map(|cwd| cwd.into_parts(source)),
            variables: DeclaredVariables::new(table.env, table.dotenv, source)?,
            description: table.description,
            aliases,
            is_hidden: table.hidden,
            priority: table.priority.map(|priority| priority.0),
            max_wait: table.max_wait.map(|duration| duration.0),
            max_run: table.max_run.map(|duration| duration.0),
            interactive: table.interactive,
            jobserver: table.jobserver,
        };
        step.check_uses_of_params()?;
        Ok(step)
    }

    fn check_uses_of_params(&self) -> Result<()> {
        let unexpanded = self.action.words().and_then(|words| words.unexpanded_param(&self.params));
        if let (Some(variable), Some(location)) = (unexpanded, &self.action_location) {
            return Err(params::not_expanded(&variable, location));
        }
        self.referenced_steps().try_for_each(|entry| entry.check_values(&self.params))
    }

    /// Returns every entry of this step's `after`, `sequence` and `finally`.
    pub(crate) fn referenced_steps(&self) -> impl Iterator<Item = &StepReference> {
        self.after.iter().chain(&self.sequence).chain(&self.finally)
    }

    pub(crate) fn is_group(&self) -> bool {
        matches!(self.action, Action::Group)
    }

    /// Returns the step's name, followed by the parameters that it accepts.
    pub(crate) fn usage(&self) -> String {
        let params = self.accepted_params.iter().map(|param| param.usage());
        Vec::from_iter(std::iter::once(self.name.clone()).chain(params)).join(" ")
    }

    /// Returns whether a step that comes after this one also depends on this one's services.
    pub(crate) fn passes_on_services(&self) -> bool {
        self.is_group() || self.service.is_some()
    }

    fn built_in(name: &str, action: Action) -> Self {
        Self { name: name.to_owned(), action, needs: vec![DeclaredNeed::one_build_unit()], ..Self::default() }
    }
}

/// Returns the steps of a cargo workspace that has no `marshal.toml`.
pub(super) fn built_in_cargo_steps() -> Vec<DeclaredStep> {
    let step = |name: &str| DeclaredStep::built_in(name, Action::Cargo(DeclaredWords::one(name)));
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

fn check_name(name: &str, location: &Location) -> Result<()> {
    if name.is_empty() || name.starts_with('-') {
        return Err(location.problem("a step's name cannot be empty or begin with `-`"));
    }
    Ok(())
}

fn refuse_second_action(step: Node) -> Result<()> {
    let mut actions = step.entries().filter(|entry| ACTION_KEYS.contains(&entry.key()));
    let (Some(first), Some(second)) = (actions.next(), actions.next()) else { return Ok(()) };
    let message = format!("a step has one command, not both `{}` and `{}`", first.key(), second.key());
    Err(second.key_location().problem(message).help("make two steps, and join them with `after`"))
}

/// Moves the keys of a service out of the table. Returns `None` if the step is no service.
fn take_service(table: &mut StepTable, step: Node) -> Result<Option<DeclaredService>> {
    let reuse = if table.reuse { step.entry("reuse") } else { None };
    if !table.service {
        let (key, message) = match (reuse, step.entry("ready"), step.entry("stop")) {
            (Some(key), ..) => (key, "only a service can have `reuse`"),
            (_, Some(key), _) => (key, "only a service can be `ready`"),
            (.., Some(key)) => (key, "only a service can have `stop`"),
            (None, None, None) => return Ok(None),
        };
        return Err(key.key_location().problem(message).help("add `service = true`"));
    }
    if let Some(retries) = &table.retries
        && retries.value.0 > 0
    {
        return Err(retries
            .key_location(step.source)
            .problem("a service is not retried, since the steps that use it fail when it goes down"));
    }
    if table.interactive {
        if let Some(key) = reuse {
            return Err(key
                .key_location()
                .problem("an `interactive` service has no step beside it, so none can reuse it")
                .help("remove `interactive`"));
        }
        if let Some(ready) = &table.ready {
            ready.value.refuse_log_probe(step.source)?;
        }
    }
    let stop = table.stop.take().map(|stop| stop.value.into_rule());
    DeclaredService::new(table.ready.take(), stop, table.reuse, step.source).map(Some)
}

/// Moves the command out of the table. Returns `None` if the step has no command.
fn take_command(table: &mut StepTable, step: Node) -> Result<Option<(Action, Location)>> {
    if let Some(cargo) = table.cargo.take() {
        let (words, location) = cargo.into_parts(step.source);
        let arguments = DeclaredWords::new(words, &location)?;
        if arguments.first_literal() == Some("cargo") {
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
        let words = DeclaredWords::new(words, &location)?;
        words.require_program()?;
        return Ok(Some((Action::Run(words), location)));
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
        return Err(problem.help("a step with no command only groups other steps; set the key on those"));
    }
    Ok(())
}
