//! Expands the requested steps into every step instance that will run, in order, with what each waits for.
//!
//! Equal calls run once in each context, and each `finally` is a context of its own. Its steps stand directly
//! behind the step that they clean up after.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::flow::{Flow, reachable};
use super::instance::{Context, StepCall, StepInstance};
use super::types::Links;
use crate::config::{Action, DeclaredStep, graph};
use crate::model::{Location, Problem, Result};

const MAX_STEPS: usize = 4096;

/// A step instance at its position in a plan.
pub(super) struct PlacedStep<'a> {
    pub(super) instance: StepInstance<'a>,
    pub(super) declared: &'a DeclaredStep,
    pub(super) links: Links,
    /// Whether the command line asks for this very instance.
    pub(super) is_requested: bool,
}

/// Lays out plans for one list of declared steps.
pub(super) struct Layout<'a> {
    steps: &'a [DeclaredStep],
    by_name: HashMap<&'a str, usize>,
    /// The plan that is being laid out.
    placed: Vec<PlacedStep<'a>>,
    /// The index of each instance in `placed`.
    indexes: BTreeMap<StepInstance<'a>, usize>,
}

/// One entry of a `sequence`.
struct SequenceEntry<'a> {
    call: StepCall<'a>,
    /// The previous entry, or for the first entry the `after` of the step that has the sequence.
    preceded_by: Vec<StepCall<'a>>,
    location: &'a Location,
}

impl<'a> Layout<'a> {
    pub(super) fn new(steps: &'a [DeclaredStep]) -> Self {
        Self { steps, by_name: graph::indexes_by_name(steps), placed: Vec::new(), indexes: BTreeMap::new() }
    }

    /// Returns the index of the declared step that has this name.
    pub(super) fn find(&self, name: &str) -> Option<usize> {
        self.by_name.get(name).copied()
    }

    /// Returns the instances that the `requested` calls lead to. Each comes after all that it waits for.
    pub(super) fn lay_out(&mut self, requested: Vec<StepCall<'a>>) -> Result<Vec<PlacedStep<'a>>> {
        self.placed.clear();
        self.indexes.clear();
        self.place_flow(Context::Main, requested, BTreeMap::new())?;
        Ok(std::mem::take(&mut self.placed))
    }

    fn place_flow(
        &mut self,
        context: Context,
        roots: Vec<StepCall<'a>>,
        already_done: BTreeMap<StepCall<'a>, usize>,
    ) -> Result<()> {
        let mut flow = Flow { context, roots, nodes: BTreeMap::new(), already_done };
        self.collect_nodes(&mut flow);
        let sequences: Vec<StepCall> =
            flow.nodes.keys().copied().filter(|&call| !self.declared(call).sequence.is_empty()).collect();
        // The order that the file states comes first, so that the order that it implies never contradicts it.
        for &sequence in &sequences {
            self.order_entries(&mut flow, sequence)?;
        }
        for &sequence in &sequences {
            self.order_dependencies_of_entries(&mut flow, sequence);
        }
        flow.order_roots();
        flow.roots.iter().try_for_each(|&root| self.place(&flow, root))
    }

    /// Gives the flow a node for each root and each dependency that has to run.
    fn collect_nodes(&self, flow: &mut Flow<'a>) {
        // A step that a `finally` lists runs even if it has run before, since it may be one that resets
        // something.
        for call in reachable(&flow.roots, |call| self.calls(self.declared(call).members())) {
            if self.declared(call).service.is_none() {
                flow.already_done.remove(&call);
            }
        }
        flow.roots.retain(|root| !flow.already_done.contains_key(root));
        let dependencies = |call: StepCall<'a>| {
            let step = self.declared(call);
            let mut dependencies = [self.calls(&step.after), self.calls(&step.sequence)].concat();
            dependencies.retain(|dependency| !flow.already_done.contains_key(dependency));
            dependencies
        };
        for call in reachable(&flow.roots, dependencies) {
            flow.nodes.entry(call).or_default().dependencies = dependencies(call);
        }
    }

