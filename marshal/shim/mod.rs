//! The shims: links to this binary under other programs' names, which queue a typed command.

mod command;
pub(crate) mod link;

pub(crate) use command::{ShimCommand, ShimProgram};
