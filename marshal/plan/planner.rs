//! Turns a config and a command line into a plan.

use std::collections::HashSet;
use std::ffi::OsString;
use std::time::Duration;

use super::concurrency::{mark_company, number_workspaces};
use super::layout::{Layout, Placed};
use super::script_warnings::Scripts;
use super::step_builder::{DEFAULT_MAX_WAIT, StepBuilder};
use super::types::{CargoRun, OnFailure, Plan, Step, WarmStart};
use super::{needs, preflight, script_warnings, service_dependents};
use crate::config::resource::{DeclaredNeed, DeclaredResource};
use crate::config::shim_rules::Terms;
use crate::config::tracking::DeclaredFiles;
use crate::config::value::DeclaredCapacity;
use crate::config::{Action, Config, DeclaredStep};
use crate::model::{AnyScope, Limits, Problem, Resource, Result, Scope};
use crate::process::Invocation;
use crate::process::invocation::command_line;
use crate::tools::cargo::command::CargoCommand;

/// Flags, which win over what a step says.
#[derive(Debug, Clone, Default)]
pub(crate) struct Overrides {
    pub(crate) label: Option<String>,
    pub(crate) priority: Option<i32>,
    pub(crate) max_wait: Option<Duration>,
    pub(crate) max_run: Option<Duration>,
    pub(crate) on_failure: OnFailure,
    pub(crate) force: bool,
}

pub(crate) struct Planner<'a> {
    config: &'a Config,
    overrides: Overrides,
    maker: StepBuilder<'a>,
    /// Of what has been planned or checked so far.
    pub(crate) warnings: Vec<Problem>,
}

impl<'a> Planner<'a> {
    pub(crate) fn new(config: &'a Config, overrides: Overrides) -> Self {
        Self { config, overrides, maker: StepBuilder::new(config), warnings: Vec::new() }
    }

    /// The named steps, each after all that it waits for. `extra` goes to the one step named.
    pub(crate) fn steps(&mut self, names: &[String], extra: &[OsString]) -> Result<Plan> {
        let declared = self.config.steps()?;
        let mut layout = Layout::new(declared);
        let find = |name: &String| layout.find(name).ok_or_else(|| self.config.unknown_step(name, declared));
        let named: Vec<usize> = names.iter().map(find).collect::<Result<_>>()?;
        if !extra.is_empty() && !matches!(named[..], [only] if declared[only].action != Action::Group) {
            return Err(Problem::new(
                "the arguments after `--` need exactly one step with a command to go to",
            ));
        }
        let placed = layout.of(named)?;
        let mut steps: Vec<Step> = Vec::new();
        for one in &placed {
            let step =
                self.maker.step(one, &steps, if one.is_named { extra } else { &[] }, &mut self.warnings)?;
            self.warnings.extend(script_warnings::hidden_failure(one.declared, Scripts::MultiLine));
            self.warnings.extend(script_warnings::lost_change(one.declared));
            steps.push(step);
        }
        number_workspaces(&mut steps);
        connect(&mut steps, &placed)?;
        for (step, one) in steps.iter_mut().zip(&placed) {
            self.overrides.apply(step);
            if let Some(label) = &self.overrides.label {
                let is_the_one = names.len() == 1 && one.is_named;
                step.label = if is_the_one { label.clone() } else { format!("{label}: {}", step.label) };
            }
        }
        // With no step to make way for, nothing needs to know when it has compiled.
        steps
            .iter_mut()
            .filter(|step| step.alone && step.service.is_none())
            .for_each(|step| step.cargo_run = None);
        self.plan(names.join(" "), names.to_vec(), steps)
    }

    /// Finds what would stop any step from starting, in each place where the file has it run.
    pub(crate) fn check(&mut self) -> Result<Vec<Problem>> {
        let declared = self.config.steps()?;
        self.warnings.extend(self.config.variables.warnings());
        self.warnings.extend(self.config.missing_server());
        self.warnings.extend(self.config.unknown_exceptions());
        for step in declared {
            self.warnings.extend(
                script_warnings::hidden_failure(step, Scripts::All)
                    .into_iter()
                    .chain(script_warnings::lost_change(step)),
            );
            self.warnings.extend(
                step.variables.warnings().chain(step.files.as_ref().and_then(DeclaredFiles::lack_of_sources)),
            );
        }
        let inner: HashSet<&String> =
            declared.iter().flat_map(DeclaredStep::other_steps).map(|(name, _)| name).collect();
        let (mut layout, mut problems) = (Layout::new(declared), Vec::new());
        for (outermost, _) in declared.iter().enumerate().filter(|(_, step)| !inner.contains(&step.name)) {
            let found = layout
                .of(vec![outermost])
                .map_or_else(|problem| vec![problem], |placed| self.problems_of(&placed));
            problems.extend(found);
        }
        let mut told = HashSet::new();
        problems.retain(|problem| {
            told.insert((problem.message.clone(), problem.location.as_ref().map(|at| at.span.clone())))
        });
        Ok(problems)
    }

    fn problems_of(&mut self, placed: &[Placed]) -> Vec<Problem> {
        let (mut steps, mut problems) = (Vec::new(), Vec::new());
        for one in placed {
            match self.maker.step(one, &steps, &[], &mut self.warnings) {
                Ok(step) => steps.push(step),
                Err(problem) => {
                    problems.push(problem);
                    steps.push(self.maker.stand_in(one));
                }
            }
        }
        if problems.is_empty() && steps.iter().any(|step| step.service.is_some()) {
            problems.extend(connect(&mut steps, placed).err());
        }
        problems
    }

