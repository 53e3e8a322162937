//! Turns the scripts of a `shell` key into a command.
//!
//! A script runs under bash, with the options that make it stop at its first failure. One that begins with a
//! `#!` line runs under that interpreter instead. Interpreters agree only on how they take a file, so such a
//! script is written to one.

use std::ffi::OsString;
use std::process::Command;
use std::{fs, io};

use tempfile::TempDir;

pub(crate) const BASH: &str = "bash";
/// Without `--norc`, bash reads `~/.bashrc` when its stdin is a socket, as it is under Node.
const BASH_OPTIONS: [&str; 5] = ["--norc", "-e", "-o", "pipefail", "-c"];
/// The shell that joins several scripts. Every machine has it, so a `#!` line works where there is no bash.
const JOINING_SHELL: &str = "/bin/sh";
/// The folder that holds the files of a command's scripts, each named by its position in the list.
pub(crate) const SCRIPTS_VARIABLE: &str = "MARSHAL_SCRIPTS";

/// Returns the program and the options that the script's `#!` line names, or `None` if it has no such line.
pub(crate) fn interpreter(script: &str) -> Option<Vec<&str>> {
    let line = script.trim_start().strip_prefix("#!")?.lines().next()?;
    let words: Vec<&str> = line.split_whitespace().collect();
    if words.is_empty() { None } else { Some(words) }
}

/// Returns whether the script is in a shell's language, so that marshal can read it.
pub(crate) fn is_shell_text(script: &str) -> bool {
    let is_shell =
        |word: &&str| matches!(word.rsplit('/').next(), Some("sh" | "bash" | "dash" | "ash" | "ksh" | "zsh"));
    interpreter(script).is_none_or(|words| words.iter().any(is_shell))
}

/// Returns the command that runs `scripts` one by one, up to the first failure. Their arguments follow it.
///
/// Each script gets a process of its own. A subshell would not do, because `-e` has no effect in one that
/// stands before `&&`.
pub(super) fn command_words(scripts: &[String], name: &str) -> Vec<OsString> {
    if let [only] = scripts
        && interpreter(only).is_none()
    {
        let script = as_operand(only);
        let words = [BASH].into_iter().chain(BASH_OPTIONS).chain([script.as_str(), name]);
        return words.map(OsString::from).collect();
    }
    let mut commands = Vec::new();
    for (position, script) in scripts.iter().enumerate() {
        commands.push(match interpreter(script) {
            Some(words) => {
                let interpreter = Vec::from_iter(words.into_iter().map(quoted)).join(" ");
                format!(r#"{interpreter} "${SCRIPTS_VARIABLE}/{position}" "$@""#)
            }
            None => format!(r#"{BASH} {} {} "$0" "$@""#, BASH_OPTIONS.join(" "), quoted(&as_operand(script))),
        });
    }
    if let Some(last) = commands.last_mut() {
        last.insert_str(0, "exec ");
    }
    [JOINING_SHELL, "-c", &commands.join(" &&\n"), name].map(OsString::from).into()
}

/// Writes the scripts that have a `#!` line to a private folder, and tells `command` where that is. The
/// folder is removed when the result is dropped.
pub(crate) fn write_files(scripts: &[String], command: &mut Command) -> io::Result<Option<TempDir>> {
    if scripts.iter().all(|script| interpreter(script).is_none()) {
        return Ok(None);
    }
    let folder = TempDir::with_prefix("marshal-scripts-")?;
    for (position, script) in scripts.iter().enumerate().filter(|(_, script)| interpreter(script).is_some()) {
        fs::write(folder.path().join(position.to_string()), without_indentation(script))?;
    }
    command.env(SCRIPTS_VARIABLE, folder.path());
    Ok(Some(folder))
}

/// Removes the indentation of the `#!` line from every line, since it belongs to the config file's layout.
fn without_indentation(script: &str) -> String {
    let from_interpreter = script.trim_start();
    let leading = &script[..script.len() - from_interpreter.len()];
    let indentation = leading.rsplit('\n').next().unwrap_or_default();
    from_interpreter
        .split_inclusive('\n')
        .map(|line| line.strip_prefix(indentation).unwrap_or(line))
        .collect()
}

/// Bash would take a script that begins with `-` or `+` for an option.
fn as_operand(script: &str) -> String {
    if script.starts_with(['-', '+']) { format!(" {script}") } else { script.to_owned() }
}

fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}
