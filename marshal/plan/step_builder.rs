//! Turns one declared step into a step of a plan.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use super::layout::Placed;
use super::needs::NeedFinder;
use super::types::{CargoRun, Jobserver, Links, Step};
use super::{preflight, script_warnings};
use crate::config::dotenv::DotenvFiles;
use crate::config::resource::DeclaredNeed;
use crate::config::tracking::Given;
use crate::config::value::DeclaredCapacity;
use crate::config::variables::StepVariables;
use crate::config::{Action, Config, DeclaredStep, Project};
use crate::model::{AnyScope, Need, Problem, Result, Scope};
use crate::process::invocation::{SHELL, command_line};
use crate::process::{Expanded, Invocation, lookup};
use crate::tools::cargo::command::{self, CargoCommand};
use crate::tools::npm::package::Packages;

pub(super) const DEFAULT_MAX_WAIT: Duration = Duration::from_secs(3600);

pub(super) struct StepBuilder<'a> {
    config: &'a Config,
    pub(super) finder: NeedFinder<'a>,
    packages: Packages,
    dotenv: DotenvFiles,
    /// By name, since `check` meets a step in every plan that has it.
    made: HashMap<(String, Surroundings), Result<Step>>,
}

/// What a step's place in a plan means for it.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Surroundings {
    /// The `MARSHAL_SLOT_*` and `MARSHAL_FENCE_*` variables that it is given.
    slots: BTreeSet<String>,
    extra: Vec<OsString>,
    /// An earlier step may be what makes its folder, or its program.
    comes_after_another: bool,
    follows_another: bool,
}

impl<'a> StepBuilder<'a> {
    pub(super) fn new(config: &'a Config) -> Self {
        let (packages, dotenv, made) = Default::default();
        Self { config, finder: NeedFinder::new(config), packages, dotenv, made }
    }

    /// `earlier` are the steps before it in the plan, and `extra` its arguments after `--`.
    pub(super) fn step(
        &mut self,
        placed: &Placed,
        earlier: &[Step],
        extra: &[OsString],
        warnings: &mut Vec<Problem>,
    ) -> Result<Step> {
        let Placed { declared, links, .. } = placed;
        let lenders = links.services.iter().copied().chain(links.owners(earlier));
        let mut slots = self.own_slots(declared);
        slots.extend(lenders.flat_map(|lender| &earlier[lender].needs).flat_map(Need::variables));
        let surroundings = Surroundings {
            slots,
            extra: extra.to_vec(),
            comes_after_another: !links.after.is_empty() || links.owner.is_some(),
            follows_another: links.follows.is_some(),
        };
        let key = (declared.name.clone(), surroundings);
        let made = self.made.remove(&key).unwrap_or_else(|| self.make(declared, &key.1));
        self.made.insert(key, made.clone());
        let step = Step { links: Links::clone(links), ..made? };
        warnings.extend(script_warnings::check_arguments(declared, extra.len())?);
        Ok(step)
    }

    /// In place of a step that is wrong, so that those after it can still be checked.
    pub(super) fn stand_in(&self, placed: &Placed) -> Step {
        Step {
            needs: self.unplaced_needs(placed.declared).collect(),
            links: placed.links.clone(),
            ..Step::default()
        }
    }

    /// None for a group.
    pub(super) fn as_typed(&mut self, declared: &DeclaredStep, extra: &[OsString]) -> Option<String> {
        match &declared.action {
            Action::Shell(lines) => Some(lines.join("\n")),
            _ => self.invocation(declared, extra).map(|invocation| command_line(invocation.words())),
        }
    }

    /// The step's command, with its variables unless they cannot be worked out here.
    pub(super) fn as_far_as_known(&mut self, declared: &DeclaredStep) -> Option<Invocation> {
        let (mut invocation, slots) = (self.invocation(declared, &[])?, self.own_slots(declared));
        let variables =
            self.variables(declared, &invocation, &slots).and_then(|mut variables| variables.all());
        invocation.env = set_here(&variables.unwrap_or_default());
        Some(invocation)
    }

