//! Runs a command and reports which files it uses, as `strace` would.
//!
//! A seccomp filter stops the command at each system call that has a path, and a `tracer` process looks at it through
//! `ptrace`. Seccomp's own notifications would be quicker, but a signal can make a call that waits for one fail.

mod access;
#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
mod filter;
mod report;
#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
mod system_call;
#[cfg_attr(
    not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))),
    path = "no_tracer.rs"
)]
pub(crate) mod tracer;
mod watch;

pub(crate) use access::{Access, Watcher};
pub(crate) use watch::{HIDDEN_COMMAND, run};
