//! Checks that a command could start, so that nobody waits in the queue only to find that it cannot.

use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};

use crate::model::{Problem, Result};
use crate::process::script::{self, BASH};
use crate::process::{Invocation, lookup};

pub(super) fn check_folder(folder: &Path) -> Result<()> {
    if folder.is_dir() {
        return Ok(());
    }
    Err(Problem::new(format!("the folder `{}` does not exist", folder.display()))
        .help("create it, or correct the step's `cwd`"))
}

/// Returns the file that the command would run.
pub(super) fn check_program(invocation: &Invocation) -> Result<PathBuf> {
    check_interpreters(invocation)?;
    find(&invocation.program, invocation)
}

/// Checks that the interpreter of each of the command's scripts is there.
pub(super) fn check_interpreters(invocation: &Invocation) -> Result<()> {
    for text in &invocation.scripts {
        match script::interpreter(text) {
            Some(words) => find(words[0].as_ref(), invocation)?,
            None => find(BASH.as_ref(), invocation).map_err(|problem| {
                problem.help("install it, or pick another shell with a first line such as `#!/bin/sh -e`")
            })?,
        };
    }
    Ok(())
}

fn find(program: &OsStr, invocation: &Invocation) -> Result<PathBuf> {
    let folder = invocation.folder();
    let path = invocation.variable("PATH");
    let candidates = || lookup::candidates(program, path.as_deref(), folder);
    if let Some(found) = candidates().find(|file| lookup::is_executable(file)) {
        return Ok(found);
    }
    if let Some(file) = candidates().next() {
        return Err(Problem::cannot("run", &file, "it is not executable").help("allow it with `chmod +x`"));
    }
    let name = program.to_string_lossy();
    let help = if name.contains(' ') {
        "give the program and each argument as separate words, or start a shell with `sh -c`".to_owned()
    } else if lookup::has_folder(program) {
        format!("there is no such file from `{}`", folder.display())
    } else if name.contains('=') {
        "set variables with the step's `env`, or start the command with `env`".to_owned()
    } else if folder.join(program).is_file() {
        format!("for the file in its folder, write `./{name}`")
    } else {
        "install it, or put its folder on PATH".to_owned()
    };
    Err(Problem::new(format!("cannot find the program `{name}`")).help(help))
}

/// Explains why a command did not start. The system reports the same "not found" for a missing folder, a
/// missing program and a missing interpreter.
pub(crate) fn explain_spawn_failure(invocation: &Invocation, cause: &io::Error) -> Problem {
    match check_folder(invocation.folder()).and_then(|()| check_program(invocation)) {
        Err(problem) => problem,
        Ok(file) if cause.kind() == io::ErrorKind::NotFound => {
            Problem::cannot("run", &file, "its interpreter is missing")
                .help("check its `#!` line, which a CRLF line ending also breaks")
        }
        Ok(file) => Problem::cannot("run", &file, cause),
    }
}
