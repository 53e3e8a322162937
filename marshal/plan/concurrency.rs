//! Works out which steps of a plan could run at the same time.

use super::types::Step;

/// Fills in each step's `runs_alone`, `awaited_by` and `outlasts`. The services' dependents must be known.
pub(super) fn mark_overlaps(steps: &mut [Step]) {
    let order = Precedence::new(steps);
    let mut overlaps_a_service = vec![false; steps.len()];
    for service in 0..steps.len() {
        if steps[service].service.is_none() {
            continue;
        }
        for other in 0..steps.len() {
            if !may_run_beside(steps, service, other, &order) {
                continue;
            }
            overlaps_a_service[service] = true;
            overlaps_a_service[other] = true;
            if stays_up_until_end_of(&steps[service], other, &order) {
                steps[other].awaited_by.push(service);
            }
        }
    }
    for index in 0..steps.len() {
        steps[index].outlasts = services_to_outlast(steps, index, &order);
        let never_overlaps = |other: usize| {
            other == index
                || steps[other].invocation.is_none()
                || order.precedes(index.min(other), index.max(other))
                || steps[index].excludes(&steps[other])
        };
        steps[index].runs_alone =
            steps[index].interactive || (!overlaps_a_service[index] && (0..steps.len()).all(never_overlaps));
    }
}

/// Returns whether the step `other` could be running its command while the service is up.
fn may_run_beside(steps: &[Step], service: usize, other: usize, order: &Precedence) -> bool {
    if other == service || steps[other].invocation.is_none() || order.precedes(other, service) {
        return false;
    }
    let dependents = steps[service].dependents();
    let starts_after_service_stops = !steps[service].is_persistent()
        && !dependents.contains(&other)
        && dependents.iter().all(|&dependent| order.precedes(dependent, other));
    !starts_after_service_stops && !steps[service].links.clean_up.contains(&other)
}

/// Returns whether the service, once it has started, cannot be stopped before the step `other` has ended.
fn stays_up_until_end_of(service: &Step, other: usize, order: &Precedence) -> bool {
    service.is_persistent()
        || service
            .dependents()
            .iter()
            .any(|&dependent| dependent == other || order.precedes(other, dependent))
}

/// Returns the persistent services in a group that must end before the group's clean-up starts.
///
/// A service is left out if later work waits for the group. The service stays up for that work, so waiting
/// for it to end would be a deadlock.
fn services_to_outlast(steps: &[Step], group: usize, order: &Precedence) -> Vec<usize> {
    let has_later_work = |service: usize| {
        (group..steps.len()).filter(|&later| order.precedes(group, later)).any(|later| {
            let mut cleaned_up = steps[later].links.cleaned_up_steps(steps);
            let cleans_up_after_service =
                cleaned_up.any(|index| steps[index].links.members.contains(&service));
            steps[later].invocation.is_some() && !cleans_up_after_service
        })
    };
    let members = steps[group].links.members.iter().copied();
    members.filter(|&member| steps[member].is_persistent() && !has_later_work(member)).collect()
}

/// Says for each step which of the earlier steps have ended, or are ready, by the time that it starts.
struct Precedence(Vec<Vec<bool>>);

impl Precedence {
    fn new(steps: &[Step]) -> Self {
        let mut rows: Vec<Vec<bool>> = Vec::new();
        for (index, step) in steps.iter().enumerate() {
            let mut row = vec![false; index];
            for direct in step.waits_for().chain(step.links.cleans_up_after) {
                row[direct] = true;
                for (precedes, precedes_direct) in row.iter_mut().zip(&rows[direct]) {
                    *precedes |= precedes_direct;
                }
            }
            // Waiting for a step includes waiting for its clean-up, except that a service only has to be
            // ready.
            for direct in step.waits_for().filter(|&direct| steps[direct].service.is_none()) {
                row[steps[direct].links.clean_up.clone()].fill(true);
            }
            rows.push(row);
        }
        Self(rows)
    }

    fn precedes(&self, earlier: usize, later: usize) -> bool {
        self.0[later].get(earlier) == Some(&true)
    }
}
