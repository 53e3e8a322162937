//! Turns one step instance into a `Step` of a plan.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ffi::OsString;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use super::calls::Values;
use super::layout::PlacedStep;
use super::needs::{NeedResolver, has_target_dir_scope, target_use};
use super::types::{self, CargoRun, Jobserver, Step, WarmStart, WatchedGlobs, WrapperSettings};
use super::{preflight, script_checks, service_reuse, step_values};
use crate::config::dotenv::DotenvFiles;
use crate::config::resource::DeclaredNeed;
use crate::config::tracking::RecipeInputs;
use crate::config::value::DeclaredCapacity;
use crate::config::variables::{GivenVariables, StepVariables};
use crate::config::{Action, Config, DeclaredStep, DeclaredWords, Probe, Project};
use crate::model::{BUILD, Need, Problem, Result};
use crate::process::{Expanded, Invocation, OUTCOME_VARIABLE, lookup};
use crate::tools::cargo::CargoInvocation;
use crate::tools::npm::package::Packages;
use crate::worktrees::{Port, WorktreeVariables};

pub(super) const DEFAULT_MAX_WAIT: Duration = Duration::from_secs(3600);

/// Builds the steps of one config, and caches the files and the answers from cargo that they share.
pub(super) struct StepBuilder<'a> {
    config: &'a Config,
    pub(super) resolver: NeedResolver<'a>,
    packages: Packages,
    dotenv: DotenvFiles,
    /// The steps that have been built so far, since `check` meets a step in every plan that has it.
    built: HashMap<StepInputs, Result<BuiltStep>>,
}

/// A step, together with what was learned about its command while it was built.
#[derive(Clone)]
pub(super) struct BuiltStep {
    pub(super) step: Step,
    /// The command of a `cargo` step. Other kinds of step have `None`.
    pub(super) cargo: Option<Rc<CargoInvocation>>,
}

/// Everything about an instance and its position that can change the step that is built for it.
#[derive(Clone, PartialEq, Eq, Hash)]
struct StepInputs {
    /// The step's index among the declared steps.
    declared: usize,
    values: Rc<Values>,
    extra_args: Vec<OsString>,
    /// The variables whose values are known only when the step starts, such as `MARSHAL_SLOT_*`.
    slot_variables: BTreeSet<String>,
    /// The ports of its services, and of the steps that it cleans up after.
    other_ports: Vec<Port>,
    /// Whether it depends on a step or cleans up after one. That step may create its folder or its program.
    has_prerequisite: bool,
    /// Whether it follows another step on the command line. That step may create its program.
    follows_another: bool,
}

impl<'a> StepBuilder<'a> {
    pub(super) fn new(config: &'a Config) -> Self {
        Self {
            config,
            resolver: NeedResolver::new(config),
            packages: Packages::default(),
            dotenv: DotenvFiles::new(config.on_slow_file.clone()),
            built: HashMap::new(),
        }
    }

    /// Builds the step for `placed`. The `earlier` steps are those before it in the plan.
    pub(super) fn build(
        &mut self,
        placed: &PlacedStep,
        extra_args: &[OsString],
        earlier: &[Step],
    ) -> Result<BuiltStep> {
        let PlacedStep { instance, declared, values, links, .. } = placed;
        // A step also sees the slots and the ports of its services, and of the steps that it cleans up after.
        let mut slot_variables = self.own_slot_variables(declared);
        let mut other_ports = Vec::new();
        for index in links.services.iter().copied().chain(links.cleaned_up_steps(earlier)) {
            slot_variables.extend(earlier[index].needs.iter().flat_map(Need::variables));
            other_ports.extend(earlier[index].ports.iter().cloned());
        }
        if links.cleans_up_after.is_some() {
            slot_variables.insert(OUTCOME_VARIABLE.to_owned());
        }
        let inputs = StepInputs {
            declared: instance.call.declared,
            values: values.clone(),
            extra_args: extra_args.to_vec(),
            slot_variables,
            other_ports,
            has_prerequisite: !links.after.is_empty() || links.cleans_up_after.is_some(),
            follows_another: links.follows.is_some(),
        };
        let result = self.built.remove(&inputs).unwrap_or_else(|| self.build_uncached(declared, &inputs));
        self.built.insert(inputs, result.clone());
        let mut built = result?;
        built.step.links = links.clone();
        if declared.service.as_ref().is_some_and(|service| service.is_reusable) {
            service_reuse::make_reusable(
                &mut built.step,
                declared,
                earlier,
                &self.resolver.worktree.place()?,
            )?;
        }
        // A step may run what the steps before it have built. A group only passes their folders on.
        for before in
            links.after.iter().map(|&index| &earlier[index]).filter(|before| before.service.is_none())
        {
            built.step.add_shared_targets(before.shared_targets.iter().cloned());
        }
        Ok(built)
    }

