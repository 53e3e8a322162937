//! From the steps that were named to all that will run, in order, with what each waits for.
//!
//! A step runs once, except that each `finally` has steps of its own. They stand right behind their owner.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::types::Links;
use crate::config::{Action, DeclaredStep, graph};
use crate::model::{Location, Problem, Result};

const MOST_PLANNED: usize = 4096;

/// A step of the plan.
pub(super) struct Placed<'a> {
    pub(super) declared: &'a DeclaredStep,
    pub(super) links: Links,
    /// It was named on the command line.
    pub(super) is_named: bool,
}

pub(super) struct Layout<'a> {
    steps: &'a [DeclaredStep],
    by_name: HashMap<&'a str, usize>,
    placed: Vec<Placed<'a>>,
}

/// The steps of the command line, or those of one `finally`. Its keys are places in the file.
#[derive(Default)]
struct Flow {
    nodes: BTreeMap<usize, Node>,
    named: Vec<usize>,
    owner: Option<usize>,
    /// The place in the plan of each step that the owner came after, which need not run again.
    done: BTreeMap<usize, usize>,
    /// The place in the plan of each of its own that has one.
    places: BTreeMap<usize, usize>,
}

#[derive(Default)]
struct Node {
    /// Its `after` and its `sequence`.
    parts: Vec<usize>,
    /// Those that a sequence puts before it.
    earlier: Vec<usize>,
    /// The one that was named before it.
    follows: Option<usize>,
    /// The services and groups that stand before it in a sequence.
    served_by: Vec<usize>,
}

impl<'a> Layout<'a> {
    pub(super) fn new(steps: &'a [DeclaredStep]) -> Self {
        Self { steps, by_name: graph::by_name(steps), placed: Vec::new() }
    }

    pub(super) fn find(&self, name: &str) -> Option<usize> {
        self.by_name.get(name).copied()
    }

