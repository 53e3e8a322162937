//! The `after` graph.

use std::collections::HashMap;

use super::step::Declared;
use crate::problem::Result;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Mark {
    New,
    OnPath,
    Placed,
}

/// Lays steps out so that each comes after all that it waits for, and only once.
pub(super) struct Walk<'a> {
    steps: &'a [Declared],
    by_name: HashMap<&'a str, usize>,
    marks: Vec<Mark>,
    path: Vec<&'a str>,
    pub(super) order: Vec<usize>,
}

/// Refuses unknown names and cycles anywhere in the file.
pub(super) fn check(steps: &[Declared]) -> Result<()> {
    let mut walk = Walk::new(steps);
    (0..steps.len()).try_for_each(|step| walk.visit(step))
}

impl<'a> Walk<'a> {
    pub(super) fn new(steps: &'a [Declared]) -> Self {
        let by_name = steps.iter().enumerate().map(|(index, step)| (step.name.as_str(), index)).collect();
        Self { steps, by_name, marks: vec![Mark::New; steps.len()], path: Vec::new(), order: Vec::new() }
    }

    pub(super) fn find(&self, name: &str) -> Option<usize> {
        self.by_name.get(name).copied()
    }

    pub(super) fn visit(&mut self, index: usize) -> Result<()> {
        if self.marks[index] == Mark::Placed {
            return Ok(());
        }
        let step = &self.steps[index];
        self.marks[index] = Mark::OnPath;
        self.path.push(&step.name);
        for (name, place) in &step.after {
            let Some(earlier) = self.find(name) else {
                let names = self.steps.iter().map(|step| step.name.as_str());
                return Err(place.problem(format!("there is no step `{name}`")).suggest(name, names));
            };
            if self.marks[earlier] == Mark::OnPath {
                let ring: Vec<&str> =
                    self.path.iter().copied().skip_while(|on_path| on_path != name).collect();
                let problem =
                    place.problem(format!("these steps form a cycle: {} -> {name}", ring.join(" -> ")));
                return Err(problem.help("remove one of them from an `after`"));
            }
            self.visit(earlier)?;
        }
        self.path.pop();
        self.marks[index] = Mark::Placed;
        self.order.push(index);
        Ok(())
    }
}
