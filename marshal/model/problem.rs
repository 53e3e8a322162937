//! What went wrong, where, and what to do about it.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::rc::Rc;

pub(crate) type Result<T, E = Problem> = std::result::Result<T, E>;

#[derive(Debug, Clone)]
pub(crate) struct Problem {
    pub(crate) message: String,
    pub(crate) help: Option<String>,
    pub(crate) location: Option<Location>,
}

/// A stretch of a config file.
#[derive(Debug, Clone)]
pub(crate) struct Location {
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
        Self { message: message.into(), help: None, location: None }
    }

    pub(crate) fn cannot(verb: &str, path: &Path, cause: impl std::fmt::Display) -> Self {
        Self::new(format!("cannot {verb} `{}`: {cause}", path.display()))
    }

    pub(crate) fn cannot_print(cause: impl std::fmt::Display) -> Self {
        Self::new(format!("cannot write to stdout: {cause}"))
    }

    /// A pid of 0 is unknown.
    pub(crate) fn stopped_holder_help(pid: u32) -> String {
        match pid {
            0 => "resume or end the cargo-marshal process that is stopped".to_owned(),
            _ => format!("resume pid {pid} with `kill -CONT {pid}`, or end it"),
        }
    }

    pub(crate) fn help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    pub(crate) fn at(self, location: Option<&Location>) -> Self {
        Self { location: self.location.or_else(|| location.cloned()), ..self }
    }

    /// Offers the nearest of `valid`, or lists them if none is near.
    pub(crate) fn suggest<'a>(self, wrong: &str, valid: impl IntoIterator<Item = &'a str>) -> Self {
        const MOST_LISTED: usize = 16;

        let valid: Vec<&str> = valid.into_iter().collect();
        if let Some(meant) = nearest(wrong, valid.iter().copied()) {
            return self.help(format!("did you mean `{meant}`?"));
        }
        if valid.is_empty() {
            return self;
        }
        let listed: Vec<String> = valid.iter().take(MOST_LISTED).map(|name| format!("`{name}`")).collect();
        let more = if valid.len() > MOST_LISTED { ", …" } else { "" };
        self.help(format!("choose from {}{more}", listed.join(", ")))
    }
}

impl Location {
    pub(crate) fn problem(&self, message: impl Into<String>) -> Problem {
        Problem::new(message).at(Some(self))
    }
}

/// The one of `valid` that `wrong` could be a misspelling of.
pub(crate) fn nearest<'a>(wrong: &str, valid: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    const LONGEST_COMPARED: usize = 100;

    let shorten = |name: &str| name.to_lowercase().chars().take(LONGEST_COMPARED).collect::<String>();
    let wrong = shorten(wrong);
    let (distance, name) =
        valid.map(|name| (strsim::damerau_levenshtein(&wrong, &shorten(name)), name)).min()?;
    (distance <= (wrong.chars().count() / 3).max(1)).then_some(name)
}