    /// What the step runs, as one would type it. None for a group.
    pub(crate) fn command_of(&mut self, declared: &DeclaredStep) -> Option<String> {
        self.maker.as_typed(declared, &[])
    }

    /// One command, with the needs that `--resource NAME[=N]` flags and a `--capacity` ask for.
    pub(crate) fn command(
        &mut self,
        flags: &[String],
        capacity: Option<DeclaredCapacity>,
        words: &[OsString],
    ) -> Result<Plan> {
        let invocation = Invocation::new(words.to_vec(), &self.config.here);
        let wanted = self.flagged(flags, capacity)?;
        let step = self.wrapping(command_line(invocation.words()), &wanted, capacity, invocation)?;
        self.plan(step.label.clone(), Vec::new(), vec![step])
    }

    /// It waits for as long as it must.
    pub(crate) fn shimmed(
        &mut self,
        program: &str,
        invocation: Invocation,
        runs_a_program: bool,
        terms: Terms,
    ) -> Result<Plan> {
        let wanted = terms.needs.unwrap_or_else(|| vec![DeclaredNeed::of_build()]);
        let as_typed = command_line([program.as_ref()].into_iter().chain(invocation.words().skip(1)));
        let cargo = (program == "cargo").then(|| CargoCommand::of(&invocation));
        let step = Step {
            priority: terms.priority,
            max_wait: None,
            is_shimmed: true,
            jobserver: cargo.and_then(|command| self.maker.jobserver(&command, false)),
            cargo_run: runs_a_program.then_some(CargoRun::FreesItsNeeds),
            ..self.wrapping(as_typed, &wanted, None, invocation.clone())?
        };
        self.plan(step.label.clone(), Vec::new(), vec![step])
    }

    /// Of a typed command inside a step, which takes no turn of its own.
    pub(crate) fn warm_start(&mut self, invocation: &Invocation) -> Option<WarmStart> {
        self.maker.finder.warm_start(invocation)
    }

    /// A step with those needs and no command, to ask what it would wait for.
    pub(crate) fn any_command(
        &mut self,
        flags: &[String],
        capacity: Option<DeclaredCapacity>,
    ) -> Result<Step> {
        let wanted = self.flagged(flags, capacity)?;
        let mut step = self.empty_step();
        self.maker.give_needs(&mut step, &wanted, capacity, None)?;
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

    /// A resource and its limits as seen from the project, whether declared or not.
    pub(crate) fn resource(&mut self, name: &str) -> Result<(Resource, Limits)> {
        let declared = self.config.resource(name).cloned().unwrap_or_else(|| DeclaredResource::named(name));
        // A target folder is a command's, and the project's own folder may be no cargo workspace.
        let mut limits = declared.limits(&self.config.cpus);
        let is_of_a_command =
            *declared.scope() == AnyScope::Known(Scope::TargetDir) || limits.min_free.disk.is_some();
        let invocation = if is_of_a_command { self.first_command_needing(name) } else { None };
        self.maker.finder.place_min_free(&mut limits, invocation.as_ref());
        Ok((self.maker.finder.places(&declared, invocation.as_ref())?.0, limits))
    }

    fn first_command_needing(&mut self, resource: &str) -> Option<Invocation> {
        let needs_it = |step: &&DeclaredStep| step.needs.iter().any(|wanted| wanted.resource == resource);
        self.maker.as_far_as_known(self.config.steps().ok()?.iter().find(needs_it)?)
    }

    fn plan(&mut self, label: String, named: Vec<String>, steps: Vec<Step>) -> Result<Plan> {
        Ok(Plan {
            server: self.config.server_for(steps.iter().flat_map(|step| &step.needs))?,
            label: self.overrides.label.clone().unwrap_or(label),
            named,
            steps,
            on_failure: self.overrides.on_failure,
            force: self.overrides.force,
            called_from: self.config.here.clone().into(),
            warnings: std::mem::take(&mut self.warnings),
        })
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
            ..self.empty_step()
        };
        self.maker.give_needs(&mut step, wanted, capacity, Some(&invocation))?;
        preflight::check_program(&invocation)?;
        Ok(Step { as_typed: Some(command_line(invocation.words())), invocation: Some(invocation), ..step })
    }

    /// With its priority and time limits alone.
    fn empty_step(&self) -> Step {
        let mut step = Step { max_wait: Some(DEFAULT_MAX_WAIT), ..Step::default() };
        self.overrides.apply(&mut step);
        step
    }
}

impl Overrides {
    fn apply(&self, step: &mut Step) {
        step.priority = self.priority.unwrap_or(step.priority);
        // The flags are about the work. They neither call off its clean-up nor cut its service short.
        step.max_wait = self.max_wait.filter(|_| !step.is_clean_up()).or(step.max_wait);
        step.max_run = self.max_run.filter(|_| step.users().is_empty() || step.is_kept()).or(step.max_run);
    }
}

/// Gives the steps what depends on the whole plan.
fn connect(steps: &mut [Step], placed: &[Placed]) -> Result<()> {
    service_dependents::find_users(steps, placed);
    mark_company(steps);
    service_dependents::check_room(steps, placed)
}