    pub(super) fn give_needs(
        &mut self,
        step: &mut Step,
        wanted: &[DeclaredNeed],
        capacity: Option<DeclaredCapacity>,
        invocation: Option<&Invocation>,
    ) -> Result<()> {
        step.needs = self.finder.needs(wanted, capacity, invocation)?;
        step.request().check()?;
        step.shared_target =
            invocation.and_then(|invocation| self.finder.shared_target(&step.needs, invocation));
        step.warm_start = invocation.and_then(|invocation| self.finder.warm_start(invocation));
        step.measured = self.finder.measured(wanted, &step.needs, invocation);
        Ok(())
    }

    pub(super) fn jobserver(&self, command: &CargoCommand, for_make: bool) -> Option<Jobserver> {
        (!command.has_own_job_count()).then(|| Jobserver { cpus: self.config.cpus.count(), for_make })
    }

    fn make(&mut self, declared: &DeclaredStep, surroundings: &Surroundings) -> Result<Step> {
        let Surroundings { slots, extra, .. } = surroundings;
        let mut step = Step {
            name: Some(declared.name.clone()),
            label: declared.name.clone(),
            as_typed: self.as_typed(declared, extra),
            priority: declared.priority.unwrap_or(0),
            max_wait: declared.max_wait.or(Some(DEFAULT_MAX_WAIT)),
            max_run: declared.max_run,
            interactive: declared.interactive,
            ..Step::default()
        };
        let Some(mut invocation) = self.invocation(declared, extra) else { return Ok(step) };
        let mut variables = self.variables(declared, &invocation, slots)?;
        let values = variables.all()?;
        step.service = declared.service.as_ref().map(|service| service.plan(&mut variables)).transpose()?;
        invocation.env = set_here(&values);
        self.check_ready(declared, &invocation, surroundings)?;
        self.give_needs(&mut step, &declared.needs, None, Some(&invocation))?;
        refuse_slot_in_target(&step.needs, &invocation)
            .map_err(|problem| problem.at(declared.action_location.as_ref()))?;

        if let (Some(files), Project::File(file)) = (&declared.files, &self.config.project) {
            let is_npm = matches!(declared.action, Action::Npm(_));
            let scripts = if is_npm { self.packages.scripts(invocation.folder()) } else { Vec::new() };
            let given = Given {
                invocation: &invocation,
                extra,
                variables: &values,
                scripts,
                called_from: &self.config.here,
                slots,
            };
            step.tracked = files.plan(file, &declared.name, &given);
        }
        let is_cargo = matches!(declared.action, Action::Cargo(_));
        let borrows = declared.jobserver.unwrap_or(is_cargo && !command::is_run(&invocation.args));
        if is_cargo || borrows {
            let command = CargoCommand::of(&invocation);
            step.jobserver = self.jobserver(&command, !is_cargo).filter(|_| borrows);
            step.cargo_run = (is_cargo && command.is_run()).then_some(CargoRun::KeepsItsNeeds);
        }
        step.workspace = is_cargo.then_some(0);
        step.invocation = Some(invocation);
        Ok(step)
    }

    /// With no variables yet. None for a group.
    fn invocation(&mut self, declared: &DeclaredStep, extra: &[OsString]) -> Option<Invocation> {
        let root = self.config.root();
        let folder: PathBuf =
            declared.cwd.as_ref().map_or(root.into(), |(cwd, _)| root.join(cwd).components().collect());
        let words = |first: &[&str], rest: &[String]| {
            let given = first.iter().map(OsString::from).chain(rest.iter().map(OsString::from));
            given.chain(extra.iter().cloned()).collect()
        };
        let words = match &declared.action {
            Action::Group => return None,
            Action::Cargo(args) => words(&["cargo"], args),
            Action::Run(argv) => words(&[], argv),
            Action::Shell(lines) => words(&[SHELL, "-c", &shell_script(lines), &declared.name], &[]),
            Action::Npm(script) => self.packages.command(&folder, script, extra),
        };
        Some(Invocation::new(words, &folder))
    }

