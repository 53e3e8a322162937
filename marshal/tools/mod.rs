//! What marshal knows about other programs: cargo, the Node package managers, git and the shell.

pub(crate) mod cargo;
pub(crate) mod git;
pub(crate) mod inputs;
pub(crate) mod long_running;
pub(crate) mod npm;
pub(crate) mod path_dependencies;
pub(crate) mod program_call;
pub(crate) mod shell;
