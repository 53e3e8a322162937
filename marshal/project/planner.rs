//! Turns a config and a command line into a plan.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use super::graph::Walk;
use super::plan::{SHELL, command_line};
use super::resource::{BUILD, DeclaredNeed, DeclaredResource};
use super::side_by_side::{mark_lone_steps, number_workspaces};
use super::value::{self, DeclaredCapacity};
use super::{Action, Config, DeclaredStep, Invocation, Jobserver, Plan, Step, cargo, npm, readiness};
use crate::model::{Limits, Need, Problem, Resource, Result, Scope};
use crate::process::lookup;
use crate::queue::{place_of, placed};
use crate::sys::cargo::{metadata_command, target_folder};

const DEFAULT_MAX_WAIT: Duration = Duration::from_secs(3600);

/// Flags, which win over what a step says.
#[derive(Debug, Clone, Default)]
pub(crate) struct Overrides {
    pub(crate) label: Option<String>,
    pub(crate) priority: Option<i32>,
    pub(crate) max_wait: Option<Duration>,
    pub(crate) max_run: Option<Duration>,
    pub(crate) keep_going: bool,
}

pub(crate) struct Planner<'a> {
    config: &'a Config,
    overrides: Overrides,
    /// By the command that asks, since each `cargo metadata` costs tens of milliseconds.
    target_folders: HashMap<String, Result<PathBuf, String>>,
}

impl<'a> Planner<'a> {
    pub(crate) fn new(config: &'a Config, overrides: Overrides) -> Self {
        Self { config, overrides, target_folders: HashMap::new() }
    }

    /// The named steps, each after all that it waits for. `extra` goes to the one step named.
    pub(crate) fn steps(&mut self, names: &[String], extra: &[OsString]) -> Result<Plan> {
        let declared = self.config.steps()?;
        let mut walk = Walk::new(declared);
        let mut positions: HashMap<&str, usize> = HashMap::new();
        let mut steps: Vec<Step> = Vec::new();
        for name in names {
            let unknown = || self.config.unknown_step(name, declared);
            let named = walk.find(name).ok_or_else(unknown)?;
            if !extra.is_empty() && (names.len() > 1 || declared[named].action == Action::Group) {
                return Err(Problem::new(
                    "the arguments after `--` need exactly one step with a command to go to",
                ));
            }
            let follows = steps.len().checked_sub(1);
            walk.visit(named)?;
            for &index in &walk.order[steps.len()..] {
                let source = &declared[index];
                let arguments = if index == named { extra } else { &[] };
                let mut step = self.step(source, arguments, follows.is_some())?;
                let earlier = source.after.iter().filter_map(|(name, _)| positions.get(name.as_str()));
                step.after = earlier.copied().collect();
                step.follows = follows;
                positions.insert(&source.name, steps.len());
                steps.push(step);
            }
        }
        if let Some(label) = &self.overrides.label {
            for step in &mut steps {
                let is_the_one = names.len() == 1 && step.label == names[0];
                step.label = if is_the_one { label.clone() } else { format!("{label}: {}", step.label) };
            }
        }
        number_workspaces(&mut steps);
        mark_lone_steps(&mut steps);
        Ok(self.plan(names.join(" "), names.to_vec(), steps))
    }

    /// Finds what would stop this one step from starting.
    pub(crate) fn check(&mut self, declared: &DeclaredStep) -> Result<()> {
        self.step(declared, &[], false).map(drop)
    }

    /// One command, which has the terminal to itself.
    pub(crate) fn command(&mut self, needs: Vec<Need>, words: &[OsString]) -> Result<Plan> {
        let invocation = invocation(words.to_vec(), &self.config.here, Vec::new());
        readiness::check_program(&invocation)?;
        let label = self.overrides.label.clone().unwrap_or_else(|| command_line(invocation.words()));
        let step = Step {
            label: label.clone(),
            invocation: Some(invocation),
            needs,
            interactive: true,
            alone: true,
            ..self.empty_step(&DeclaredStep::default())
        };
        step.request().check()?;
        Ok(self.plan(label, Vec::new(), vec![step]))
    }