    /// Each comes after all that it waits for.
    pub(super) fn of(&mut self, named: Vec<usize>) -> Result<Vec<Placed<'a>>> {
        let laid_out = self.lay_out(Flow { named, ..Flow::default() });
        let placed = std::mem::take(&mut self.placed);
        laid_out.map(|()| placed)
    }

    fn indexes(&self, names: &[(String, Location)]) -> Vec<usize> {
        names.iter().filter_map(|(name, _)| self.find(name)).collect()
    }

    fn lay_out(&mut self, mut flow: Flow) -> Result<()> {
        self.gather(&mut flow);
        let has_sequence = |&index: &usize| !self.steps[index].sequence.is_empty();
        let sequences: Vec<usize> = flow.nodes.keys().copied().filter(has_sequence).collect();
        // What the file says outright comes first, so that what it implies never contradicts that.
        sequences.iter().try_for_each(|&sequence| self.order_entries(&mut flow, sequence))?;
        sequences.iter().for_each(|&sequence| self.order_their_parts(&mut flow, sequence));
        flow.order_named();
        flow.named.clone().into_iter().try_for_each(|index| self.place(&mut flow, index))
    }

    /// Finds the steps that take part.
    fn gather(&self, flow: &mut Flow) {
        // What a `finally` names runs even if it has run before, as a step that resets something does.
        for index in reach(&flow.named, |index| self.indexes(self.steps[index].members())) {
            if self.steps[index].service.is_none() {
                flow.done.remove(&index);
            }
        }
        let parts = |index: usize| {
            let step = &self.steps[index];
            let mut parts = [self.indexes(&step.after), self.indexes(&step.sequence)].concat();
            parts.retain(|part| !flow.done.contains_key(part));
            parts
        };
        flow.named.retain(|index| !flow.done.contains_key(index));
        let node = |index| (index, Node { parts: parts(index), ..Node::default() });
        flow.nodes = reach(&flow.named, parts).into_iter().map(node).collect();
    }

    /// Each entry of a sequence, with those that must succeed just before it.
    fn entries(&self, flow: &Flow, sequence: usize) -> Vec<(Vec<usize>, usize, &'a Location)> {
        let step = &self.steps[sequence];
        let mut before = self.indexes(&step.after);
        before.retain(|index| flow.nodes.contains_key(index));
        let entry = |(name, location): &'a (String, Location)| {
            let index = self.find(name).filter(|index| flow.nodes.contains_key(index))?;
            Some((std::mem::replace(&mut before, vec![index]), index, location))
        };
        step.sequence.iter().filter_map(entry).collect()
    }

    fn order_entries(&self, flow: &mut Flow, sequence: usize) -> Result<()> {
        for (before, entry, location) in self.entries(flow, sequence) {
            if flow.up_to(&before).contains(&entry) {
                let name = &self.steps[entry].name;
                let problem = location.problem(format!(
                    "this order forms a cycle: `{name}` must also run earlier, and a step runs only once"
                ));
                return Err(problem.help(format!("move `{name}` up, or make a second step to run it again")));
            }
            flow.nodes.entry(entry).or_default().earlier.extend(before);
        }
        Ok(())
    }

    /// What an entry brings along also waits for the entry before, unless that one needs it first.
    fn order_their_parts(&self, flow: &mut Flow, sequence: usize) {
        let mut serving: Vec<usize> = Vec::new();
        for (before, entry, _) in self.entries(flow, sequence) {
            serving.extend(before.iter().filter(|&&index| self.steps[index].passes_on_services()));
            for index in flow.brought_by(entry, &before) {
                let node = flow.nodes.entry(index).or_default();
                node.earlier.extend(before.iter().filter(|_| index != entry));
                node.served_by.extend(&serving);
            }
        }
    }

    fn place(&mut self, flow: &mut Flow, index: usize) -> Result<()> {
        if flow.places.contains_key(&index) {
            return Ok(());
        }
        flow.waits_of(index).into_iter().try_for_each(|earlier| self.place(flow, earlier))?;
        let (declared, place) = (&self.steps[index], self.placed.len());
        if place == MOST_PLANNED {
            return Err(Problem::new(format!("a run may have at most {MOST_PLANNED} steps")));
        }
        let is_named = flow.owner.is_none() && flow.named.contains(&index);
        self.placed.push(Placed { declared, links: self.links(flow, index), is_named });
        flow.places.insert(index, place);
        if !declared.finally.is_empty() {
            let (named, done) = (self.indexes(&declared.finally), self.done_before(flow, index));
            self.lay_out(Flow { named, owner: Some(place), done, ..Flow::default() })?;
            self.placed[place].links.clean_up = place + 1..self.placed.len();
        }
        Ok(())
    }

    fn links(&self, flow: &Flow, index: usize) -> Links {
        let (step, node) = (&self.steps[index], &flow.nodes[&index]);
        let place = |index: &usize| flow.places.get(index).copied();

        let mut services = BTreeSet::new();
        services.extend(flow.owner.iter().flat_map(|&owner| &self.placed[owner].links.services));
        for other in node.parts.iter().chain(&node.served_by).filter_map(place) {
            let Placed { declared, links, .. } = &self.placed[other];
            services.extend(links.services.iter().filter(|_| declared.passes_on_services()));
            services.extend(declared.service.as_ref().map(|_| other));
        }
        let is_cleaned_up_group = step.action == Action::Group && !step.finally.is_empty();
        let members = reach(if is_cleaned_up_group { &node.parts } else { &[] }, |part| flow.parts_of(part));
        Links {
            after: node.parts.iter().chain(&node.earlier).filter_map(place).collect(),
            follows: node.follows.as_ref().and_then(place),
            services: services.into_iter().collect(),
            owner: flow.owner,
            clean_up: 0..0,
            members: members.iter().filter_map(place).collect(),
        }
    }

    /// The commands that have passed by the time that a step starts, and the services that are up for it.
    fn done_before(&self, flow: &Flow, index: usize) -> BTreeMap<usize, usize> {
        let services = &self.placed[flow.places[&index]].links.services;
        let earlier = reach(&[index], |index| flow.successes_before(index));
        let own = earlier.into_iter().filter_map(|index| Some((index, *flow.places.get(&index)?)));
        let counts = |(index, place): &(usize, usize)| match &self.steps[*index] {
            DeclaredStep { service: Some(_), .. } => services.contains(place),
            step => step.action != Action::Group,
        };
        flow.done.clone().into_iter().chain(own).filter(counts).collect()
    }
}

impl Flow {
    fn parts_of(&self, index: usize) -> Vec<usize> {
        self.nodes.get(&index).map(|node| node.parts.clone()).unwrap_or_default()
    }

    fn successes_before(&self, index: usize) -> Vec<usize> {
        self.nodes.get(&index).map(|node| [&node.parts[..], &node.earlier].concat()).unwrap_or_default()
    }

    fn waits_of(&self, index: usize) -> Vec<usize> {
        let mut waits = self.successes_before(index);
        waits.extend(self.nodes.get(&index).and_then(|node| node.follows));
        waits
    }

    /// These steps and all that they wait for.
    fn up_to(&self, last: &[usize]) -> BTreeSet<usize> {
        reach(last, |index| self.waits_of(index))
    }

    /// A step and its parts, less those that are over by the time that the steps `before` it are.
    fn brought_by(&self, index: usize, before: &[usize]) -> BTreeSet<usize> {
        &reach(&[index], |index| self.parts_of(index)) - &self.up_to(before)
    }

    fn order_named(&mut self) {
        let mut previous = None;
        for index in self.named.clone() {
            let brought = self.brought_by(index, previous.as_slice());
            brought.iter().for_each(|&part| self.nodes.entry(part).or_default().follows = previous);
            previous = brought.first().map(|_| index).or(previous);
        }
    }
}

/// The `starts` and all that can be reached from them.
fn reach(starts: &[usize], next: impl Fn(usize) -> Vec<usize>) -> BTreeSet<usize> {
    let (mut reached, mut to_visit) = (BTreeSet::new(), starts.to_vec());
    while let Some(index) = to_visit.pop() {
        if reached.insert(index) {
            to_visit.extend(next(index));
        }
    }
    reached
}
