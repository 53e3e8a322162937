//! What went wrong, where, and what to do about it.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use crate::queue::Error;

pub(crate) type Result<T, E = Problem> = std::result::Result<T, E>;

#[derive(Debug, Clone)]
pub(crate) struct Problem {
    pub(crate) message: String,
    pub(crate) help: Option<String>,
    pub(crate) place: Option<Place>,
}

/// A stretch of a config file.
#[derive(Debug, Clone)]
pub(crate) struct Place {
    pub(crate) source: Rc<Source>,
    pub(crate) span: Range<usize>,
}

#[derive(Debug)]
pub(crate) struct Source {
    pub(crate) path: PathBuf,
    pub(crate) text: String,
}

impl Problem {
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), help: None, place: None }
    }

    pub(crate) fn cannot(verb: &str, path: &Path, cause: impl std::fmt::Display) -> Self {
        Self::new(format!("cannot {verb} `{}`: {cause}", path.display()))
    }

    pub(crate) fn cannot_print(cause: impl std::fmt::Display) -> Self {
        Self::new(format!("cannot write to stdout: {cause}"))
    }

    pub(crate) fn help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    pub(crate) fn at(self, place: Option<&Place>) -> Self {
        Self { place: self.place.or_else(|| place.cloned()), ..self }
    }

    /// Offers the nearest of `valid`, or lists them if none is near.
    pub(crate) fn suggest<'a>(self, wrong: &str, valid: impl IntoIterator<Item = &'a str>) -> Self {
        const LONGEST_COMPARED: usize = 100;
        const MOST_LISTED: usize = 16;

        let valid: Vec<&str> = valid.into_iter().collect();
        let shorten = |name: &str| name.to_lowercase().chars().take(LONGEST_COMPARED).collect::<String>();
        let wrong = shorten(wrong);
        let nearest =
            (valid.iter().map(|name| (strsim::damerau_levenshtein(&wrong, &shorten(name)), name)).min())
                .filter(|(distance, _)| *distance <= (wrong.chars().count() / 3).max(1));
        match nearest {
            Some((_, name)) => self.help(format!("did you mean `{name}`?")),
            None if valid.is_empty() => self,
            None => {
                let listed: Vec<String> =
                    valid.iter().take(MOST_LISTED).map(|name| format!("`{name}`")).collect();
                let more = if valid.len() > MOST_LISTED { ", …" } else { "" };
                self.help(format!("choose from {}{more}", listed.join(", ")))
            }
        }
    }
}

impl Place {
    pub(crate) fn problem(&self, message: impl Into<String>) -> Problem {
        Problem::new(message).at(Some(self))
    }
}

impl From<&Error> for Problem {
    fn from(error: &Error) -> Self {
        let help = match error {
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
            Error::LockStuck(_) => "resume or end the cargo-marshal process that is stopped",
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
