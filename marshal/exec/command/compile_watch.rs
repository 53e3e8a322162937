//! Noticing that `cargo run` has finished compiling, and has started its program.
//!
//! Cargo gives the program its package's version in a variable. Compilers and build scripts get that
//! variable too, but they also get others, which tells them apart.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use nix::unistd::Pid;

use crate::model::Moment;
use crate::process::tree::Tree;
use crate::sys::platform;
use crate::sys::process_info::{CRATE_VARIABLE, SCRIPT_VARIABLE};

const PACKAGE_VARIABLE: &str = "CARGO_PKG_VERSION_PATCH";
const BUILD_VARIABLES: [&str; 2] = [CRATE_VARIABLE, SCRIPT_VARIABLE];
/// Cargo replaces itself with the program, so the command's own process is checked this often.
pub(super) const CHECK_INTERVAL: Duration = Duration::from_millis(20);
/// Behind a wrapper script, cargo is one of the command's descendants. Finding those costs more, so it is
/// done less often.
const SEARCH_INTERVAL: Duration = Duration::from_millis(500);

pub(super) struct CompileWatch {
    last_searched: Moment,
    /// Whether the command's own process has been seen to be cargo.
    was_cargo: bool,
    has_compiled: bool,
}

impl CompileWatch {
    pub(super) fn new(command: &mut Command) -> Self {
        // An outer cargo may have set these variables, which would look as if the program had started.
        for name in BUILD_VARIABLES.into_iter().chain([PACKAGE_VARIABLE]) {
            command.env_remove(name);
        }
        Self { last_searched: Moment::now(), was_cargo: false, has_compiled: false }
    }

    /// Behind a wrapper script, the answer may be `SEARCH_INTERVAL` old.
    pub(super) fn has_compiled(&mut self, tree: &mut Tree) -> bool {
        if self.last_searched.elapsed() >= SEARCH_INTERVAL {
            return self.has_compiled_by_now(tree);
        }
        self.has_compiled = self.has_compiled || self.has_become_the_program(tree.root());
        self.has_compiled
    }

    pub(super) fn has_compiled_by_now(&mut self, tree: &mut Tree) -> bool {
        self.last_searched = Moment::now();
        self.has_compiled = self.has_compiled
            || self.has_become_the_program(tree.root())
            || tree.members().any(|member| is_the_program(member.pid));
        self.has_compiled
    }

    /// A program may empty its environment at once, so it also counts that cargo has been replaced.
    fn has_become_the_program(&mut self, command: Pid) -> bool {
        match platform::executable(command) {
            Some(file) if is_real_cargo(&file) && !is_the_program(command) => {
                self.was_cargo = true;
                false
            }
            Some(_) if self.was_cargo => true,
            _ => is_the_program(command),
        }
    }
}

/// Rustup's and other proxies are called `cargo` too, and go on to become the real one, which lies beside
/// the compiler's libraries.
fn is_real_cargo(file: &Path) -> bool {
    file.ends_with("bin/cargo") && file.with_file_name("../lib/rustlib").exists()
}

fn is_the_program(pid: Pid) -> bool {
    let environment = platform::environment(pid);
    environment.get(PACKAGE_VARIABLE).is_some()
        && BUILD_VARIABLES.iter().all(|name| environment.get(name).is_none())
}
