//! A ticket's text: a line for its shape, a line for its owner, and at the grant a line for that.

use std::io;
use std::path::Path;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::clock::Moment;
use super::lanes::Lanes;
use super::name::{Mask, ShapeHash, Stage, TicketId, TicketName};
use super::need::Resource;
use super::{Error, Need, Party, Request, stored};

#[derive(Debug, Clone)]
pub(super) struct Ticket {
    pub(super) name: TicketName,
    pub(super) shape: Shape,
    pub(super) owner: Owner,
    pub(super) grant: Option<Grant>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Shape {
    pub(super) needs: Vec<Need>,
    /// Nearest first.
    pub(super) ancestors: Vec<TicketId>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Owner {
    pub(super) label: String,
    pub(super) pid: u32,
    pub(super) since: Timestamp,
    pub(super) cwd: Option<String>,
    pub(super) job: Option<Uuid>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Grant {
    pub(super) since: Timestamp,
    pub(super) moment: Moment,
    /// For each need, in order.
    pub(super) lanes: Vec<Lanes>,
}

impl Ticket {
    pub(super) fn new(request: &Request) -> io::Result<Self> {
        let shape = Shape { needs: request.needs.clone(), ancestors: request.ancestors.clone() };
        let name = TicketName {
            id: TicketId::random(),
            since: Moment::now(),
            priority: request.priority,
            has_ancestors: !shape.ancestors.is_empty(),
            shape: ShapeHash::of(&stored::encode(&shape)?),
            mask: Mask::of(shape.needs.iter().map(|need| &need.resource)),
        };
        let owner = Owner {
            label: request.label.clone(),
            pid: std::process::id(),
            since: Timestamp::now(),
            cwd: std::env::current_dir().ok().map(|folder| folder.to_string_lossy().into_owned()),
            job: request.job,
        };
        Ok(Self { name, shape, owner, grant: None })
    }

    pub(super) fn encode(&self) -> io::Result<Vec<u8>> {
        let mut text = stored::encode(&self.shape)?;
        text.extend(stored::encode(&self.owner)?);
        if let Some(grant) = &self.grant {
            text.extend(stored::encode(grant)?);
        }
        Ok(text)
    }

    pub(super) fn decode(name: TicketName, stage: Stage, text: &[u8], path: &Path) -> Result<Self, Error> {
        let damaged = |cause: &str| Error::Damaged { path: path.into(), cause: cause.into() };
        let mut lines = text.split_inclusive(|&byte| byte == b'\n');
        let mut line = || lines.next().unwrap_or_default();
        let first = line();
        let shape: Shape = stored::decode(first, path)?;
        if ShapeHash::of(first) != name.shape {
            return Err(damaged("its needs do not match its name"));
        }
        let owner = stored::decode(line(), path)?;
        let grant: Option<Grant> =
            (stage == Stage::Held).then(|| stored::decode(line(), path)).transpose()?;
        let units = shape.needs.iter().map(|need| need.units);
        if grant.as_ref().is_some_and(|grant| !grant.lanes.iter().map(Lanes::count).eq(units)) {
            return Err(damaged("its lanes do not match its needs"));
        }
        Ok(Self { name, shape, owner, grant })
    }

    pub(super) fn id(&self) -> TicketId {
        self.name.id
    }

    pub(super) fn need(&self, resource: &Resource) -> Option<&Need> {
        self.shape.needs.iter().find(|need| need.resource == *resource)
    }

    pub(super) fn lanes(&self, resource: &Resource) -> Option<&Lanes> {
        let index = self.shape.needs.iter().position(|need| need.resource == *resource)?;
        self.grant.as_ref()?.lanes.get(index)
    }

    pub(super) fn is_inside(&self, other: &Self) -> bool {
        self.shape.ancestors.contains(&other.id())
    }

    pub(super) fn granted(&self, lanes: Vec<Lanes>) -> Self {
        Self { grant: Some(Grant { since: Timestamp::now(), moment: Moment::now(), lanes }), ..self.clone() }
    }

    pub(super) fn party(&self, resource: Option<&Resource>) -> Party {
        let (stamped, moment) = match &self.grant {
            Some(grant) => (grant.since, grant.moment),
            None => (self.owner.since, self.name.since),
        };
        let now = Timestamp::now();
        // A clock that was set back would put the stamp in the future.
        let since = if stamped <= now { stamped } else { now.checked_sub(moment.elapsed()).unwrap_or(now) };
        Party {
            id: self.id().to_string(),
            label: self.owner.label.clone(),
            pid: self.owner.pid,
            since,
            units: resource.and_then(|resource| self.need(resource)).map_or(0, |need| need.units),
            cwd: self.owner.cwd.clone(),
            job: self.owner.job,
        }
    }
}
