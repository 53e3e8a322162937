//! Turns a config and a command line into a plan.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::cargo::{self, CargoCommand};
use super::graph::Walk;
use super::needs::{self, NeedFinder};
use super::npm::Packages;
use super::plan::{SHELL, command_line};
use super::resource::{DeclaredNeed, DeclaredResource};
use super::side_by_side::{mark_lone_steps, number_workspaces};
use super::value::DeclaredCapacity;
use super::{Action, CargoRun, Config, DeclaredStep, Invocation, Jobserver, Plan, Step, readiness, script};
use crate::model::{BUILD, Limits, Problem, Resource, Result, Scope};
use crate::process::lookup;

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
    finder: NeedFinder<'a>,
    packages: Packages,
    /// Of what has been planned or checked so far.
    pub(crate) warnings: Vec<Problem>,
}

impl<'a> Planner<'a> {
    pub(crate) fn new(config: &'a Config, overrides: Overrides) -> Self {
        Self {
            config,
            overrides,
            finder: NeedFinder::new(config),
            packages: Packages::default(),
            warnings: Vec::new(),
        }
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
                // On one line, `;` may well be chosen over `&&`, which is no reason to warn at every run.
                let has_lines = matches!(&source.action, Action::Shell(text) if text.trim().contains('\n'));
                self.warnings.extend(has_lines.then(|| script::hidden_failure(source)).flatten());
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
        // With no step to make way for, nothing needs to know when it has compiled.
        steps.iter_mut().filter(|step| step.alone).for_each(|step| step.cargo_run = None);
        Ok(self.plan(names.join(" "), names.to_vec(), steps))
    }

    /// Finds what would stop this one step from starting.
    pub(crate) fn check(&mut self, declared: &DeclaredStep) -> Result<()> {
        self.warnings.extend(script::hidden_failure(declared));
        self.step(declared, &[], false).map(drop)
    }

    /// What the step runs, as one would type it. None for a group.
    pub(crate) fn command_of(&mut self, declared: &DeclaredStep) -> Option<String> {
        match &declared.action {
            Action::Shell(script) => Some(script.clone()),
            _ => self.invocation(declared, &[]).map(|invocation| command_line(invocation.words())),
        }
    }

    /// One command, with the needs that `--resource NAME[=N]` flags and a `--capacity` ask for.
    pub(crate) fn command(
        &mut self,
        flags: &[String],
        capacity: Option<DeclaredCapacity>,
        words: &[OsString],
    ) -> Result<Plan> {
        let invocation = invocation(words.to_vec(), &self.config.here, Vec::new());
        let wanted = self.flagged(flags, capacity)?;
        let step = self.wrapping(command_line(invocation.words()), &wanted, capacity, invocation)?;
        Ok(self.plan(step.label.clone(), Vec::new(), vec![step]))
    }

    /// A plain cargo command that the shim caught. It waits for as long as it must.
    pub(crate) fn shimmed(&mut self, real_cargo: &Path, args: &[OsString]) -> Result<Plan> {
        let invocation = invocation([&[real_cargo.into()], args].concat(), &self.config.here, Vec::new());
        let wanted = DeclaredNeed { resource: BUILD.to_owned(), ..DeclaredNeed::default() };
        let as_typed = command_line(["cargo".as_ref()].into_iter().chain(invocation.words().skip(1)));
        let command = CargoCommand::of(&invocation);
        let step = Step {
            max_wait: None,
            is_shimmed: true,
            jobserver: self.jobserver(&command, false),
            cargo_run: command.is_run().then_some(CargoRun::FreesItsNeeds),
            ..self.wrapping(as_typed, &[wanted], None, invocation.clone())?
        };
        Ok(self.plan(step.label.clone(), Vec::new(), vec![step]))
    }

    /// A step with those needs and no command, to ask what it would wait for.
    pub(crate) fn any_command(
        &mut self,
        flags: &[String],
        capacity: Option<DeclaredCapacity>,
    ) -> Result<Step> {
        let wanted = self.flagged(flags, capacity)?;
        let mut step = self.empty_step(&DeclaredStep::default());
        self.give_needs(&mut step, &wanted, capacity, None)?;
        Ok(step)
    }

    fn flagged(&mut self, flags: &[String], capacity: Option<DeclaredCapacity>) -> Result<Vec<DeclaredNeed>> {
        if capacity.is_some() && flags.len() != 1 {
            return Err(Problem::new("`--capacity` goes with exactly one `--resource`"));
        }
        let wanted: Vec<DeclaredNeed> =
            flags.iter().map(|flag| needs::flagged(self.config, flag)).collect::<Result<_>>()?;
        self.warnings.extend(wanted.iter().filter_map(|one| needs::misspelling(self.config, &one.resource)));
        Ok(wanted)
    }