    /// Returns a substitute for a step that cannot be built, so that the steps after it can still be checked.
    pub(super) fn placeholder(&mut self, placed: &PlacedStep) -> Step {
        Step {
            needs: self.unscoped_needs(placed.declared).collect(),
            ports: self.ports(&placed.declared.needs).unwrap_or_default(),
            links: placed.links.clone(),
            ..Step::default()
        }
    }

    /// Returns the step's command as a person would type it, or `None` for a group.
    pub(super) fn as_typed(&mut self, declared: &DeclaredStep) -> Option<String> {
        let invocation = self.shown_invocation(declared, &BTreeMap::new(), &[])?;
        Some(types::as_typed(&invocation.scripts, &shown_words(&invocation)))
    }

    /// Returns the step's command outside any plan. It has no variables if they cannot be worked out there.
    pub(super) fn standalone_command(&mut self, declared: &DeclaredStep) -> Option<CargoInvocation> {
        let params = step_values::variables(declared, &Values::new());
        let mut invocation = self.shown_invocation(declared, &params, &[])?;
        let slot_variables = self.own_slot_variables(declared);
        let worktree_variables = self.resolver.worktree.variables([]).ok()?;
        let given = self.given_variables(&worktree_variables, &params);
        let values = self
            .variables(declared, &invocation, &slot_variables, given)
            .and_then(|mut variables| expand(declared, &mut invocation, &mut variables, &[]));
        invocation.env = variables_with_values(&values.unwrap_or_default());
        Some(CargoInvocation::new(invocation))
    }

    /// Gives the step its needs, and the settings that follow from them and from its command.
    pub(super) fn add_needs(
        &mut self,
        step: &mut Step,
        declared_needs: &[DeclaredNeed],
        capacity: Option<DeclaredCapacity>,
        command: Option<&CargoInvocation>,
    ) -> Result<()> {
        step.needs = self.resolver.resolve(declared_needs, capacity, command)?;
        step.request().check()?;
        if let Some(command) = command {
            step.add_shared_targets(self.resolver.shared_targets(&step.needs, command));
            if !step.shared_targets.is_empty() {
                step.target_use = target_use(command);
            }
            step.warm_start = WarmStart::of(self.config);
            step.is_quiet = command.is_quiet();
            step.builds = command.may_build() || step.needs.iter().any(|need| need.name() == BUILD);
        }
        step.measured = self.resolver.measured(declared_needs, &step.needs, command);
        if step.paced().is_some() || step.warm_start.is_some() {
            step.users_wrapper = command.map_or(Some(WrapperSettings::default()), WrapperSettings::of);
        }
        Ok(())
    }

    /// Gives the step its own ports, and the variables for those, for `other_ports` and for its worktree's name.
    pub(super) fn add_ports(
        &mut self,
        step: &mut Step,
        needs: &[DeclaredNeed],
        other_ports: &[Port],
    ) -> Result<()> {
        step.ports = self.ports(needs)?;
        step.worktree_variables = self.resolver.worktree.variables(other_ports.iter().chain(&step.ports))?;
        Ok(())
    }

    fn ports(&mut self, needs: &[DeclaredNeed]) -> Result<Vec<Port>> {
        self.resolver.worktree.ports(needs.iter().map(|need| need.resource.as_str()))
    }

    /// Returns the jobserver for a command that may borrow CPUs, unless it has its own number of jobs.
    pub(super) fn jobserver(&self, command: &CargoInvocation) -> Option<Jobserver> {
        if command.has_own_job_count() {
            tracing::debug!("no CPUs are lent, because the command has its own number of jobs");
            return None;
        }
        Some(Jobserver { cpus: self.config.cpus.count(), for_make: false })
    }

