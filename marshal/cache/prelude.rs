//! The warm start runs in the command's own process, which then becomes cargo. So it is measured,
//! signalled, suspended and logged as the command is.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::process::CommandExt;
use std::process::Command;

use super::attempt::WarmTerms;
use crate::sys::platform;

pub(crate) const WARM_START: &str = "__warm-start";

/// What stands for `program` until its arguments are added. The program will be called `name`.
pub(crate) fn command(terms: &WarmTerms, program: &OsStr, name: &OsStr) -> io::Result<Command> {
    let mut command = Command::new(platform::own_executable()?);
    command.arg0("cargo-marshal").arg(WARM_START).arg(serde_json::to_string(terms)?).args([name, program]);
    Ok(command)
}

/// From the words after `WARM_START`: the terms, the program's name, and the program with its arguments.
pub(crate) fn read(words: &[OsString]) -> Option<(WarmTerms, &OsStr, &[OsString])> {
    let [terms, name, command @ ..] = words else { return None };
    Some((serde_json::from_str(terms.to_str()?).ok()?, name, command))
}
