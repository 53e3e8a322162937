//! The steps of a plan that each service is for, and whether they could ever start beside it.

use super::layout::Placed;
use super::types::Step;
use crate::model::{Need, Problem, Result};
use crate::policy;

pub(super) fn find_users(steps: &mut [Step], placed: &[Placed]) {
    for (user, Placed { links, .. }) in placed.iter().enumerate() {
        for &used in &links.services {
            if steps[user].invocation.is_some() {
                steps[used].service.iter_mut().for_each(|service| service.users.push(user));
            }
        }
    }
    for (step, Placed { links, is_named, .. }) in steps.iter_mut().zip(placed) {
        let Some(service) = &mut step.service else { continue };
        let is_unused = service.users.iter().all(|&user| placed[user].links.owner.is_some());
        service.is_kept = links.owner.is_none() && (*is_named || is_unused);
    }
}

/// Refuses a step that would wait for a service which cannot end before it.
pub(super) fn check_room(steps: &[Step], placed: &[Placed]) -> Result<()> {
    for (step, Placed { declared, links, .. }) in steps.iter().zip(placed) {
        if step.service.is_some() && step.is_clean_up() && step.users().is_empty() {
            let problem = Problem::new(format!(
                "the service `{}` is in a `finally`, where no step is after it",
                declared.name
            ));
            return Err(problem.help("a clean-up must end by itself").at(declared.action_location.as_ref()));
        }
        let name = |&index: &usize| format!("`{}`", placed[index].declared.name);
        let never = |services: &[usize], cause: String| {
            let names: Vec<String> = services.iter().map(name).collect();
            Problem::new(format!(
                "`{}` could never start beside the service {}: {cause}",
                declared.name,
                names.join(" and ")
            ))
        };
        if let Some(service) = step.awaited_by.iter().find(|&&service| steps[service].interactive) {
            let problem = never(&[*service], "that is `interactive`, and has no step beside it".to_owned());
            return Err(problem.at(declared.action_location.as_ref()));
        }
        let own =
            step.awaited_by.iter().filter(|service| links.services.contains(service)).copied().collect();
        for services in std::iter::once(own).chain(step.awaited_by.iter().map(|&service| vec![service])) {
            let held: Vec<&Need> = services.iter().flat_map(|&service| &steps[service].needs).collect();
            let Some(need) = policy::first_that_never_fits(&step.needs, &held) else { continue };
            let holds_it =
                |service: &usize| steps[*service].needs.iter().any(|held| held.resource == need.resource);
            let holders: Vec<usize> = services.into_iter().filter(holds_it).collect();
            let wanted = declared.needs.iter().find(|wanted| wanted.resource == need.name());
            let help = if holders.iter().all(|service| links.services.contains(service)) {
                "a step sees the slots of its services without needing them; drop the need, or raise the capacity".to_owned()
            } else {
                format!("put `{}` in the service's `after`, or raise the capacity", declared.name)
            };
            let problem = never(&holders, format!("there is too little of `{}` for both", need.name()));
            return Err(problem.help(help).at(wanted.and_then(|wanted| wanted.location.as_ref())));
        }
    }
    Ok(())
}