    fn build_uncached(&mut self, declared: &DeclaredStep, inputs: &StepInputs) -> Result<BuiltStep> {
        let StepInputs { slot_variables, extra_args, .. } = inputs;
        script_checks::refuse_dropped_arguments(declared, extra_args.len())?;
        script_checks::refuse_lost_change(declared)?;
        let label = step_values::label(declared, &inputs.values);
        let mut step = Step {
            name: Some(declared.name.clone()),
            is_labelled_by_command_line: label != declared.name,
            label,
            params: step_values::own(declared, &inputs.values),
            retries: declared.retries,
            priority: declared.priority.unwrap_or(0),
            max_wait: declared.max_wait.or(Some(DEFAULT_MAX_WAIT)),
            max_run: declared.max_run,
            interactive: declared.interactive,
            ..Step::default()
        };
        let params = step_values::variables(declared, &inputs.values);
        let Some(mut invocation) = self.shown_invocation(declared, &params, extra_args) else {
            return Ok(BuiltStep { step, cargo: None });
        };
        step.shown_words = shown_words(&invocation);
        self.add_ports(&mut step, &declared.needs, &inputs.other_ports)?;
        step.had_folder = invocation.folder().is_dir();
        let given = self.given_variables(&step.worktree_variables, &params);
        let mut variables = self.variables(declared, &invocation, slot_variables, given)?;
        let values = expand(declared, &mut invocation, &mut variables, extra_args)?;
        invocation.env = variables_with_values(&values);
        if let Some(service) = &declared.service {
            step.service = Some(service.plan(&mut variables, &invocation)?);
        }
        if let Some(Probe::Run(probe)) = step.probe() {
            preflight::check_interpreters(probe)
                .map_err(|problem| problem.at(declared.action_location.as_ref()))?;
        }
        self.check_can_start(declared, &invocation, inputs)?;
        let command = CargoInvocation::new(invocation.clone());
        step.invocation = Some(invocation.clone());
        self.add_needs(&mut step, &declared.needs, None, Some(&command))?;
        refuse_slot_in_target(&step.needs, &invocation)
            .map_err(|problem| problem.at(declared.action_location.as_ref()))?;

        if let Some(files) = &declared.files {
            let sources = if files.has_sources() { files.sources.clone() } else { Vec::new() };
            step.watched = WatchedGlobs { sources, outputs: files.outputs.clone() };
        }
        // A service is never skipped.
        if let (Some(files), Project::File(file), None) =
            (&declared.files, &self.config.project, &step.service)
        {
            let has_variables = declared.action.words().is_some_and(DeclaredWords::has_variables);
            let is_npm = matches!(declared.action, Action::Npm(_));
            let scripts = if is_npm { self.packages.scripts(invocation.folder()) } else { Vec::new() };
            let given = RecipeInputs {
                invocation: &invocation,
                extra: if has_variables { &invocation.args } else { extra_args },
                variables: &values,
                scripts,
                from_marshal: self.given_variables(&step.worktree_variables, &params),
                slots: slot_variables,
            };
            step.outputs = files.outputs.clone();
            step.tracked = files.plan(file, &declared.name, &given);
        }

        let is_cargo_step = matches!(declared.action, Action::Cargo(_));
        if declared.jobserver.unwrap_or(is_cargo_step && !command.is_typed_as_run()) {
            step.jobserver =
                self.jobserver(&command).map(|jobserver| Jobserver { for_make: !is_cargo_step, ..jobserver });
        }
        if !is_cargo_step {
            return Ok(BuiltStep { step, cargo: None });
        }
        if command.is_run() {
            step.cargo_run = Some(CargoRun::KeepsItsNeeds);
        }
        Ok(BuiltStep { step, cargo: Some(Rc::new(command)) })
    }

    /// Returns the step's command before any variable but its `params` is expanded, or `None` for a group.
    fn shown_invocation(
        &mut self,
        declared: &DeclaredStep,
        params: &BTreeMap<String, String>,
        extra_args: &[OsString],
    ) -> Option<Invocation> {
        let root = self.config.root();
        let folder: PathBuf = match &declared.cwd {
            Some((cwd, _)) => root.join(cwd).components().collect(),
            None => root.into(),
        };
        let words = match &declared.action {
            Action::Group => return None,
            Action::Cargo(args) => [vec!["cargo".into()], args.shown(params, extra_args)].concat(),
            Action::Run(words) => words.shown(params, extra_args),
            Action::Shell(scripts) => {
                return Some(Invocation::for_scripts(scripts, &declared.name, extra_args, &folder));
            }
            Action::Npm(script) => self.packages.command(&folder, script, extra_args),
        };
        Some(Invocation::new(words, &folder))
    }

