//! The warnings that `check` gives for steps that are valid, but whose links are unlikely to be meant.

use crate::config::{Action, DeclaredStep, graph};
use crate::model::Problem;

pub(super) fn warn_about_links(steps: &[DeclaredStep]) -> Vec<Problem> {
    let by_name = graph::indexes_by_name(steps);
    let mut warnings = Vec::new();
    for step in steps.iter().filter(|step| step.action != Action::Group) {
        for (name, location) in &step.after {
            let Some(earlier) = by_name.get(name.as_str()).map(|&index| &steps[index]) else { continue };
            let found = [cleaned_up_too_soon(earlier, step), never_skipped(earlier, step)];
            warnings.extend(found.into_iter().flatten().map(|warning| warning.at(Some(location))));
        }
    }
    warnings
}

/// A step's clean-up runs when that step ends, so it would undo a set-up before anything has used it.
fn cleaned_up_too_soon(set_up: &DeclaredStep, user: &DeclaredStep) -> Option<Problem> {
    let (clean_up, _) = set_up.finally.first()?;
    // A service is cleaned up after its dependents.
    if set_up.service.is_some() {
        return None;
    }
    let (set_up, user) = (&set_up.name, &user.name);
    let problem =
        Problem::new(format!("`{clean_up}` runs as soon as `{set_up}` ends, and so before `{user}` starts"));
    Some(problem.help(format!(
        "to run it after `{user}`, move the `finally` to a step of its own with \
         `sequence = [\"{set_up}\", \"{user}\"]` and `finally = [\"{clean_up}\"]`"
    )))
}

fn never_skipped(earlier: &DeclaredStep, step: &DeclaredStep) -> Option<Problem> {
    let always_runs = earlier.action != Action::Group && earlier.files.is_none();
    if !always_runs || step.files.is_none() {
        return None;
    }
    let problem = Problem::new(format!(
        "`{}` is never skipped, since `{}` always runs before it and may change anything",
        step.name, earlier.name
    ));
    Some(problem.help(match earlier.service {
        Some(_) => {
            format!("remove the `sources` of `{}`, since a service starts afresh each time", step.name)
        }
        None => format!("give `{}` its `sources` or its `outputs`", earlier.name),
    }))
}
