//! What a traced process can be seen to do.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

/// One use of something outside a process. Every path is absolute.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Access {
    /// The process opened the path for reading, or asked about it.
    Read { path: PathBuf, exists: bool },
    /// The process listed the folder.
    List(PathBuf),
    /// The process became the program.
    Execute(PathBuf),
    /// The process created, changed or removed the path, which is given without symlinks.
    Write { path: PathBuf, existed: bool },
    /// The process read the variable with this name. Only a program with marshal's hook reports this and the next.
    Variable(String),
    /// The process asked for the path of its working folder, or for the full form of another path.
    WorkingFolder(PathBuf),
    /// The process connected to a server, or became one.
    Network,
    /// The process needs what a traced one cannot have: to trace another, or to run a setuid program.
    NeedsNoTracer,
    /// The process may have done anything, since it could not be followed.
    Unknown,
}

/// Whoever wants to know what a command does.
pub(crate) trait Watcher {
    /// Takes in the next access, which a process of this `program` has made.
    fn see(&mut self, program: &Path, access: Access);
}