    fn variables<'v>(
        &mut self,
        declared: &'v DeclaredStep,
        invocation: &Invocation,
        slot_variables: &'v BTreeSet<String>,
        given: GivenVariables<'v>,
    ) -> Result<StepVariables<'v>>
    where
        'a: 'v,
    {
        let shared = &self.config.variables;
        let shared_dotenv = self.dotenv.read(self.config.root(), &shared.dotenv)?;
        let own_dotenv = self.dotenv.read(invocation.folder(), &declared.variables.dotenv)?;
        let layers = [(shared, shared_dotenv), (&declared.variables, own_dotenv)];
        Ok(StepVariables::new(layers, slot_variables, given))
    }

    fn given_variables<'v>(
        &self,
        worktree: &'v WorktreeVariables,
        params: &'v BTreeMap<String, String>,
    ) -> GivenVariables<'v>
    where
        'a: 'v,
    {
        GivenVariables { called_from: &self.config.here, root: self.config.root(), worktree, params }
    }

    fn own_slot_variables(&self, declared: &DeclaredStep) -> BTreeSet<String> {
        self.unscoped_needs(declared).flat_map(|need| need.variables()).collect()
    }

    /// Returns the step's needs with their scopes unresolved. A scope may depend on the step's variables, and
    /// those may depend on the slots of these very needs.
    fn unscoped_needs(&self, declared: &DeclaredStep) -> impl Iterator<Item = Need> {
        declared
            .needs
            .iter()
            .filter_map(|wanted| self.config.resource(&wanted.resource)?.need(wanted, &self.config.cpus).ok())
    }

    /// Checks the step's folder, script and program. One that an earlier step may create is checked only when
    /// the step starts.
    fn check_can_start(
        &mut self,
        declared: &DeclaredStep,
        invocation: &Invocation,
        inputs: &StepInputs,
    ) -> Result<()> {
        match preflight::check_folder(invocation.folder()) {
            Ok(()) => {}
            Err(_) if inputs.has_prerequisite => return Ok(()),
            Err(problem) => return Err(problem.at(declared.cwd.as_ref().map(|(_, location)| location))),
        }
        let at_command = |problem: Problem| problem.at(declared.action_location.as_ref());
        if let Action::Npm(script) = &declared.action {
            self.packages.require_script(invocation.folder(), script).map_err(at_command)?;
        }
        let may_be_in_project =
            lookup::has_folder(&invocation.program) || invocation.env.iter().any(|(name, _)| name == "PATH");
        let may_be_built_first = may_be_in_project && (inputs.follows_another || inputs.has_prerequisite);
        let is_stand_in = step_values::lacks_any(declared, &inputs.values)
            && matches!(&declared.action, Action::Run(words) if words.first_literal().is_none());
        if !may_be_built_first && !is_stand_in {
            preflight::check_program(invocation).map_err(at_command)?;
        }
        Ok(())
    }
}

fn shown_words(invocation: &Invocation) -> Vec<OsString> {
    if invocation.is_script() { Vec::new() } else { invocation.words().map(OsString::from).collect() }
}

/// Expands the variables in the command's words, and returns the step's variables.
fn expand(
    declared: &DeclaredStep,
    invocation: &mut Invocation,
    variables: &mut StepVariables,
    extra_args: &[OsString],
) -> Result<Vec<(String, Option<Expanded>)>> {
    let values = variables.expand_all()?;
    let Some(words) = declared.action.words() else { return Ok(values) };
    invocation.args = words.expand(variables, extra_args)?;
    if matches!(declared.action, Action::Run(_)) {
        invocation.program = invocation.args.remove(0);
    }
    // Marshal must know the program, and what cargo will build, before the step waits.
    let cargos_own = invocation.args.iter().take_while(|word| invocation.is_cargo() && *word != "--");
    if cargos_own.chain([&invocation.program]).any(|word| Expanded::from_word(word).is_some()) {
        return Err(Problem::new(
            "a slot number or an outcome cannot be in a program's name, or in cargo's own arguments",
        )
        .help("it may follow a `--`; otherwise use `shell`")
        .at(declared.action_location.as_ref()));
    }
    Ok(values)
}

/// Leaves out the variables for which the caller's value wins, since the command inherits those.
fn variables_with_values(variables: &[(String, Option<Expanded>)]) -> Vec<(String, Expanded)> {
    variables.iter().filter_map(|(name, value)| Some((name.clone(), value.clone()?))).collect()
}

/// The target folder must be known before the step waits for it, but a slot is known only after the wait.
fn refuse_slot_in_target(needs: &[Need], invocation: &Invocation) -> Result<()> {
    if !needs.iter().any(has_target_dir_scope) {
        return Ok(());
    }
    for (name, value) in &invocation.env {
        if name.starts_with("CARGO_") && name.ends_with("_DIR") && value.has_placeholder() {
            return Err(Problem::new(format!(
                "`{name}` cannot depend on a slot number, since a need has the scope `target-dir`"
            )));
        }
    }
    Ok(())
}
