//! What `status` says of the team's resources.

use super::resource_status::ResourceStatus;
use super::usage::{HolderStatus, UsageQuery};
use crate::model::{Need, Problem, WaitReason};
use crate::queue::Inspection;
use crate::team::{ResourceQueue, Server, TeamQueue};

/// The server is asked only if some are `known` here. A run of this machine that waits in both lines gets
/// the same reason in each.
pub(super) fn resources(
    mut team: Option<&mut TeamQueue>,
    known: &[Need],
    local: &mut Inspection,
    usage: &UsageQuery,
) -> (Vec<ResourceStatus>, Option<Problem>) {
    let Some(first) = known.first() else { return (Vec::new(), None) };
    let problem = match team.as_mut().map(|team| team.inspect()) {
        Some(Ok(shared)) => return (as_found(shared, known, local, usage), None),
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
            (waiter.blocked, waiter.suspended) = (obstacle(need.name()), false);
        }
    }
    // Nothing is known of them, which must not look as if they were free.
    let mut resources = ResourceStatus::of_each(known, &Inspection::empty(local.now), usage);
    for status in &mut resources {
        (status.not_ready, status.windows) = (obstacle(&status.resource.name), Vec::new());
    }
    (resources, Some(problem))
}

fn as_found(
    mut shared: Inspection,
    known: &[Need],
    local: &mut Inspection,
    usage: &UsageQuery,
) -> Vec<ResourceStatus> {
    for here in &mut local.waiters {
        let Some(there) = shared.waiters.iter_mut().find(|it| it.ticket.id() == here.ticket.id()) else {
            continue;
        };
        // It stands aside on this machine while the team is in its way.
        let (from, to) = if here.suspended { (there, here) } else { (here, there) };
        (to.blocked, to.suspended) = (from.blocked.clone(), from.suspended);
    }
    let mut resources = ResourceStatus::of_each(known, &shared, usage);
    let damaged = shared.damaged_holders.into_iter().map(HolderStatus::from);
    resources.iter_mut().for_each(|resource| resource.holders.extend(damaged.clone()));
    resources
}
