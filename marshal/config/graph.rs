//! The names that steps give each other in `after`, `sequence` and `finally`.

use std::collections::HashMap;

use super::step::DeclaredStep;
use crate::model::Result;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Visit {
    New,
    OnPath,
    Done,
}

struct Walk<'a> {
    steps: &'a [DeclaredStep],
    by_name: HashMap<&'a str, usize>,
    visits: Vec<Visit>,
    path: Vec<&'a str>,
}

/// Refuses unknown names and cycles anywhere in the file.
pub(super) fn check(steps: &[DeclaredStep]) -> Result<()> {
    let mut walk =
        Walk { steps, by_name: by_name(steps), visits: vec![Visit::New; steps.len()], path: Vec::new() };
    (0..steps.len()).try_for_each(|step| walk.visit(step))
}

pub(crate) fn by_name(steps: &[DeclaredStep]) -> HashMap<&str, usize> {
    steps.iter().enumerate().map(|(index, step)| (step.name.as_str(), index)).collect()
}

impl Walk<'_> {
    fn visit(&mut self, index: usize) -> Result<()> {
        if self.visits[index] == Visit::Done {
            return Ok(());
        }
        let step = &self.steps[index];
        self.visits[index] = Visit::OnPath;
        self.path.push(&step.name);
        for (name, location) in step.other_steps() {
            let Some(&other) = self.by_name.get(name.as_str()) else {
                let names = self.steps.iter().map(|step| step.name.as_str());
                return Err(location.problem(format!("there is no step `{name}`")).suggest(name, names));
            };
            if self.visits[other] == Visit::OnPath {
                let ring: Vec<&str> =
                    self.path.iter().copied().skip_while(|on_path| on_path != name).collect();
                let problem =
                    location.problem(format!("these steps form a cycle: {} -> {name}", ring.join(" -> ")));
                return Err(problem.help("remove one of them from an `after`, a `sequence` or a `finally`"));
            }
            self.visit(other)?;
        }
        self.path.pop();
        self.visits[index] = Visit::Done;
        Ok(())
    }
}
