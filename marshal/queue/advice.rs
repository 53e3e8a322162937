//! Adds to each of the queue's errors the advice that the command line prints with it.

use std::io::ErrorKind;

use super::{Error, faults};
use crate::model::Problem;
use crate::sys::{StateError, agent, lock};

impl From<&Error> for Problem {
    fn from(error: &Error) -> Self {
        // One entry of the state folder may be at fault, and naming it is more useful than the error.
        if let Error::Folder { folder, cause } = error
            && cause.kind() != ErrorKind::StorageFull
            && let Some(fault) = faults::find(folder).into_iter().next()
        {
            return fault;
        }
        let help = match error {
            Error::Folder { cause, .. }
                if cause.kind() != ErrorKind::StorageFull && agent::is_sandboxed() =>
            {
                "this runs in a sandbox that cannot reach the queue; outside it, run `cargo marshal setup`, or let the sandbox write that folder"
            }
            Error::Folder { .. } | Error::NoHome => {
                "give it room and write access (in a sandbox, allow that folder), or set MARSHAL_DIR to one folder for everyone who should take turns"
            }
            Error::Damaged { path, .. } if path.ends_with("ledger.json") => {
                "restore the file, or move it aside to start every budget afresh and enter what is known with `cargo marshal spend`"
            }
            Error::Damaged { path, .. } if path.parent().is_some_and(|parent| parent.ends_with("gates")) => {
                "run `cargo marshal open` or `close` on the resource, or remove the file"
            }
            Error::Newer { .. } => "upgrade cargo marshal",
            Error::Full => "let some finish, or end some with `cargo marshal cancel`",
            Error::Vanished(_) => "something emptied the state folder; run the command again",
            Error::LockStuck(path) => &Problem::stopped_holder_help(lock::holder_of(path).unwrap_or(0)),
            _ => return Self::new(error.to_string()),
        };
        Self::new(error.to_string()).help(help)
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        Self::from(&error)
    }
}

impl From<StateError> for Problem {
    fn from(error: StateError) -> Self {
        Error::from(error).into()
    }
}
