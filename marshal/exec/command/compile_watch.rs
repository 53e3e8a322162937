//! Noticing that `cargo run` has finished compiling, and has started its program.
//!
//! Cargo gives the program its package's version in a variable. Compilers and build scripts get that
//! variable too, but they also get others, which tells them apart.

use std::process::Command;
use std::time::Duration;

use nix::unistd::Pid;

use crate::model::Moment;
use crate::process::tree::Tree;
use crate::sys::platform;
use crate::sys::process_info::CRATE_VARIABLE;

const PACKAGE_VARIABLE: &str = "CARGO_PKG_VERSION_PATCH";
const BUILD_VARIABLES: [&str; 2] = [CRATE_VARIABLE, "CARGO_CFG_TARGET_ARCH"];
/// Cargo replaces itself with the program, so the command's own process is checked this often.
pub(super) const CHECK_INTERVAL: Duration = Duration::from_millis(20);
/// Behind a wrapper script, cargo is one of the command's descendants. Finding those costs more, so it is
/// done less often.
const SEARCH_INTERVAL: Duration = Duration::from_millis(500);

pub(super) struct CompileWatch {
    last_searched: Moment,
}

impl CompileWatch {
    pub(super) fn new(command: &mut Command) -> Self {
        // An outer cargo may have set these variables, which would look as if the program had started.
        for name in BUILD_VARIABLES.into_iter().chain([PACKAGE_VARIABLE]) {
            command.env_remove(name);
        }
        Self { last_searched: Moment::now() }
    }

    pub(super) fn has_compiled(&mut self, tree: &mut Tree) -> bool {
        if self.last_searched.elapsed() < SEARCH_INTERVAL {
            return is_the_program(tree.root());
        }
        self.last_searched = Moment::now();
        tree.members().any(|member| is_the_program(member.pid))
    }
}

fn is_the_program(pid: Pid) -> bool {
    let environment = platform::environment(pid);
    environment.get(PACKAGE_VARIABLE).is_some()
        && BUILD_VARIABLES.iter().all(|name| environment.get(name).is_none())
}
