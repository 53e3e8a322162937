//! Runs a command and reports which files it uses, as `strace` would.
//!
//! This uses `ptrace` and not a seccomp filter, because a tracer can let go at any moment. A filter would stay
//! on any server that the command leaves behind, and would break that server once nobody answered it.

mod access;
#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
mod system_call;
#[cfg_attr(
    not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))),
    path = "no_tracer.rs"
)]
mod tracer;

use std::io;
use std::process::Command;

pub(crate) use access::{Access, Watcher};

use super::child::{self, Exit};
use crate::sys::fail_point;

/// Runs the command to its end, and tells the `watcher` what it and its descendants use.
///
/// The system may not allow tracing. The watcher is then told of one `Access::Unknown`, and a second command
/// is made and run plainly.
pub(crate) fn run(
    make_command: impl Fn() -> io::Result<Command> + Sync,
    watcher: Option<&mut (dyn Watcher + Send)>,
) -> io::Result<Exit> {
    if let Some(watcher) = watcher {
        let command = make_command()?;
        // The kernel lets go of any process that outlives the command when the tracing thread ends.
        let traced = std::thread::scope(|scope| {
            if fail_point::is_set("no-trace") {
                return None;
            }
            let thread = std::thread::Builder::new().spawn_scoped(scope, || tracer::run(command, watcher));
            thread.ok()?.join().ok()?
        });
        match traced {
            Some(exit) => return exit,
            None => _ = watcher.see(nix::unistd::Pid::this(), Access::Unknown),
        }
    }
    let child = make_command()?.spawn()?;
    child::wait_for(child::pid_of(&child))
}
