//! Checks the graph that steps form by naming each other in `after`, `sequence` and `finally`.

use std::collections::HashMap;

use super::step::DeclaredStep;
use crate::model::Result;

/// Refuses unknown step names and cycles anywhere in the file.
pub(super) fn check(steps: &[DeclaredStep]) -> Result<()> {
    let states = vec![VisitState::Unvisited; steps.len()];
    let mut search = DepthFirstSearch { steps, indexes: indexes_by_name(steps), states, path: Vec::new() };
    (0..steps.len()).try_for_each(|index| search.visit(index))
}

/// Maps each step's name to its index in `steps`.
pub(crate) fn indexes_by_name(steps: &[DeclaredStep]) -> HashMap<&str, usize> {
    steps.iter().enumerate().map(|(index, step)| (step.name.as_str(), index)).collect()
}

struct DepthFirstSearch<'a> {
    steps: &'a [DeclaredStep],
    indexes: HashMap<&'a str, usize>,
    states: Vec<VisitState>,
    /// The names of the steps that are being visited, outermost first.
    path: Vec<&'a str>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum VisitState {
    Unvisited,
    /// The search is inside this step, so reaching it again means that there is a cycle.
    OnPath,
    Done,
}

impl DepthFirstSearch<'_> {
    fn visit(&mut self, index: usize) -> Result<()> {
        if self.states[index] == VisitState::Done {
            return Ok(());
        }
        let step = &self.steps[index];
        self.states[index] = VisitState::OnPath;
        self.path.push(&step.name);
        for (name, location) in step.referenced_steps() {
            let Some(&other) = self.indexes.get(name.as_str()) else {
                let names = self.steps.iter().map(|step| step.name.as_str());
                return Err(location.problem(format!("there is no step `{name}`")).suggest(name, names));
            };
            if self.states[other] == VisitState::OnPath {
                let cycle: Vec<&str> =
                    self.path.iter().copied().skip_while(|on_path| on_path != name).collect();
                let problem =
                    location.problem(format!("these steps form a cycle: {} -> {name}", cycle.join(" -> ")));
                return Err(problem.help("remove one of them from an `after`, a `sequence` or a `finally`"));
            }
            self.visit(other)?;
        }
        self.path.pop();
        self.states[index] = VisitState::Done;
        Ok(())
    }
}
