//! A ticket as the team's server stores it.

use jiff::Timestamp;
use nix::sys::utsname::uname;
use nix::unistd::{Uid, User};
use serde::{Deserialize, Serialize};

use crate::model::{
    Clocks, Granted, LaneSet, Moment, Need, Provenance, Resource, ResourceMask, Shape, ShapeHash, Ticket,
    TicketId, TicketName, TicketOwner, WaitReason, between, public_label,
};
use crate::policy::Lease;
use crate::queue::Queue;

/// A ticket on the team's server. All of its times are by the server's clock.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct TeamTicket {
    pub(super) shape: Shape,
    pub(super) owner: TicketOwner,
    /// The time that orders it in the queue, as nanoseconds since 1970.
    pub(super) since: Moment,
    pub(super) lease: Lease,
    pub(super) grant: Option<Granted>,
    /// The fence of each need, once the ticket is granted.
    pub(super) fences: Vec<u64>,
    /// What the run waits for on its own machine.
    #[serde(rename = "held_up")]
    pub(super) blocked_locally: Option<WaitReason>,
    pub(super) is_suspended: bool,
    /// The enclosing runs that hold something on its own machine, which the search for cycles needs.
    #[serde(default)]
    pub(super) outer_holders: Vec<TicketId>,
}

/// What a run needs to know of its grant.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct TeamGrant {
    pub(super) lanes: Vec<LaneSet>,
    /// Each `MARSHAL_SLOT_*` and `MARSHAL_FENCE_*` variable.
    pub(super) variables: Vec<(String, u64)>,
}

/// What a run asks of the team's queue. Its times are by its own machine's clock.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct TeamRequest {
    pub(super) id: TicketId,
    pub(super) priority: i32,
    shape: Shape,
    owner: TicketOwner,
    since: Moment,
    arrived: Moment,
    outer_holders: Vec<TicketId>,
}

/// A row of `marshal.claims`.
#[derive(Debug, Clone, Deserialize)]
pub(super) struct TicketRow {
    pub(super) id: TicketId,
    /// A `TeamTicket`, which only its owner writes.
    #[serde(rename = "claim")]
    pub(super) json: String,
    pub(super) priority: i32,
    pub(super) expires: Timestamp,
    pub(super) is_cancelled: bool,
}

impl TeamRequest {
    /// Makes the request from the run's ticket on its own machine.
    pub(super) fn new(local: &Ticket, queue: &Queue) -> Self {
        let label = public_label(&local.owner.label, local.owner.is_label_chosen);
        let mut owner = TicketOwner { label, callers: Vec::new(), worktree_key: None, ..local.owner.clone() };
        let shape = Shape {
            needs: std::mem::take(&mut owner.team_needs),
            usage_estimate: None,
            ..local.shape.clone()
        };
        let TicketName { id, priority, since, .. } = local.name;
        let is_nested = shape.awaiting_runs().next().is_some();
        let holders = if is_nested { queue.holders().unwrap_or_default() } else { Vec::new() };
        let holds =
            |id: &TicketId| holders.iter().any(|holder| holder.id() == *id && !holder.needs().is_empty());
        let outer_holders = shape.awaiting_runs().filter(holds).collect();
        Self { id, priority, shape, owner, since, arrived: Moment::now(), outer_holders }
    }

    pub(super) fn excludes_others(&self) -> bool {
        excludes_others(&self.shape.needs)
    }

    pub(super) fn first_resource(&self) -> &str {
        self.shape.needs.first().map_or("", |need| need.name())
    }

    /// Converts the request's times to the server's clock, which shows `now`, so that its ages stay the
    /// same.
    pub(super) fn to_team_ticket(&self, lease: Lease, now: Clocks) -> TeamTicket {
        let user = User::from_uid(Uid::current()).ok().flatten().map(|user| user.name);
        let provenance = Provenance {
            user: Some(user.unwrap_or_else(|| Uid::current().to_string())),
            host: uname().ok().map(|system| system.nodename().to_string_lossy().into_owned()),
            ..self.owner.provenance.clone()
        };
        let arrived = now.wall.checked_sub(self.arrived.elapsed()).unwrap_or(now.wall);
        TeamTicket {
            shape: self.shape.clone(),
            owner: TicketOwner { since: arrived, provenance, ..self.owner.clone() },
            since: moment_at(now.wall.checked_sub(self.since.elapsed()).unwrap_or(now.wall)),
            lease,
            grant: None,
            fences: Vec::new(),
            blocked_locally: None,
            is_suspended: false,
            outer_holders: self.outer_holders.clone(),
        }
    }
}

impl TeamTicket {
    /// The ticket in the form that `policy` reads.
    pub(super) fn to_ticket(&self, id: TicketId, priority: i32) -> Ticket {
        let Self { shape, owner, grant, since, .. } = self.clone();
        let name = TicketName {
            id,
            since,
            priority,
            has_ancestors: shape.awaiting_runs().next().is_some(),
            shape: ShapeHash::from_line(&serde_json::to_vec(&shape).unwrap_or_default()),
            mask: ResourceMask::from_resources(shape.needs.iter().map(|need| &need.resource)),
        };
        Ticket { name, shape, owner, grant }
    }

    /// Returns the text for the server. It names the runs that this one waits for on its own machine, whose
    /// labels may be command lines too.
    pub(super) fn to_json(&self) -> String {
        let mut public = self.clone();
        for party in public.blocked_locally.iter_mut().flat_map(WaitReason::parties_mut) {
            party.label = public_label(&party.label, false);
        }
        serde_json::to_string(&public).unwrap_or_default()
    }

    pub(super) fn fence_of(&self, resource: &Resource) -> Option<u64> {
        self.fences.get(self.shape.needs.iter().position(|need| need.resource == *resource)?).copied()
    }

    pub(super) fn to_grant(&self) -> TeamGrant {
        let lanes = self.grant.as_ref().map(|grant| grant.lanes.clone()).unwrap_or_default();
        let mut variables = Vec::new();
        for ((need, lanes), &fence) in self.shape.needs.iter().zip(&lanes).zip(&self.fences) {
            variables.extend(need.slot_variable().zip(lanes.first()));
            variables.extend(need.fence_variable().map(|name| (name, fence)));
        }
        TeamGrant { lanes, variables }
    }
}

impl TicketRow {
    /// Returns `None` if the ticket is damaged.
    pub(super) fn parse(&self) -> Option<TeamTicket> {
        serde_json::from_str(&self.json).ok()
    }
}

/// Whether a holder of these needs keeps others out. A budget alone does not, since it is paid at the
/// grant.
pub(super) fn excludes_others(needs: &[Need]) -> bool {
    needs.iter().any(|need| need.limits.is_counted())
}

/// Converts a time on the server to a `Moment`. Machines share no monotonic clock, so the server's wall
/// clock stands in for one.
pub(super) fn moment_at(time: Timestamp) -> Moment {
    Moment::from_nanos(0) + between(Timestamp::UNIX_EPOCH, time)
}
