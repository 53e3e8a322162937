//! Finds the steps that depend on each service, and checks that they could start beside it.

use super::layout::PlacedStep;
use super::types::Step;
use crate::model::{Need, Problem, Result};
use crate::policy;

/// Tells each service which commands depend on it, and whether it is persistent.
pub(super) fn record_dependents(steps: &mut [Step], placed: &[PlacedStep]) {
    for (dependent, PlacedStep { links, .. }) in placed.iter().enumerate() {
        if steps[dependent].invocation.is_none() {
            continue;
        }
        for &index in &links.services {
            if let Some(service) = &mut steps[index].service {
                service.dependents.push(dependent);
            }
        }
    }
    for (step, PlacedStep { links, is_requested, .. }) in steps.iter_mut().zip(placed) {
        let Some(service) = &mut step.service else { continue };
        let serves_only_clean_up =
            service.dependents.iter().all(|&dependent| placed[dependent].links.cleans_up_after.is_some());
        service.is_persistent = links.cleans_up_after.is_none() && (*is_requested || serves_only_clean_up);
    }
}

/// Refuses a plan in which a step would wait for a service that cannot end before that step does.
pub(super) fn check_for_deadlock(steps: &[Step], placed: &[PlacedStep]) -> Result<()> {
    for (index, step) in steps.iter().enumerate() {
        let PlacedStep { declared, links, .. } = &placed[index];
        if step.service.is_some() && step.is_clean_up() && step.dependents().is_empty() {
            let problem = Problem::new(format!(
                "the service `{}` is in a `finally`, where no step is after it",
                declared.name
            ));
            return Err(problem.help("a clean-up must end by itself").at(declared.action_location.as_ref()));
        }
        if let Some(&service) = step.awaited_by.iter().find(|&&service| steps[service].interactive) {
            let problem =
                never_starts(placed, index, &[service], "that is `interactive`, and has no step beside it");
            return Err(problem.at(declared.action_location.as_ref()));
        }
        // The step's own services are certain to be up together. Any other one may be up by itself.
        let own_services: Vec<usize> =
            step.awaited_by.iter().copied().filter(|service| links.services.contains(service)).collect();
        check_capacity(steps, placed, index, &own_services)?;
        for &service in &step.awaited_by {
            check_capacity(steps, placed, index, &[service])?;
        }
    }
    Ok(())
}

/// Fails if the step at `index` needs more of a resource than the `services` leave free.
fn check_capacity(steps: &[Step], placed: &[PlacedStep], index: usize, services: &[usize]) -> Result<()> {
    let PlacedStep { declared, links, .. } = &placed[index];
    let held: Vec<&Need> = services.iter().flat_map(|&service| &steps[service].needs).collect();
    let Some(need) = policy::first_that_never_fits(&steps[index].needs, &held) else { return Ok(()) };
    let holds_resource =
        |&service: &usize| steps[service].needs.iter().any(|held| held.resource == need.resource);
    let holders: Vec<usize> = services.iter().copied().filter(holds_resource).collect();
    let help = if holders.iter().all(|service| links.services.contains(service)) {
        "a step sees the slot numbers and ports of its services without needing them; drop the need, or raise the capacity"
            .to_owned()
    } else {
        format!("put `{}` in the service's `after`, or raise the capacity", declared.name)
    };
    let problem =
        never_starts(placed, index, &holders, &format!("there is too little of `{}` for both", need.name()));
    let declared_need = declared.needs.iter().find(|wanted| wanted.resource == need.name());
    Err(problem.help(help).at(declared_need.and_then(|wanted| wanted.location.as_ref())))
}

fn never_starts(placed: &[PlacedStep], index: usize, services: &[usize], cause: &str) -> Problem {
    let names: Vec<String> =
        services.iter().map(|&service| format!("`{}`", placed[service].declared.name)).collect();
    Problem::new(format!(
        "`{}` could never start beside the service {}: {cause}",
        placed[index].declared.name,
        names.join(" and ")
    ))
}
