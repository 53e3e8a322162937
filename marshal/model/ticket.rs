use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{
    Clocks, LaneSet, MEMORY, MemoryDemand, Moment, Need, Party, Provenance, Resource, TicketId, TicketName,
    UsageEstimate,
};

/// One run's place in the queue: a waiter's until it has a grant, and then a holder's.
#[derive(Debug, Clone)]
pub(crate) struct Ticket {
    pub(crate) name: TicketName,
    pub(crate) shape: Shape,
    pub(crate) owner: Owner,
    pub(crate) grant: Option<Granted>,
}

/// All that decides whether a ticket fits. Tickets of one shape fare alike.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Shape {
    pub(crate) needs: Vec<Need>,
    /// Nearest first.
    pub(crate) ancestors: Vec<TicketId>,
    /// The runs that follow its job, and the services that stay up for it. None of them can end before
    /// it does, and it borrows nothing from them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) awaited_by: Vec<TicketId>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) outlook: Option<UsageEstimate>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Owner {
    pub(crate) label: String,
    pub(crate) pid: u32,
    pub(crate) since: Timestamp,
    pub(crate) cwd: Option<String>,
    pub(crate) job: Option<Uuid>,
    /// It belongs to a `finally`, and goes on when its run is cancelled.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_clean_up: bool,
    /// The names that mean it: its step's, and those that its run was asked for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) names: Vec<String>,
    /// The one in which `pid` holds. None for the machine's own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) pid_namespace: Option<u64>,
    /// It also bounds a warm start's wait inside the run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) max_wait_ms: Option<u64>,
    /// What the run needs of the team, where it has a ticket with the same id.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) team_needs: Vec<Need>,
    #[serde(flatten)]
    pub(crate) provenance: Provenance,
}

/// When a ticket was granted, and which lanes.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Granted {
    pub(crate) since: Timestamp,
    pub(crate) moment: Moment,
    /// For each need, in order.
    pub(crate) lanes: Vec<LaneSet>,
    /// The same for each of its owner's `team_needs`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) team_lanes: Vec<LaneSet>,
}

impl Owner {
    pub(crate) fn process(&self) -> (Option<u64>, u32) {
        (self.pid_namespace, self.pid)
    }
}

impl Shape {
    /// The runs that wait for it directly, nearest first.
    pub(crate) fn enclosing(&self) -> impl Iterator<Item = TicketId> {
        self.ancestors.iter().chain(&self.awaited_by).copied()
    }

    pub(crate) fn skips_turn(&self) -> bool {
        self.outlook.is_some_and(|outlook| outlook.skips_turn)
    }

    pub(crate) fn memory(&self) -> Option<MemoryDemand> {
        self.outlook?.memory
    }

    /// Its learned peak, or what it declares.
    pub(crate) fn expected_bytes(&self) -> u64 {
        let declared = || self.needs.iter().find(|need| need.name() == MEMORY).map(|need| need.demand.units);
        self.memory().map(|demand| demand.bytes).or_else(declared).unwrap_or(0)
    }

    /// Whether it fits depends on what the holders use now.
    pub(crate) fn is_measured(&self) -> bool {
        self.outlook.is_some_and(|outlook| !outlook.skips_turn || outlook.memory.is_some())
    }
}

impl Ticket {
    pub(crate) fn id(&self) -> TicketId {
        self.name.id
    }

    pub(crate) fn needs(&self) -> &[Need] {
        &self.shape.needs
    }

    /// With those that the run has in the team's line.
    pub(crate) fn all_needs(&self) -> impl Iterator<Item = &Need> {
        self.needs().iter().chain(&self.owner.team_needs)
    }

    /// As if the team's resources were this machine's too.
    pub(crate) fn with_team_needs(&self) -> Self {
        let mut whole = self.clone();
        whole.shape.needs.append(&mut whole.owner.team_needs);
        whole.grant.iter_mut().for_each(|grant| grant.lanes.append(&mut grant.team_lanes));
        whole
    }

    pub(crate) fn need(&self, resource: &Resource) -> Option<&Need> {
        self.needs().iter().find(|need| need.resource == *resource)
    }

    /// The needs that its grant debits.
    pub(crate) fn budgets(&self) -> impl Iterator<Item = &Need> {
        self.needs().iter().filter(|need| need.limits.is_budget())
    }

    pub(crate) fn has_budget(&self) -> bool {
        self.budgets().next().is_some()
    }

    /// Each need with its lanes. A waiter has none.
    pub(crate) fn held(&self) -> impl Iterator<Item = (&Need, &LaneSet)> {
        self.needs().iter().zip(self.grant.iter().flat_map(|grant| &grant.lanes))
    }

    /// As others are told of it, with the units that it has or wants of `resource`.
    pub(crate) fn party(&self, resource: Option<&Resource>, now: Clocks) -> Party {
        let (mut since, moment) = match &self.grant {
            Some(grant) => (grant.since, grant.moment),
            None => (self.owner.since, self.name.since),
        };
        // The wall clock has been set back, so the age comes from the other.
        if since > now.wall {
            since = now.wall.checked_sub(now.moment.since(moment)).unwrap_or(now.wall);
        }
        let need = resource.and_then(|resource| self.need(resource));
        Party {
            id: self.id().to_string(),
            label: self.owner.label.clone(),
            pid: self.owner.pid,
            since,
            units: need.map_or(0, |need| need.demand.units),
            cwd: self.owner.cwd.clone(),
            job: self.owner.job,
            pid_namespace: self.owner.pid_namespace,
            provenance: Box::new(self.owner.provenance.clone()),
        }
    }
}
