//! What a command that acts on a run says afterwards.

use crate::ui::{Shell, Tone};

pub(crate) enum Reply {
    /// The command has done `verb`, such as "Paused", to `object`.
    Done { verb: &'static str, object: String },
    /// There was nothing to do, for this reason.
    Needless(String),
}

impl Reply {
    pub(super) fn done(verb: &'static str, object: impl ToString) -> Self {
        Self::Done { verb, object: object.to_string() }
    }

    pub(crate) fn print(&self, shell: Shell) {
        match self {
            Self::Done { verb, object } => shell.status(Tone::Good, verb, object),
            Self::Needless(reason) => shell.note(reason),
        }
    }
}
