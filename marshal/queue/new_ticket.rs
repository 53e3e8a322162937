//! Turns a `Request` into a `Ticket`, by adding who is asking, from where, and inside which runs.

use std::io;
use std::path::Path;

use jiff::Timestamp;
use uuid::Uuid;

use super::places::Sighting;
use super::{Error, Queue, Request};
use crate::model::{Mask, Moment, Need, Owner, Provenance, Shape, ShapeHash, Ticket, TicketId, TicketName};
use crate::sys::{agent, git, platform, record};

impl Queue {
    /// Checks a request and makes its ticket. The ticket is not in the queue yet.
    pub(crate) fn issue(&self, request: &Request, sighting: Sighting) -> Result<Ticket, Error> {
        request.check()?;
        let (mut needs, team_needs) = request.sides();
        for need in &mut needs {
            self.identify(&mut need.resource, sighting);
        }
        // A clean-up step is nested in the steps that it cleans up after.
        let mut ancestors = request.cleans_up_after.clone().unwrap_or_default();
        // A job's supervisor may have been adopted by a run's process, which does not put it inside that
        // run.
        if request.ancestors.is_empty() && request.job.is_none() {
            ancestors.extend(self.ancestors_from_process_tree().unwrap_or_default());
        } else {
            ancestors.extend(&request.ancestors);
        }
        let shape = Shape {
            needs,
            ancestors,
            awaited_by: request.awaited_by.clone(),
            outlook: request.usage_estimate,
        };
        Ok(new_ticket(request, shape, team_needs).map_err(|cause| self.folder().error(cause))?)
    }
}

fn new_ticket(request: &Request, shape: Shape, team_needs: Vec<Need>) -> io::Result<Ticket> {
    let name = TicketName {
        id: random_id(),
        since: request.since.unwrap_or_else(Moment::now),
        priority: request.priority,
        has_ancestors: shape.enclosing().next().is_some(),
        shape: ShapeHash::of(&record::encode(&shape)?),
        mask: Mask::of(shape.needs.iter().map(|need| &need.resource)),
    };
    let folder = std::env::current_dir().ok();
    let owner = Owner {
        label: request.label.clone(),
        pid: std::process::id(),
        since: Timestamp::now(),
        provenance: provenance(folder.as_deref()),
        cwd: folder.map(|folder| folder.to_string_lossy().into_owned()),
        job: request.job,
        is_clean_up: request.cleans_up_after.is_some(),
        names: request.names.clone(),
        pid_namespace: platform::pid_namespace(),
        max_wait_ms: request.timeout.and_then(|timeout| timeout.as_millis().try_into().ok()),
        team_needs,
    };
    Ok(Ticket { name, shape, owner, grant: None })
}

/// Returns the worktree, the branch and the coding agent of a run that this process starts in `folder`.
pub(crate) fn provenance(folder: Option<&Path>) -> Provenance {
    let worktree = folder.and_then(git::worktree_root);
    let (agent, conversation) = agent::current().unzip();
    Provenance {
        worktree: worktree.map(|root| root.to_string_lossy().into_owned()),
        branch: worktree.and_then(git::branch),
        agent: agent.map(str::to_owned),
        conversation: conversation.flatten(),
        ..Provenance::default()
    }
}

pub(super) fn random_id() -> TicketId {
    TicketId::from_random(Uuid::new_v4().as_u64_pair().0)
}
