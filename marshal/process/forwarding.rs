//! Recognizing programs that pass a signal on by themselves. Marshal must not signal their children too,
//! since a second signal would cut a clean-up short.

use nix::sys::signal::Signal;
use nix::unistd::{Pid, getpgrp};

use crate::sys::lineage::is_marshals;
use crate::sys::platform;
use crate::sys::process_info::{CRATE_VARIABLE, Environment, ProcessInfo, SCRIPT_VARIABLE};

const USER_AGENT: &str = "npm_config_user_agent";
/// How each package manager begins its user agent, and the signals that it passes to its script.
const MANAGERS: [(&str, &[Signal]); 4] = [
    ("npm/", &[Signal::SIGTERM, Signal::SIGINT]),
    (PNPM, &[Signal::SIGTERM, Signal::SIGINT]),
    ("yarn/1.", &[Signal::SIGTERM]),
    ("bun/", &[Signal::SIGTERM, Signal::SIGINT]),
];
/// Without a terminal, pnpm gives its script a process group, and signals the whole group.
const PNPM: &str = "pnpm/";

/// Whom a package manager passes a signal to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Forwarded {
    Script,
    ScriptsGroup,
}

/// Whether the process is a nested marshal, which signals its own command's tree. The wrapper of a compiler
/// or a build script is the same binary, but passes nothing on.
pub(super) fn is_marshal(pid: Pid) -> bool {
    platform::executable(pid)
        .is_some_and(|file| is_marshals(&file) || Some(file) == platform::executable(Pid::this()))
        && !is_under_cargo(&platform::environment(pid))
}

fn is_under_cargo(environment: &Environment) -> bool {
    [CRATE_VARIABLE, SCRIPT_VARIABLE].iter().any(|name| environment.get(name).is_some())
}

/// The package manager whose script this process is part of, if it signals the script's whole group.
pub(super) fn manager_of_own_group() -> Option<Pid> {
    std::env::var(USER_AGENT).ok().filter(|agent| agent.starts_with(PNPM))?;
    let leader = platform::process(getpgrp())?;
    (by_manager(&leader, Signal::SIGTERM)? == Forwarded::ScriptsGroup).then_some(leader.parent)
}

/// Whether the process is a package's script, whose parent passes it the signal.
pub(super) fn by_manager(process: &ProcessInfo, signal: Signal) -> Option<Forwarded> {
    const SCRIPT: &str = "npm_lifecycle_script";

    let own = platform::environment(process.pid);
    // What a script starts has the same value.
    if Some(own.get(SCRIPT)?) == platform::environment(process.parent).get(SCRIPT) {
        return None;
    }
    let agent = own.get(USER_AGENT)?.to_str()?;
    let &(name, _) =
        MANAGERS.iter().find(|(name, passed)| agent.starts_with(name) && passed.contains(&signal))?;
    Some(if name == PNPM && process.group == process.pid {
        Forwarded::ScriptsGroup
    } else {
        Forwarded::Script
    })
}
