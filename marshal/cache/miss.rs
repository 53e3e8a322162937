//! Why a unit was not reused.

use std::io;

use serde::{Deserialize, Serialize};

/// The reason that a unit had to be built.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "reason", content = "subject", rename_all = "kebab-case")]
pub(crate) enum Miss {
    /// The store has no result for this compiler, these features and these flags.
    New,
    /// Only this dependency differs, so the reason is not the unit's own.
    Dependency(String),
    /// This file or folder differs.
    File(String),
    /// This variable differs.
    Variable(String),
    /// This program differs.
    Program(String),
    /// The stored warnings are in another format than the one that cargo asks for.
    MessageFormat,
    /// The stored result names the worktree that made it.
    EmbedsPath,
    /// The crate's macros give other code here than for the stored result.
    MacroOutput,
    /// The stored result was damaged, or could not be copied.
    Damaged,
    /// `warm-start.except` names the package, or one that it depends on.
    Excepted,
    /// This option makes the compiler read or write files that marshal does not know of.
    Option(String),
    /// A macro or a build script may read anything, and could not be watched.
    NotObserved,
    /// A macro or a build script changed this path.
    Writes(String),
    /// A macro started this program.
    StartsProgram(String),
    /// A macro or a build script talked to a server.
    UsesNetwork,
    /// This macro, build script or program reads the time.
    ReadsClock(String),
    /// A build script ran among the files of its last run.
    NotFromScratch,
    /// This file changed while the unit was being built.
    ChangedMeanwhile(String),
    /// The result could not be stored, for this reason.
    NotStored(String),
}

impl From<io::Error> for Miss {
    fn from(cause: io::Error) -> Self {
        Self::NotStored(cause.to_string())
    }
}
