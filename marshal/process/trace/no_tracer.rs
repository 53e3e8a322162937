//! The tracer of a system on which nothing can be traced.

use std::io;
use std::process::Command;

use super::access::Watcher;
use crate::process::child::Exit;

pub(super) fn run(_: Command, _: &mut dyn Watcher) -> Option<io::Result<Exit>> {
    None
}