    /// Makes each entry of a sequence wait for the one before it.
    fn order_entries(&self, flow: &mut Flow<'a>, sequence: StepCall<'a>) -> Result<()> {
        for SequenceEntry { call, preceded_by, location } in self.entries(flow, sequence) {
            if flow.with_all_predecessors(&preceded_by).contains(&call) {
                let name = &self.declared(call).name;
                let problem = location.problem(format!(
                    "this order forms a cycle: `{name}` must also run earlier, and a step runs only once"
                ));
                return Err(problem.help(format!("move `{name}` up, or make a second step to run it again")));
            }
            flow.node_mut(call).sequenced_after.extend(preceded_by);
        }
        Ok(())
    }

    /// Makes an entry's dependencies wait for the previous entry too, unless that entry needs them first.
    fn order_dependencies_of_entries(&self, flow: &mut Flow<'a>, sequence: StepCall<'a>) {
        let mut service_providers: Vec<StepCall> = Vec::new();
        for entry in self.entries(flow, sequence) {
            service_providers
                .extend(entry.preceded_by.iter().filter(|&&call| self.declared(call).passes_on_services()));
            for call in flow.introduced_by(entry.call, &entry.preceded_by) {
                let node = flow.node_mut(call);
                if call != entry.call {
                    node.sequenced_after.extend(&entry.preceded_by);
                }
                node.service_providers.extend(&service_providers);
            }
        }
    }

    /// Returns the entries of a sequence that run in this flow.
    fn entries(&self, flow: &Flow<'a>, sequence: StepCall<'a>) -> Vec<SequenceEntry<'a>> {
        let step = self.declared(sequence);
        let mut preceded_by = self.calls(&step.after);
        preceded_by.retain(|call| flow.nodes.contains_key(call));
        let mut entries = Vec::new();
        for (name, location) in &step.sequence {
            if let Some(call) = self.call(name).filter(|call| flow.nodes.contains_key(call)) {
                entries.push(SequenceEntry { call, preceded_by, location });
                preceded_by = vec![call];
            }
        }
        entries
    }

    /// Appends an instance to the plan, after all that it waits for and before its clean-up steps.
    fn place(&mut self, flow: &Flow<'a>, call: StepCall<'a>) -> Result<()> {
        let instance = flow.instance(call);
        if self.indexes.contains_key(&instance) {
            return Ok(());
        }
        for predecessor in flow.predecessors(call) {
            self.place(flow, predecessor)?;
        }
        let index = self.placed.len();
        if index == MAX_STEPS {
            return Err(Problem::new(format!("a run may have at most {MAX_STEPS} steps")));
        }
        let declared = self.declared(call);
        let is_requested = flow.context == Context::Main && flow.roots.contains(&call);
        self.placed.push(PlacedStep { instance, declared, links: self.links(flow, call), is_requested });
        self.indexes.insert(instance, index);
        if !declared.finally.is_empty() {
            let already_done = self.done_by_the_start_of(flow, call, index);
            self.place_flow(Context::CleanUpOf(index), self.calls(&declared.finally), already_done)?;
            self.placed[index].links.clean_up = index + 1..self.placed.len();
        }
        Ok(())
    }

    /// Translates the edges of `call` into plan indexes. The steps that it waits for must have been placed.
    fn links(&self, flow: &Flow<'a>, call: StepCall<'a>) -> Links {
        let step = self.declared(call);
        let node = &flow.nodes[&call];
        let index_of = |call: &StepCall<'a>| self.indexes.get(&flow.instance(*call)).copied();

        let mut services = BTreeSet::new();
        if let Some(cleaned_up) = flow.context.cleans_up_after() {
            services.extend(&self.placed[cleaned_up].links.services);
        }
        for index in node.dependencies.iter().chain(&node.service_providers).filter_map(index_of) {
            let PlacedStep { declared, links, .. } = &self.placed[index];
            if declared.passes_on_services() {
                services.extend(&links.services);
            }
            if declared.service.is_some() {
                services.insert(index);
            }
        }
        let members = if step.action == Action::Group && !step.finally.is_empty() {
            reachable(&node.dependencies, |member| flow.dependencies(member))
        } else {
            BTreeSet::new()
        };
        Links {
            after: flow.prerequisites(call).iter().filter_map(index_of).collect(),
            follows: node.follows.as_ref().and_then(index_of),
            services: services.into_iter().collect(),
            cleans_up_after: flow.context.cleans_up_after(),
            clean_up: 0..0,
            members: members.iter().filter_map(index_of).collect(),
        }
    }

    /// Returns the commands that have succeeded when the step at `index` starts, and the services that are up
    /// for it. Its clean-up steps can rely on those without running them again.
    fn done_by_the_start_of(
        &self,
        flow: &Flow<'a>,
        call: StepCall<'a>,
        index: usize,
    ) -> BTreeMap<StepCall<'a>, usize> {
        let mut done = flow.already_done.clone();
        for earlier in reachable(&[call], |call| flow.prerequisites(call)) {
            if let Some(&earlier_index) = self.indexes.get(&flow.instance(earlier)) {
                done.insert(earlier, earlier_index);
            }
        }
        let services = &self.placed[index].links.services;
        done.retain(|&earlier, earlier_index| match self.declared(earlier) {
            DeclaredStep { service: Some(_), .. } => services.contains(earlier_index),
            step => step.action != Action::Group,
        });
        done
    }

    fn declared(&self, call: StepCall) -> &'a DeclaredStep {
        &self.steps[call.declared]
    }

    /// Resolves a step's name in the config file, where no parameters can be given.
    fn call(&self, name: &str) -> Option<StepCall<'a>> {
        self.find(name).map(StepCall::without_parameters)
    }

    fn calls(&self, names: &[(String, Location)]) -> Vec<StepCall<'a>> {
        names.iter().filter_map(|(name, _)| self.call(name)).collect()
    }
}

