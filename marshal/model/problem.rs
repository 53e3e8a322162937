//! The error type of the command-line program, which says what went wrong, where, and what to do about it.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub(crate) type Result<T, E = Problem> = std::result::Result<T, E>;

/// An error or a warning for the user.
#[derive(Debug, Clone)]
pub(crate) struct Problem {
    pub(crate) message: String,
    /// What the user can do about it.
    pub(crate) help: Option<String>,
    /// The text that is quoted with a caret under it.
    pub(crate) location: Option<Location>,
}

/// A range of bytes in a config file.
#[derive(Debug, Clone)]
pub(crate) struct Location {
    pub(crate) source: Arc<Source>,
    pub(crate) span: Range<usize>,
}

/// A config file's path and text, which are kept so that an error can quote the file.
#[derive(Debug)]
pub(crate) struct Source {
    pub(crate) path: PathBuf,
    pub(crate) text: String,
}

impl Problem {
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), help: None, location: None }
    }

    /// Creates the error for a failed operation on a file, as in "cannot read `path`: cause".
    pub(crate) fn cannot(verb: &str, path: &Path, cause: impl std::fmt::Display) -> Self {
        Self::new(format!("cannot {verb} `{}`: {cause}", path.display()))
    }

    pub(crate) fn cannot_print(cause: impl std::fmt::Display) -> Self {
        Self::new(format!("cannot write to stdout: {cause}"))
    }

    /// Returns the help for a lock that a stopped process holds. `pid` is 0 if the process is unknown.
    pub(crate) fn stopped_holder_help(pid: u32) -> String {
        match pid {
            0 => "resume or end the cargo-marshal process that is stopped".to_owned(),
            _ => format!("resume pid {pid} with `kill -CONT {pid}`, or end it"),
        }
    }

    pub(crate) fn help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    /// Sets the location, unless the problem has one already.
    pub(crate) fn at(self, location: Option<&Location>) -> Self {
        Self { location: self.location.or_else(|| location.cloned()), ..self }
    }

    /// Sets the help to the name in `valid` that is nearest to `wrong`, or to a list of them if none is near.
    pub(crate) fn suggest<'a>(self, wrong: &str, valid: impl IntoIterator<Item = &'a str>) -> Self {
        const MAX_LISTED: usize = 16;

        let valid: Vec<&str> = valid.into_iter().collect();
        if let Some(suggestion) = nearest(wrong, valid.iter().copied()) {
            return self.help(format!("did you mean `{suggestion}`?"));
        }
        if valid.is_empty() {
            return self;
        }
        let listed: Vec<String> = valid.iter().take(MAX_LISTED).map(|name| format!("`{name}`")).collect();
        let more = if valid.len() > MAX_LISTED { ", …" } else { "" };
        self.help(format!("choose from {}{more}", listed.join(", ")))
    }
}

impl Location {
    pub(crate) fn new(source: &Arc<Source>, span: Range<usize>) -> Self {
        Self { source: source.clone(), span }
    }

    /// Creates a problem that points at this location.
    pub(crate) fn problem(&self, message: impl Into<String>) -> Problem {
        Problem::new(message).at(Some(self))
    }
}

/// Returns the name in `valid` that `wrong` is most likely a misspelling of, if any is near enough.
pub(crate) fn nearest<'a>(wrong: &str, valid: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    /// Comparing takes quadratic time, so only the start of a long name is compared.
    const MAX_COMPARED_CHARS: usize = 100;

    let normalize = |name: &str| name.to_lowercase().chars().take(MAX_COMPARED_CHARS).collect::<String>();
    let wrong = normalize(wrong);
    let (distance, name) =
        valid.map(|name| (strsim::damerau_levenshtein(&wrong, &normalize(name)), name)).min()?;
    let max_distance = (wrong.chars().count() / 3).max(1);
    if distance <= max_distance { Some(name) } else { None }
}
