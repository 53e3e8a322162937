//! What a traced process can be seen to do.

use std::ops::ControlFlow;
use std::path::PathBuf;

use nix::unistd::Pid;

/// One use of something outside a process. Every path is absolute.
#[derive(Debug, Clone, PartialEq, Eq)]
#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub(crate) enum Access {
    /// The process opened the path for reading, or asked about it.
    Read { path: PathBuf, exists: bool },
    /// The process listed the folder.
    List(PathBuf),
    /// The process became the program.
    Execute(PathBuf),
    /// The process created, changed or removed the path, which is given without symlinks.
    Write { path: PathBuf, existed: bool },
    /// The process connected to a server, or became one.
    Network,
    /// The process may have done anything, since it could not be followed.
    Unknown,
}

/// Whoever wants to know what a command does.
pub(crate) trait Watcher {
    /// Takes in an access, while the process that made it is stopped. `Break` ends the tracing.
    fn see(&mut self, process: Pid, access: Access) -> ControlFlow<()>;
}
