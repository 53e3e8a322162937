//! The text of a ticket's file: one JSON line for its shape, one for its owner, and one for its grant.
//!
//! The third line is added just before the file is renamed into `held/`, and is ignored until then.

use std::io;
use std::path::Path;

use super::ticket_file::TicketFile;
use crate::model::{Granted, LaneSet, Shape, ShapeHash, Ticket, TicketOwner, TicketStage};
use crate::sys::StateError;
use crate::sys::record::{self, Record};

const VERSION: u64 = 1;

impl Record for Shape {
    const VERSION: u64 = VERSION;
}

impl Record for TicketOwner {
    const VERSION: u64 = VERSION;
}

impl Record for Granted {
    const VERSION: u64 = VERSION;
}

pub(crate) fn encode(ticket: &Ticket) -> io::Result<Vec<u8>> {
    let mut text = record::encode(&ticket.shape)?;
    text.extend(record::encode(&ticket.owner)?);
    if let Some(grant) = &ticket.grant {
        text.extend(record::encode(grant)?);
    }
    Ok(text)
}

/// Parses the `text` of `file`, and checks it against the file's name. `path` is used only in errors.
pub(crate) fn decode(file: &TicketFile, text: &[u8], path: &Path) -> Result<Ticket, StateError> {
    let damaged = |cause: &str| StateError::Damaged { path: path.into(), cause: cause.into() };
    let mut lines = text.split_inclusive(|&byte| byte == b'\n');
    let mut next_line = || lines.next().unwrap_or_default();

    let shape_line = next_line();
    let shape: Shape = record::decode(shape_line, path)?;
    if ShapeHash::from_line(shape_line) != file.name.shape {
        return Err(damaged("its needs do not match its name"));
    }
    let owner = record::decode(next_line(), path)?;
    if file.stage == TicketStage::Waiting {
        return Ok(Ticket { name: file.name, shape, owner, grant: None });
    }
    let grant: Granted = record::decode(next_line(), path)?;
    let units = shape.needs.iter().map(|need| need.demand.units);
    if !grant.lanes.iter().map(LaneSet::count).eq(units) {
        return Err(damaged("its lanes do not match its needs"));
    }
    Ok(Ticket { name: file.name, shape, owner, grant: Some(grant) })
}