    fn give_needs(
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
        step.measured = self.finder.measured(wanted, &step.needs, invocation);
        Ok(())
    }

    /// A resource and its limits as seen from the project, whether declared or not.
    pub(crate) fn resource(&mut self, name: &str) -> Result<(Resource, Limits)> {
        let declared = self.config.resource(name).cloned().unwrap_or_else(|| DeclaredResource::named(name));
        // A target folder is a command's, and the project's own folder may be no cargo workspace.
        let mut limits = declared.limits(&self.config.cpus);
        let is_of_a_command = declared.scope() == Scope::TargetDir || limits.min_free.disk.is_some();
        let invocation = if is_of_a_command { self.first_command_needing(name) } else { None };
        self.finder.place_min_free(&mut limits, invocation.as_ref());
        Ok((self.finder.places(&declared, invocation.as_ref())?.0, limits))
    }

    fn first_command_needing(&mut self, resource: &str) -> Option<Invocation> {
        let needs_it = |step: &&DeclaredStep| step.needs.iter().any(|wanted| wanted.resource == resource);
        self.invocation(self.config.steps().ok()?.iter().find(needs_it)?, &[])
    }

    fn plan(&mut self, label: String, named: Vec<String>, steps: Vec<Step>) -> Plan {
        Plan {
            label: self.overrides.label.clone().unwrap_or(label),
            named,
            steps,
            keep_going: self.overrides.keep_going,
            warnings: std::mem::take(&mut self.warnings),
        }
    }

    /// The step of a command that has the terminal to itself.
    fn wrapping(
        &mut self,
        label: String,
        wanted: &[DeclaredNeed],
        capacity: Option<DeclaredCapacity>,
        invocation: Invocation,
    ) -> Result<Step> {
        let mut step = Step {
            label: self.overrides.label.clone().unwrap_or(label),
            interactive: true,
            alone: true,
            ..self.empty_step(&DeclaredStep::default())
        };
        self.give_needs(&mut step, wanted, capacity, Some(&invocation))?;
        readiness::check_program(&invocation)?;
        Ok(Step { invocation: Some(invocation), ..step })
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
        let Some(invocation) = self.invocation(declared, extra) else { return Ok(step) };
        self.check_ready(declared, &invocation, follows_another)?;
        self.warnings.extend(script::require_arguments(declared, extra.len())?);
        self.give_needs(&mut step, &declared.needs, None, Some(&invocation))?;

        let is_cargo = matches!(declared.action, Action::Cargo(_));
        let borrows = declared.jobserver.unwrap_or(is_cargo && !cargo::is_run(&invocation.args));
        if is_cargo || borrows {
            let command = CargoCommand::of(&invocation);
            step.jobserver = self.jobserver(&command, !is_cargo).filter(|_| borrows);
            step.cargo_run = (is_cargo && command.is_run()).then_some(CargoRun::KeepsItsNeeds);
        }
        step.workspace = is_cargo.then_some(0);
        step.interactive = declared.interactive;
        step.invocation = Some(invocation);
        Ok(step)
    }

    /// None for a group.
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
            Action::Shell(script) => words(&[SHELL, "-c", script, &declared.name], &[]),
            Action::Npm(script) => self.packages.command(&folder, script, extra),
        };
        Some(invocation(words, &folder, declared.env.clone()))
    }

    fn jobserver(&self, command: &CargoCommand, for_make: bool) -> Option<Jobserver> {
        (!command.has_own_job_count()).then(|| Jobserver { cpus: self.config.cpus.count(), for_make })
    }

    /// An earlier step may be what makes a later one's folder or program, so those are left to the start.
    fn check_ready(
        &mut self,
        declared: &DeclaredStep,
        invocation: &Invocation,
        follows_another: bool,
    ) -> Result<()> {
        if let Err(problem) = readiness::check_folder(invocation.folder()) {
            return if declared.after.is_empty() {
                Err(problem.at(declared.cwd.as_ref().map(|(_, location)| location)))
            } else {
                Ok(())
            };
        }
        let at_command = |problem: Problem| problem.at(declared.action_location.as_ref());
        if let Action::Npm(script) = &declared.action {
            self.packages.require(invocation.folder(), script).map_err(at_command)?;
        }
        let is_the_projects =
            lookup::has_folder(&invocation.program) || declared.env.iter().any(|(name, _)| name == "PATH");
        let may_be_built = (follows_another || !declared.after.is_empty()) && is_the_projects;
        if may_be_built { Ok(()) } else { readiness::check_program(invocation).map(drop).map_err(at_command) }
    }
}

fn invocation(mut words: Vec<OsString>, folder: &Path, env: Vec<(String, String)>) -> Invocation {
    let program = if words.is_empty() { OsString::new() } else { words.remove(0) };
    Invocation { program, args: words, cwd: folder.into(), env }
}
