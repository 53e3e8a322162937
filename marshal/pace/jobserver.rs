//! A jobserver: a pipe of tokens that cargo and make understand, in which each token allows one more job.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileTypeExt;
use std::os::unix::process::CommandExt;
use std::process::Command;

use nix::fcntl::{FcntlArg, FdFlag, OFlag, fcntl};
use nix::libc;

use crate::config::MAX_CPUS;
use crate::process::Invocation;
use crate::sys::StatePath;
use crate::sys::files::move_high;

/// The variables that can name a jobserver, in the order in which cargo reads them.
const VARIABLES: [&str; 3] = ["CARGO_MAKEFLAGS", "MAKEFLAGS", "MFLAGS"];

/// Marshal's end of the pipe. It is opened separately so that it never blocks, whatever flags the command
/// sets on its own ends.
pub(super) struct TokenPipe(File);

impl TokenPipe {
    /// Creates an empty pipe, and arranges for `command` to inherit it. The pipe has the name `scratch` only
    /// until its ends are open.
    pub(super) fn offer(
        scratch: &StatePath,
        command: &mut Command,
        invocation: &Invocation,
        for_make: bool,
    ) -> io::Result<Self> {
        scratch.make_fifo()?;
        let open = |flags| scratch.open_fifo(OFlag::O_RDWR | flags);
        let ends = (open(OFlag::O_NONBLOCK), open(OFlag::empty()), open(OFlag::empty()));
        scratch.remove()?;
        let own_end = ends.0?;
        let child_ends = [move_high(ends.1?), move_high(ends.2?)];

        // The `fifo:` form would need no descriptors, but it is fatal to make 4.3.
        let descriptors = format!("{},{}", child_ends[0].as_raw_fd(), child_ends[1].as_raw_fd());
        let flags = format!("-j --jobserver-fds={descriptors} --jobserver-auth={descriptors}");
        command.env("CARGO_MAKEFLAGS", &flags);
        if for_make {
            let inherited = invocation.variable("MAKEFLAGS").unwrap_or_default();
            let inherited = inherited.to_string_lossy();
            let (options, variables) = inherited.split_at(inherited.find(" -- ").unwrap_or(inherited.len()));
            command.env("MAKEFLAGS", format!("{options} {flags}{variables}"));
        }
        let inherit = move || {
            child_ends.iter().try_for_each(|end| fcntl(end, FcntlArg::F_SETFD(FdFlag::empty())).map(drop))
        };
        // SAFETY: the closure makes only `fcntl` calls, which are safe between fork and exec.
        unsafe { command.pre_exec(move || Ok(inherit()?)) };
        Ok(Self(own_end))
    }

    /// Adds up to `tokens`, and returns how many went in.
    pub(super) fn put(&self, tokens: u32) -> u32 {
        (&self.0).write(&vec![b'+'; tokens as usize]).unwrap_or(0) as u32
    }

    /// Takes out up to `tokens` that nobody is using, and returns how many there were.
    pub(super) fn take(&self, tokens: u32) -> u32 {
        (&self.0).read(&mut vec![0; tokens as usize]).unwrap_or(0) as u32
    }

    /// Counts the unused tokens by taking them out and putting them back, because on macOS `FIONREAD` gives 0
    /// for this pipe.
    pub(super) fn unused(&self) -> u32 {
        self.put(self.take(MAX_CPUS))
    }
}

/// Returns whether the command would inherit a working jobserver, or a `-j` in make's variables.
pub(super) fn is_inherited(invocation: &Invocation) -> bool {
    let is_pipe = |path: &str| fs::metadata(path).is_ok_and(|file| file.file_type().is_fifo());
    let sets_jobs = |flags: String| match last_jobserver(&flags) {
        Some(jobserver) => match jobserver.strip_prefix("fifo:") {
            Some(path) => is_pipe(path),
            None => jobserver
                .split(',')
                .all(|number| survives_exec(number) && is_pipe(&format!("/dev/fd/{number}"))),
        },
        // Cargo takes no notice of a bare `-j` in these variables.
        None => !invocation.is_cargo() && flags.split_whitespace().any(|word| word.starts_with("-j")),
    };
    VARIABLES.iter().filter_map(|name| invocation.variable(name)?.into_string().ok()).any(sets_jobs)
}

/// Returns whether a child would inherit the descriptor. Make closes its jobserver's descriptors for a recipe
/// with no `+`, and marshal's own files may have been given the same numbers since.
fn survives_exec(descriptor: &str) -> bool {
    // SAFETY: `F_GETFD` only reads, and fails on a closed descriptor.
    descriptor.parse().is_ok_and(|number| unsafe { libc::fcntl(number, libc::F_GETFD) } == 0)
}

/// Returns the value of the last `--jobserver-…=` option.
fn last_jobserver(flags: &str) -> Option<&str> {
    let mut options = flags.split_whitespace().rev();
    let (_, value) = options.find_map(|word| word.strip_prefix("--jobserver-")?.split_once('='))?;
    Some(value)
}

/// Removes the variables that name a jobserver, for a process that will not have its descriptors.
pub(crate) fn withhold_from(command: &mut Command) {
    for name in VARIABLES {
        if std::env::var(name).is_ok_and(|flags| flags.contains("--jobserver-")) {
            command.env_remove(name);
        }
    }
}
