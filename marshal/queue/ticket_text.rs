//! A ticket's text: a line for its shape, a line for its owner, and at the grant a line for that.

use std::io;
use std::path::Path;

use jiff::Timestamp;
use uuid::Uuid;

use super::places::Sighting;
use super::ticket_file::TicketFile;
use super::{Error, Queue, Request};
use crate::model::{
    Granted, LaneSet, Mask, Moment, Need, Owner, Provenance, Shape, ShapeHash, Stage, Ticket, TicketId,
    TicketName,
};
use crate::sys::record::{self, Record};
use crate::sys::{StateError, agent, git, platform};

const VERSION: u64 = 1;

impl Record for Shape {
    const VERSION: u64 = VERSION;
}

impl Record for Owner {
    const VERSION: u64 = VERSION;
}

impl Record for Granted {
    const VERSION: u64 = VERSION;
}

impl Queue {
    /// The ticket of a request that arrives now.
    pub(crate) fn issue(&self, request: &Request, sighting: Sighting) -> Result<Ticket, Error> {
        request.check()?;
        let (mut needs, team_needs) = request.sides();
        needs.iter_mut().for_each(|need| self.identify(&mut need.resource, sighting));
        let named = request.ancestors.clone();
        // A supervisor may have been adopted by a run, and is not inside it for that.
        let outer = if request.job.is_some() { named } else { self.or_by_descent(named) };
        let ancestors = request.owners.iter().flatten().copied().chain(outer).collect();
        let shape =
            Shape { needs, ancestors, awaited_by: request.awaited_by.clone(), outlook: request.outlook };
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
        is_clean_up: request.owners.is_some(),
        names: request.names.clone(),
        pid_namespace: platform::pid_namespace(),
        max_wait_ms: request.timeout.and_then(|timeout| timeout.as_millis().try_into().ok()),
        team_needs,
    };
    Ok(Ticket { name, shape, owner, grant: None })
}

/// Of a run that this process asks for in `folder`.
pub(crate) fn provenance(folder: Option<&Path>) -> Provenance {
    let (worktree, (agent, conversation)) = (folder.and_then(git::worktree_root), agent::current().unzip());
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

pub(super) fn encode(ticket: &Ticket) -> io::Result<Vec<u8>> {
    let mut text = record::encode(&ticket.shape)?;
    text.extend(record::encode(&ticket.owner)?);
    if let Some(grant) = &ticket.grant {
        text.extend(record::encode(grant)?);
    }
    Ok(text)
}

pub(super) fn decode(file: &TicketFile, text: &[u8], path: &Path) -> Result<Ticket, StateError> {
    let damaged = |cause: &str| StateError::Damaged { path: path.into(), cause: cause.into() };
    let mut lines = text.split_inclusive(|&byte| byte == b'\n');
    let [shape_line, owner_line, grant_line] = [(); 3].map(|()| lines.next().unwrap_or_default());

    let shape: Shape = record::decode(shape_line, path)?;
    if ShapeHash::of(shape_line) != file.name.shape {
        return Err(damaged("its needs do not match its name"));
    }
    let owner = record::decode(owner_line, path)?;
    if file.stage == Stage::Waiting {
        return Ok(Ticket { name: file.name, shape, owner, grant: None });
    }
    let grant: Granted = record::decode(grant_line, path)?;
    let units = shape.needs.iter().map(|need| need.demand.units);
    if !grant.lanes.iter().map(LaneSet::count).eq(units) {
        return Err(damaged("its lanes do not match its needs"));
    }
    Ok(Ticket { name: file.name, shape, owner, grant: Some(grant) })
}
