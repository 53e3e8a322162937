//! The paths of a ticket's files, and listing the folders that they are in.
//!
//! A waiter's ticket is in `tickets/` and a holder's in `held/`. Each has a wake pipe in `bells/`, and a
//! holder's command locks a file in `commands/`.

use crate::model::{TicketId, TicketName, TicketStage};
use crate::sys::StateEntry;
use crate::sys::{StateError, StateFolder, StatePath};

/// The location of a ticket's file.
#[derive(Debug, Clone)]
pub(crate) struct TicketFile {
    pub(crate) name: TicketName,
    pub(crate) stage: TicketStage,
    /// Any fields that a later release has added to the file name, after the six of `name`.
    more_fields: Option<Box<str>>,
}

/// The contents of `tickets/` or `held/`.
#[derive(Default)]
pub(crate) struct Listing {
    pub(crate) tickets: Vec<TicketFile>,
    /// The files whose names are not ticket names.
    pub(crate) unrecognized: Vec<StatePath>,
}

impl TicketFile {
    pub(crate) fn new(name: TicketName, stage: TicketStage) -> Self {
        Self { name, stage, more_fields: None }
    }

    pub(crate) fn has_more_fields(&self) -> bool {
        self.more_fields.is_some()
    }

    pub(crate) fn path(&self, folder: &StateFolder) -> StatePath {
        folder.join(subfolder(self.stage)).join(match &self.more_fields {
            Some(more_fields) => format!("{}.{more_fields}", self.name),
            None => self.name.to_string(),
        })
    }

    /// Removes all of the ticket's files. The ticket itself goes last, so that a crash in between leaves
    /// something for the next sweep to find.
    pub(crate) fn remove(&self, folder: &StateFolder) {
        let _ = wake_pipe_path(folder, self.name.id).remove();
        if self.stage == TicketStage::Held {
            let _ = command_path(folder, self.name.id).remove();
        }
        let _ = self.path(folder).remove();
    }
}

pub(crate) fn list(folder: &StateFolder, stage: TicketStage) -> Result<Listing, StateError> {
    let mut listing = Listing::default();
    for file_name in folder.list(subfolder(stage))? {
        match file_name.to_str().and_then(TicketName::parse) {
            Some((name, more)) => {
                listing.tickets.push(TicketFile { name, stage, more_fields: more.map(Box::from) })
            }
            None => listing.unrecognized.push(folder.join(subfolder(stage)).join(file_name)),
        }
    }
    Ok(listing)
}

fn subfolder(stage: TicketStage) -> StateEntry {
    match stage {
        TicketStage::Waiting => StateEntry::WaitingTickets,
        TicketStage::Held => StateEntry::HeldTickets,
    }
}

/// Returns the file that a holder's command keeps locked while it runs.
pub(crate) fn command_path(folder: &StateFolder, id: TicketId) -> StatePath {
    folder.join(StateEntry::CommandLocks).join(id.to_string())
}

pub(crate) fn wake_pipe_path(folder: &StateFolder, id: TicketId) -> StatePath {
    folder.join(StateEntry::WakePipes).join(id.to_string())
}