    fn variables<'v>(
        &mut self,
        declared: &'v DeclaredStep,
        invocation: &Invocation,
        slots: &'v BTreeSet<String>,
    ) -> Result<StepVariables<'v>>
    where
        'a: 'v,
    {
        let (top, own) = (&self.config.variables, &declared.variables);
        let top = (top, self.dotenv.read(self.config.root(), &top.dotenv)?);
        let own = (own, self.dotenv.read(invocation.folder(), &own.dotenv)?);
        Ok(StepVariables::new([top, own], slots, &self.config.here))
    }

    fn own_slots(&self, declared: &DeclaredStep) -> BTreeSet<String> {
        self.unplaced_needs(declared).flat_map(|need| need.variables()).collect()
    }

    /// Their places may depend on the step's variables, and those on their slots.
    fn unplaced_needs(&self, declared: &DeclaredStep) -> impl Iterator<Item = Need> {
        declared
            .needs
            .iter()
            .filter_map(|wanted| self.config.resource(&wanted.resource)?.need(wanted, &self.config.cpus).ok())
    }

    /// What an earlier step may make is left to the start.
    fn check_ready(
        &mut self,
        declared: &DeclaredStep,
        invocation: &Invocation,
        surroundings: &Surroundings,
    ) -> Result<()> {
        if let Err(problem) = preflight::check_folder(invocation.folder()) {
            return if surroundings.comes_after_another {
                Ok(())
            } else {
                Err(problem.at(declared.cwd.as_ref().map(|(_, location)| location)))
            };
        }
        let at_command = |problem: Problem| problem.at(declared.action_location.as_ref());
        if let Action::Npm(script) = &declared.action {
            self.packages.require(invocation.folder(), script).map_err(at_command)?;
        }
        let is_the_projects =
            lookup::has_folder(&invocation.program) || invocation.env.iter().any(|(name, _)| name == "PATH");
        let may_be_built =
            (surroundings.follows_another || surroundings.comes_after_another) && is_the_projects;
        if may_be_built { Ok(()) } else { preflight::check_program(invocation).map(drop).map_err(at_command) }
    }
}

/// Joins a list of scripts into one that gives each a shell of its own, and stops at the first failure.
///
/// A subshell would not do, because `set -e` has no effect in one that stands before `&&`. Stamps and job
/// keys hash the result, so even its white space must stay as it is.
fn shell_script(scripts: &[String]) -> String {
    if let [only] = scripts {
        return only.clone();
    }
    let mut commands: Vec<String> = scripts
        .iter()
        .map(|script| format!("{SHELL} -c ' {}\n' \"$0\" \"$@\"", script.replace('\'', r"'\''")))
        .collect();
    if let Some(last) = commands.last_mut() {
        last.insert_str(0, "exec ");
    }
    commands.join(" &&\n")
}

fn set_here(variables: &[(String, Option<Expanded>)]) -> Vec<(String, Expanded)> {
    variables.iter().filter_map(|(name, value)| Some((name.clone(), value.clone()?))).collect()
}

/// The folder must be known before the wait, and a slot is known only after it.
fn refuse_slot_in_target(needs: &[Need], invocation: &Invocation) -> Result<()> {
    let is_scoped = needs.iter().any(|need| need.resource.scope == AnyScope::Known(Scope::TargetDir));
    let moves_it = |(name, value): &&(String, Expanded)| {
        name.starts_with("CARGO_") && name.ends_with("_DIR") && value.has_slot()
    };
    match invocation.env.iter().find(moves_it).filter(|_| is_scoped) {
        Some((name, _)) => Err(Problem::new(format!(
            "`{name}` cannot depend on a slot, since a need has the scope `target-dir`"
        ))),
        None => Ok(()),
    }
}
