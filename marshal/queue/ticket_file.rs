//! Where a ticket's files are.

use crate::model::{Stage, TicketId, TicketName};
use crate::sys::{StateError, StateFolder, StatePath};

#[derive(Debug, Clone)]
pub(super) struct TicketFile {
    pub(super) name: TicketName,
    pub(super) stage: Stage,
    /// Those of a later release, after the six of `name`.
    more_fields: Option<Box<str>>,
}

/// What is in the folder of one stage.
#[derive(Default)]
pub(super) struct Listing {
    pub(super) tickets: Vec<TicketFile>,
    /// Files whose names are no ticket's.
    pub(super) strays: Vec<StatePath>,
}

impl TicketFile {
    pub(super) fn new(name: TicketName, stage: Stage) -> Self {
        Self { name, stage, more_fields: None }
    }

    pub(super) fn has_more_fields(&self) -> bool {
        self.more_fields.is_some()
    }

    pub(super) fn path(&self, folder: &StateFolder) -> StatePath {
        let path = format!("{}/{}", subfolder(self.stage), self.name);
        folder.join(match &self.more_fields {
            Some(more_fields) => format!("{path}.{more_fields}"),
            None => path,
        })
    }

    /// The ticket goes last, so that a crash here leaves something for the next sweep to find.
    pub(super) fn remove(&self, folder: &StateFolder) {
        let _ = bell_path(folder, self.name.id).remove();
        if self.stage == Stage::Held {
            let _ = command_path(folder, self.name.id).remove();
        }
        let _ = self.path(folder).remove();
    }
}

pub(super) fn list(folder: &StateFolder, stage: Stage) -> Result<Listing, StateError> {
    let mut listing = Listing::default();
    for file_name in folder.list(subfolder(stage))? {
        match file_name.to_str().and_then(TicketName::parse) {
            Some((name, more)) => {
                listing.tickets.push(TicketFile { name, stage, more_fields: more.map(Box::from) })
            }
            None => listing.strays.push(folder.join(subfolder(stage)).join(file_name)),
        }
    }
    Ok(listing)
}

fn subfolder(stage: Stage) -> &'static str {
    match stage {
        Stage::Waiting => "tickets",
        Stage::Held => "held",
    }
}

pub(super) fn command_path(folder: &StateFolder, id: TicketId) -> StatePath {
    folder.join(format!("commands/{id}"))
}

pub(super) fn bell_path(folder: &StateFolder, id: TicketId) -> StatePath {
    folder.join(format!("bells/{id}"))
}
