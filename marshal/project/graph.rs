//! The `after` graph.

use std::collections::HashMap;

use super::step::DeclaredStep;
use crate::model::Result;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Visit {
    New,
    OnPath,
    Placed,
}

/// Lays steps out so that each comes after all that it waits for, and only once.
pub(super) struct Walk<'a> {
    steps: &'a [DeclaredStep],
    by_name: HashMap<&'a str, usize>,
    visits: Vec<Visit>,
    path: Vec<&'a str>,
    pub(super) order: Vec<usize>,
}

/// Refuses unknown names and cycles anywhere in the file.
pub(super) fn check(steps: &[DeclaredStep]) -> Result<()> {
    let mut walk = Walk::new(steps);
    (0..steps.len()).try_for_each(|step| walk.visit(step))
}

impl<'a> Walk<'a> {
    pub(super) fn new(steps: &'a [DeclaredStep]) -> Self {
        let by_name = steps.iter().enumerate().map(|(index, step)| (step.name.as_str(), index)).collect();
        Self { steps, by_name, visits: vec![Visit::New; steps.len()], path: Vec::new(), order: Vec::new() }
    }

    pub(super) fn find(&self, name: &str) -> Option<usize> {
        self.by_name.get(name).copied()
    }

    pub(super) fn visit(&mut self, index: usize) -> Result<()> {
        if self.visits[index] == Visit::Placed {
            return Ok(());
        }
        let step = &self.steps[index];
        self.visits[index] = Visit::OnPath;
        self.path.push(&step.name);
        for (name, location) in &step.after {
            let Some(earlier) = self.find(name) else {
                let names = self.steps.iter().map(|step| step.name.as_str());
                return Err(location.problem(format!("there is no step `{name}`")).suggest(name, names));
            };
            if self.visits[earlier] == Visit::OnPath {
                let ring: Vec<&str> =
                    self.path.iter().copied().skip_while(|on_path| on_path != name).collect();
                let problem =
                    location.problem(format!("these steps form a cycle: {} -> {name}", ring.join(" -> ")));
                return Err(problem.help("remove one of them from an `after`"));
            }
            self.visit(earlier)?;
        }
        self.path.pop();
        self.visits[index] = Visit::Placed;
        self.order.push(index);
        Ok(())
    }
}
