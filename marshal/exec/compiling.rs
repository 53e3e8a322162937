//! Noticing that `cargo run` has compiled, and has started its program.
//!
//! Cargo tells the program its package's version. So it does each compiler and build script, which
//! have other variables as well.

use std::process::Command;
use std::time::Duration;

use nix::unistd::Pid;

use crate::model::Moment;
use crate::process::tree::Tree;
use crate::sys::platform;
use crate::sys::process_info::CRATE_VARIABLE;

const OF_THE_PACKAGE: &str = "CARGO_PKG_VERSION_PATCH";
const OF_THE_BUILD: [&str; 2] = [CRATE_VARIABLE, "CARGO_CFG_TARGET_ARCH"];
/// Cargo becomes the program, so the command itself is looked at this often.
pub(super) const LOOK: Duration = Duration::from_millis(20);
/// Behind a wrapper, cargo is one of the command's descendants, which cost more to find.
const SEARCH: Duration = Duration::from_millis(500);

pub(super) struct CompileWatch {
    searched: Moment,
}

impl CompileWatch {
    pub(super) fn new(command: &mut Command) -> Self {
        // An outer cargo may have left them.
        for name in OF_THE_BUILD.into_iter().chain([OF_THE_PACKAGE]) {
            command.env_remove(name);
        }
        Self { searched: Moment::now() }
    }

    pub(super) fn has_compiled(&mut self, tree: &mut Tree) -> bool {
        if self.searched.elapsed() < SEARCH {
            return is_the_program(tree.root());
        }
        self.searched = Moment::now();
        tree.members().any(|member| is_the_program(member.pid))
    }
}

fn is_the_program(pid: Pid) -> bool {
    let environment = platform::environment(pid);
    environment.get(OF_THE_PACKAGE).is_some()
        && OF_THE_BUILD.iter().all(|name| environment.get(name).is_none())
}
