//! Starts the user's shell as a terminal would, to prove that it finds the shims.
//!
//! An edited profile is no proof. The shell may read another file, the profile may return before the block,
//! and a later line may put another cargo first.

use std::ffi::{OsStr, OsString};
use std::io::{self, Read, Seek};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use nix::sys::signal::{Signal, killpg};
use nix::unistd::{Pid, setsid};

use super::shell::{ShellKind, users_shell};
use crate::model::{Problem, Result};
use crate::process::{command_line, lookup};
use crate::shim::link;
use crate::sys::Backoff;
use crate::sys::files::with_tilde;

/// Shells differ in their variables, but all run a program with a single-quoted argument alike.
const PRINT_PATH: &str = r#"/bin/sh -c 'printf "\nmarshal-path=%s\n" "$PATH"'"#;
const ANSWER_PREFIX: &[u8] = b"marshal-path=";
const TIME_LIMIT: Duration = Duration::from_secs(10);
const CHECK_INTERVAL: Duration = Duration::from_millis(10);
const MAX_OUTPUT_BYTES: u64 = 1 << 20;

/// What a new shell has shown. Each problem's help says what to add to the shell's profile.
pub(crate) enum NewShell {
    FindsShims,
    MissesShims(Problem),
    /// The shell could not be started, or did not say what its `PATH` is.
    GaveNoAnswer(Problem),
}

/// Starts the user's shell in each way that a terminal may start it.
pub(crate) fn check() -> Result<NewShell> {
    let (program, shims) = (users_shell(), link::folder()?);
    let kind = ShellKind::of(&program);
    // An unknown shell may read no profile when it is given a command. But if the one that started marshal
    // has the shims first, the user has already set it up.
    if kind == ShellKind::Other && first_missed(&std::env::var_os("PATH").unwrap_or_default()).is_none() {
        return Ok(NewShell::FindsShims);
    }
    let ways: &[&[&str]] = match kind {
        ShellKind::Bash | ShellKind::Zsh | ShellKind::Fish => &[&["-i"], &["-l", "-i"]],
        // The C shells take `-l` only as their sole argument.
        ShellKind::Other if is_c_shell(&program) => &[&["-i"]],
        ShellKind::Nushell | ShellKind::Other => &[&["-l", "-i"]],
    };
    let help =
        format!("make sure that the shell's start-up files end by running {}", line_to_add(&program, &shims));
    for flags in ways {
        let shell = format!("{} {}", program.display(), flags.join(" "));
        let problem = |message: String| Problem::new(message).help(&help);
        match search_path_in(&program, flags, &shims).map(|path| first_missed(&path)) {
            Ok(None) => {}
            Ok(Some(name)) => {
                let message = format!("in a new `{shell}`, the shim is not the first {name} on PATH");
                return Ok(NewShell::MissesShims(problem(message)));
            }
            Err(cause) => {
                let message = format!("cannot tell whether a new `{shell}` finds the shims: {cause}");
                return Ok(NewShell::GaveNoAnswer(problem(message)));
            }
        }
    }
    Ok(NewShell::FindsShims)
}

/// Describes the line that puts the shims first on `PATH` in the shell `program`.
pub(super) fn line_to_add(program: &Path, shims: &Path) -> String {
    let kind = ShellKind::of(program);
    let line = kind.syntax().path_line(shims);
    if is_c_shell(program) {
        format!("this line: setenv PATH {}:\"$PATH\"", command_line([shims.as_os_str()]))
    } else if kind == ShellKind::Other {
        format!("a line that puts {} first on PATH, which in a POSIX shell is: {line}", with_tilde(shims))
    } else {
        format!("this line: {line}")
    }
}

fn is_c_shell(program: &Path) -> bool {
    program.ends_with("csh") || program.ends_with("tcsh")
}

/// Returns the name of a program that `search_path` does not lead to the shim of.
fn first_missed(search_path: &OsStr) -> Option<&'static str> {
    link::built_in_to_shim().map(|program| program.name()).find(|name| {
        let mut candidates = lookup::candidates(name.as_ref(), Some(search_path), Path::new(""));
        !candidates.find(|file| lookup::is_executable(file)).is_some_and(|first| link::is_shim(&first))
    })
}

/// Returns the `PATH` that the shell has once it has read its profiles.
fn search_path_in(program: &Path, flags: &[&str], shims: &Path) -> io::Result<OsString> {
    // A shell that inherited the shims would prove nothing.
    let inherited = std::env::var_os("PATH").unwrap_or_default();
    let without_shims = std::env::split_paths(&inherited).filter(|folder| folder != shims);
    // A profile may start a daemon, which would keep a pipe open for ever.
    let mut output = tempfile::tempfile()?;
    let mut command = Command::new(program);
    command.args(flags).args(["-c", PRINT_PATH]);
    command.env("PATH", std::env::join_paths(without_shims).map_err(io::Error::other)?);
    command.current_dir(std::env::home_dir().unwrap_or("/".into()));
    command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(Stdio::null());
    // An interactive shell would take over marshal's terminal, so it gets a session with none.
    // SAFETY: `setsid` is safe between fork and exec.
    unsafe { command.pre_exec(|| Ok(setsid().map(drop)?)) };
    wait_within_limit(command.spawn()?)?;

    let mut printed = Vec::new();
    output.rewind()?;
    output.take(MAX_OUTPUT_BYTES).read_to_end(&mut printed)?;
    let answer = printed.split(|&byte| byte == b'\n').find_map(|line| line.strip_prefix(ANSWER_PREFIX));
    answer.map(|path| OsStr::from_bytes(path).to_owned()).ok_or(io::Error::other("it did not run a command"))
}

fn wait_within_limit(mut shell: Child) -> io::Result<()> {
    let mut pauses = Backoff::fixed(CHECK_INTERVAL).within(TIME_LIMIT);
    while shell.try_wait()?.is_none() {
        if !pauses.sleep() {
            let _ = killpg(Pid::from_raw(shell.id().cast_signed()), Signal::SIGKILL);
            shell.wait()?;
            return Err(io::Error::other(format!("it was still starting after {} s", TIME_LIMIT.as_secs())));
        }
    }
    Ok(())
}