#[cfg(test)]
mod tests {
    use std::ffi::OsString;
    use std::sync::Arc;

    use super::*;
    use crate::model::Source;
    use crate::plan::instance::Parameters;

    fn step(name: &str, after: &[&str], finally: &[&str]) -> DeclaredStep {
        let source = Arc::new(Source { path: "marshal.toml".into(), text: String::new() });
        let reference = |name: &&str| (name.to_string(), Location { source: source.clone(), span: 0..0 });
        DeclaredStep {
            name: name.to_owned(),
            action: Action::Run(vec!["true".to_owned()]),
            after: after.iter().map(reference).collect(),
            finally: finally.iter().map(reference).collect(),
            ..DeclaredStep::default()
        }
    }

    #[test]
    fn a_step_runs_once_for_each_set_of_parameters_and_each_context() {
        let steps =
            [step("test", &["build"], &["tidy"]), step("build", &[], &[]), step("tidy", &["build"], &[])];
        let args: [OsString; 2] = ["unit".into(), "e2e".into()];
        let test = |extra_args| StepCall { declared: 0, parameters: Parameters { extra_args } };
        let (unit, e2e) = (test(&args[..1]), test(&args[1..]));
        let [build, tidy] = [1, 2].map(StepCall::without_parameters);

        let placed = Layout::new(&steps).lay_out(vec![unit, e2e, unit]).unwrap();

        let instances: Vec<_> =
            placed.iter().map(|step| (step.instance.call, step.instance.context)).collect();
        assert_eq!(
            instances,
            [
                (build, Context::Main),
                (unit, Context::Main),
                (tidy, Context::CleanUpOf(1)),
                (e2e, Context::Main),
                (tidy, Context::CleanUpOf(3)),
            ]
        );
        let second = &placed[3].links;
        assert_eq!((&second.after[..], second.follows, second.clean_up.clone()), (&[0][..], Some(1), 4..5));
    }
}