    /// A plain cargo command that the shim caught. It waits for as long as it must.
    pub(crate) fn shimmed(&mut self, real_cargo: &Path, args: &[OsString]) -> Result<Plan> {
        let as_typed = invocation([&["cargo".into()], args].concat(), &self.config.here, Vec::new());
        self.overrides.label = Some(command_line(as_typed.words()));
        let wanted = DeclaredNeed { resource: BUILD.to_owned(), ..DeclaredNeed::default() };
        let need = self.need(&wanted, &self.declared_or_default(BUILD, None), Some(&as_typed))?;
        let mut plan = self.command(vec![need], &[&[real_cargo.into()], args].concat())?;
        for step in &mut plan.steps {
            (step.max_wait, step.dies_with_marshal) = (None, true);
            step.jobserver = self.jobserver(&as_typed, false);
            step.only_while_compiling = cargo::is_run(args);
        }
        Ok(plan)
    }

    /// The needs that `--resource NAME[=N]` flags and a `--capacity` ask for.
    pub(crate) fn flagged_needs(
        &mut self,
        flags: &[String],
        capacity: Option<DeclaredCapacity>,
    ) -> Result<Vec<Need>> {
        if capacity.is_some() && flags.len() != 1 {
            return Err(Problem::new("`--capacity` goes with exactly one `--resource`"));
        }
        let need = |flag: &String| {
            let mut wanted = DeclaredNeed { resource: flag.clone(), ..DeclaredNeed::default() };
            if let Some((name, quantity)) =
                flag.rsplit_once('=').filter(|_| self.config.resource(flag).is_none())
            {
                let bad = |cause| {
                    Problem::new(format!("bad `--resource {flag}`: {cause}"))
                        .help(format!("if that is all one name, write `{flag}=1`"))
                };
                (wanted.resource, wanted.bare) =
                    (name.to_owned(), Some(value::quantity(quantity).map_err(bad)?));
            }
            self.need(&wanted, &self.declared_or_default(&wanted.resource, capacity), None)
        };
        flags.iter().map(need).collect()
    }

    /// A resource and its limits as seen from the project, whether declared or not.
    pub(crate) fn resource(&mut self, name: &str) -> Result<(Resource, Limits)> {
        let declared = self.config.resource(name).cloned().unwrap_or_else(|| DeclaredResource::named(name));
        // A target folder is a command's, and the project's own folder may be no cargo workspace.
        let invocation =
            if declared.scope() == Scope::TargetDir { self.first_command_needing(name) } else { None };
        Ok((self.place(&declared, invocation.as_ref())?, declared.limits(&self.config.cpus)))
    }

    fn first_command_needing(&mut self, resource: &str) -> Option<Invocation> {
        let needs_it = |step: &&DeclaredStep| step.needs.iter().any(|wanted| wanted.resource == resource);
        let declared = self.config.steps().ok()?.iter().find(needs_it)?;
        self.step(declared, &[], false).ok()?.invocation
    }

    fn plan(&self, label: String, named: Vec<String>, steps: Vec<Step>) -> Plan {
        Plan {
            label: self.overrides.label.clone().unwrap_or(label),
            named,
            steps,
            keep_going: self.overrides.keep_going,
        }
    }

    fn declared_or_default(&self, name: &str, capacity: Option<DeclaredCapacity>) -> DeclaredResource {
        match (self.config.resource(name).cloned(), capacity) {
            (Some(declared), None) => declared,
            (declared, _) => declared
                .unwrap_or_else(|| DeclaredResource::named(name))
                .with_capacity(capacity.unwrap_or(DeclaredCapacity::Count(1))),
        }
    }

    /// With its priority and time limits alone.
    fn empty_step(&self, declared: &DeclaredStep) -> Step {
        Step {
            priority: self.overrides.priority.or(declared.priority).unwrap_or(0),
            max_wait: self.overrides.max_wait.or(declared.max_wait).or(Some(DEFAULT_MAX_WAIT)),
            max_run: self.overrides.max_run.or(declared.max_run),
            ..Step::default()
        }
    }

