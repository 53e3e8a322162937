//! Which steps of a plan could run at the same time.

use std::collections::{HashMap, HashSet};

use super::types::Step;
use crate::sys::cargo::read_metadata;
use crate::tools::cargo::command::CargoCommand;

/// Cargo is asked only if the cargo steps start from more than one place.
pub(super) fn number_workspaces(steps: &mut [Step]) {
    if steps.iter().filter(|step| step.workspace.is_some()).count() <= 1 {
        return;
    }
    let start = |step: &Step| {
        let invocation = step.invocation.as_ref().filter(|_| step.workspace.is_some())?;
        Some((invocation.cwd.clone(), CargoCommand::of(invocation).manifest_path().map(str::to_owned)))
    };
    let starts: Vec<_> = steps.iter().map(start).collect();
    let distinct: HashSet<_> = starts.iter().flatten().collect();
    if distinct.len() <= 1 {
        return;
    }
    let mut by_start = HashMap::new();
    let mut by_root = HashMap::new();
    for (index, (step, start)) in steps.iter_mut().zip(starts).enumerate() {
        if let (Some(start), Some(invocation)) = (start, &step.invocation) {
            let ask_cargo = || match read_metadata(&mut CargoCommand::of(invocation).metadata()) {
                Ok(metadata) => *by_root.entry(metadata.workspace_root).or_insert(index),
                // The step itself will say what is wrong.
                Err(_) => index,
            };
            step.workspace = Some(*by_start.entry(start).or_insert_with(ask_cargo));
        }
    }
}

/// Finds the steps that are alone, and those that a service awaits.
pub(super) fn mark_company(steps: &mut [Step]) {
    let order = Precedence::of(steps);
    let services: Vec<usize> = (0..steps.len()).filter(|&index| steps[index].service.is_some()).collect();
    let mut beside_a_service = vec![false; steps.len()];
    for service in services {
        let Step { links, .. } = &steps[service];
        let users = steps[service].users();
        let is_beside = |&other: &usize| {
            let is_later = !steps[service].is_kept()
                && !users.contains(&other)
                && users.iter().all(|&user| order.has(user, other));
            other != service
                && steps[other].invocation.is_some()
                && !order.has(other, service)
                && !is_later
                && !links.clean_up.contains(&other)
        };
        let beside: Vec<usize> = (0..steps.len()).filter(is_beside).collect();
        let is_awaited = |&other: &usize| {
            steps[service].is_kept() || users.iter().any(|&user| user == other || order.has(other, user))
        };
        let awaited: Vec<usize> = beside.iter().copied().filter(is_awaited).collect();
        beside
            .into_iter()
            .for_each(|other| (beside_a_service[service], beside_a_service[other]) = (true, true));
        awaited.into_iter().for_each(|other| steps[other].awaited_by.push(service));
    }
    for index in 0..steps.len() {
        steps[index].outlasts = outlasted(steps, index, &order);
        let apart = |other: usize| {
            other == index
                || steps[other].invocation.is_none()
                || order.has(index.min(other), index.max(other))
                || steps[index].excludes(&steps[other])
        };
        steps[index].alone =
            steps[index].interactive || (!beside_a_service[index] && (0..steps.len()).all(apart));
    }
}

/// A group cannot wait for a service's end while some step that the service is up for waits for the group.
fn outlasted(steps: &[Step], group: usize, order: &Precedence) -> Vec<usize> {
    let holds_nothing_up = |service: &usize| {
        let is_work = |step: &Step| {
            step.invocation.is_some()
                && !step.links.owners(steps).any(|owner| steps[owner].links.members.contains(service))
        };
        !(group..steps.len()).any(|later| order.has(group, later) && is_work(&steps[later]))
    };
    let kept = steps[group].links.members.iter().copied().filter(|&member| steps[member].is_kept());
    kept.filter(holds_nothing_up).collect()
}

/// For each step, which of those before it in the plan are over or ready by the time that it starts.
struct Precedence(Vec<Vec<bool>>);

impl Precedence {
    fn of(steps: &[Step]) -> Self {
        let mut all: Vec<Vec<bool>> = Vec::new();
        for (index, step) in steps.iter().enumerate() {
            let mut earlier = vec![false; index];
            for direct in step.waits_for().chain(step.links.owner) {
                earlier[direct] = true;
                earlier.iter_mut().zip(&all[direct]).for_each(|(known, indirect)| *known |= indirect);
            }
            for direct in step.waits_for().filter(|&direct| steps[direct].service.is_none()) {
                earlier[steps[direct].links.clean_up.clone()].fill(true);
            }
            all.push(earlier);
        }
        Self(all)
    }

    fn has(&self, earlier: usize, later: usize) -> bool {
        self.0[later].get(earlier) == Some(&true)
    }
}
