//! What `status` says about the team's resources.

use super::resources::ResourceStatus;
use super::usage::{HolderStatus, UsageQuery};
use crate::model::{Need, Problem, WaitReason};
use crate::queue::Inspection;
use crate::team::{ResourceQueue, Server, TeamQueue};

/// Returns the status of the team's resources, and the error if the server cannot be asked. The server is
/// asked only if some of its resources are `known` on this machine.
pub(super) fn resource_statuses(
    mut team: Option<&mut TeamQueue>,
    known: &[Need],
    local: &mut Inspection,
    usage: &UsageQuery,
) -> (Vec<ResourceStatus>, Option<Problem>) {
    let Some(first) = known.first() else { return (Vec::new(), None) };
    let problem = match team.as_mut().map(|team| team.inspect()) {
        Some(Ok(shared)) => return (merge_with_local(shared, known, local, usage), None),
        Some(Err(problem)) => problem,
        None => Server::missing_for(first.name()),
    };
    let obstacle = |name: &str| {
        let outage = team.as_ref().and_then(|team| team.outage(name));
        outage.or(Some(WaitReason::Closed {
            resource: name.to_owned(),
            until: None,
            reason: Some(problem.message.clone()),
        }))
    };
    for waiter in local.waiters.iter_mut().filter(|waiter| waiter.suspended) {
        if let Some(need) = waiter.ticket.owner.team_needs.first() {
            waiter.blocked = obstacle(need.name());
            waiter.suspended = false;
        }
    }
    // Nothing is known about these resources, and they must not look as if they were free.
    let mut resources = ResourceStatus::list(known, &Inspection::empty(local.now), usage);
    for status in &mut resources {
        status.not_ready = obstacle(&status.resource.name);
        status.windows.clear();
    }
    (resources, Some(problem))
}

/// Lists the team's resources. A run of this machine that waits in both queues gets the same reason in each.
fn merge_with_local(
    mut shared: Inspection,
    known: &[Need],
    local: &mut Inspection,
    usage: &UsageQuery,
) -> Vec<ResourceStatus> {
    for here in &mut local.waiters {
        let Some(there) = shared.waiters.iter_mut().find(|waiter| waiter.ticket.id() == here.ticket.id())
        else {
            continue;
        };
        // While the team's queue blocks a run, the run is skipped on this machine and shows as suspended
        // here.
        let (from, to) = if here.suspended { (there, here) } else { (here, there) };
        to.blocked = from.blocked.clone();
        to.suspended = from.suspended;
    }
    let mut resources = ResourceStatus::list(known, &shared, usage);
    let damaged = shared.damaged_holders.into_iter().map(HolderStatus::from);
    for resource in &mut resources {
        resource.holders.extend(damaged.clone());
    }
    resources
}