    fn step(&mut self, declared: &DeclaredStep, extra: &[OsString], follows_another: bool) -> Result<Step> {
        let mut step = Step {
            name: Some(declared.name.clone()),
            label: declared.name.clone(),
            ..self.empty_step(declared)
        };
        let root = self.config.root();
        let folder: PathBuf =
            declared.cwd.as_ref().map_or(root.into(), |(cwd, _)| root.join(cwd).components().collect());
        let words = |first: &[&str], rest: &[String]| {
            let given = first.iter().map(OsString::from).chain(rest.iter().map(OsString::from));
            given.chain(extra.iter().cloned()).collect()
        };
        let invocation = invocation(
            match &declared.action {
                Action::Group => return Ok(step),
                Action::Cargo(args) => words(&["cargo"], args),
                Action::Run(argv) => words(&[], argv),
                Action::Shell(script) => words(&[SHELL, "-c", script, &declared.name], &[]),
                Action::Npm(script) => npm::command(&folder, script, extra)?,
            },
            &folder,
            declared.env.clone(),
        );
        check_ready(declared, &invocation, follows_another)?;

        for wanted in &declared.needs {
            let need =
                self.need(wanted, &self.declared_or_default(&wanted.resource, None), Some(&invocation))?;
            if !step.needs.contains(&need) {
                step.needs.push(need);
            }
        }
        step.request().check()?;
        let is_cargo = matches!(declared.action, Action::Cargo(_));
        if declared.jobserver.unwrap_or(is_cargo && !cargo::is_run(&invocation.args)) {
            step.jobserver = self.jobserver(&invocation, !is_cargo);
        }
        step.workspace = is_cargo.then_some(0);
        step.interactive = declared.interactive;
        step.invocation = Some(invocation);
        Ok(step)
    }

    fn jobserver(&self, invocation: &Invocation, for_make: bool) -> Option<Jobserver> {
        (!cargo::has_own_job_count(invocation))
            .then(|| Jobserver { cpus: self.config.cpus.count(), for_make })
    }

    fn need(
        &mut self,
        wanted: &DeclaredNeed,
        declared: &DeclaredResource,
        invocation: Option<&Invocation>,
    ) -> Result<Need> {
        let need = declared.need(wanted, &self.config.cpus)?;
        let resource =
            self.place(declared, invocation).map_err(|problem| problem.at(wanted.location.as_ref()))?;
        Ok(Need { resource, ..need })
    }

    /// A target folder is the command's own. The other scopes are the project's.
    fn place(&mut self, declared: &DeclaredResource, invocation: Option<&Invocation>) -> Result<Resource> {
        let (name, scope, root) = (&declared.name, declared.scope(), self.config.root());
        if scope != Scope::TargetDir {
            return Ok(placed(name, scope, root, place_of(scope, root))?);
        }
        let folder = invocation.map_or(root, Invocation::folder);
        let mut metadata: Command = invocation.map_or_else(|| metadata_command(folder), cargo::metadata_for);
        let known = self.target_folders.entry(format!("{metadata:?}"));
        let target = known.or_insert_with(|| target_folder(&mut metadata));
        Ok(placed(name, scope, folder, target.clone().map(Some))?)
    }
}

fn invocation(mut words: Vec<OsString>, folder: &Path, env: Vec<(String, String)>) -> Invocation {
    let program = if words.is_empty() { OsString::new() } else { words.remove(0) };
    Invocation { program, args: words, cwd: folder.into(), env }
}

/// An earlier step may be what makes a later one's folder or program, so those are left to the start.
fn check_ready(declared: &DeclaredStep, invocation: &Invocation, follows_another: bool) -> Result<()> {
    if let Err(problem) = readiness::check_folder(invocation.folder()) {
        return if declared.after.is_empty() {
            Err(problem.at(declared.cwd.as_ref().map(|(_, location)| location)))
        } else {
            Ok(())
        };
    }
    let at_command = |problem: Problem| problem.at(declared.action_location.as_ref());
    if let Action::Npm(script) = &declared.action {
        npm::Package::nearest(invocation.folder())
            .and_then(|package| package.require(script))
            .map_err(at_command)?;
    }
    let is_the_projects =
        lookup::has_folder(&invocation.program) || declared.env.iter().any(|(name, _)| name == "PATH");
    let may_be_built = (follows_another || !declared.after.is_empty()) && is_the_projects;
    if may_be_built { Ok(()) } else { readiness::check_program(invocation).map(drop).map_err(at_command) }
}
