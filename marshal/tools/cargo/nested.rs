//! Finds the cargo commands that a script or another program's arguments hold, such as `env A=1 cargo test`.
//!
//! Nothing is run, so this is a guess. It errs toward finding too many, since a command that is missed goes
//! unguarded.

use std::ffi::OsString;
use std::path::Path;

use crate::process::{Expanded, Invocation, script};
use crate::tools::shell;

/// Returns each cargo command with the folder and the variables that it may get.
pub(super) fn find(outer: &Invocation) -> Vec<Invocation> {
    let mut found = Vec::new();
    let mut texts: Vec<String> = outer.scripts.clone();
    if outer.is_script() {
        texts.retain(|text| script::is_shell_text(text));
    } else {
        texts = outer.args.iter().map(|arg| arg.to_string_lossy().into_owned()).collect();
        find_in(std::slice::from_ref(&texts), outer, &mut found);
    }
    for text in texts.iter().filter(|text| text.contains("cargo")) {
        find_in(&shell::possible_commands(text), outer, &mut found);
    }
    found
}

/// Follows the `cd`s and the assignments in the `commands` of one shell.
fn find_in(commands: &[Vec<String>], outer: &Invocation, found: &mut Vec<Invocation>) {
    let mut shell = Invocation { env: outer.env.clone(), ..Invocation::new(Vec::new(), outer.folder()) };
    for words in commands {
        if let [cd, folder] = words.as_slice()
            && cd == "cd"
            && let Some(folder) = expand(folder, &shell).map(|folder| shell.folder().join(folder))
            && folder.is_dir()
        {
            shell.cwd = folder.into();
        }
        let Some(position) = words.iter().position(|word| Path::new(word).ends_with("cargo")) else {
            assign(words, &mut shell);
            continue;
        };
        let args = words[position + 1..].iter().map(|word| expand(word, &shell).unwrap_or(word.clone()));
        let mut cargo =
            Invocation { program: "cargo".into(), args: args.map(OsString::from).collect(), ..shell.clone() };
        assign(&words[..position], &mut cargo);
        // A `cd` may have been in a subshell, or in a branch that is not taken.
        for command in [Invocation { cwd: outer.cwd.clone(), ..cargo.clone() }, cargo] {
            if !found.contains(&command) {
                found.push(command);
            }
        }
    }
}

/// Gives the command each variable of cargo's or rustup's that `words` assign.
fn assign(words: &[String], command: &mut Invocation) {
    for (name, value) in words.iter().filter_map(|word| word.split_once('=')) {
        if (name.starts_with("CARGO_") || name.starts_with("RUSTUP_"))
            && let Some(value) = expand(value, command)
        {
            command.env.retain(|(earlier, _)| earlier != name);
            command.env.push((name.to_owned(), Expanded::text(&value)));
        }
    }
}

/// Expands a path that begins with `~` or a variable. Returns `None` if some part of it is not known.
fn expand(word: &str, shell: &Invocation) -> Option<String> {
    let (first, rest) = word.split_at(word.find('/').unwrap_or(word.len()));
    let start = match first.strip_prefix('$') {
        Some("PWD") => shell.cwd.clone(),
        Some(name) => shell.variable(name)?,
        None if first == "~" => shell.variable("HOME")?,
        None => first.into(),
    };
    let expanded = start.into_string().ok()? + rest;
    if expanded.contains(['$', '\0']) { None } else { Some(expanded) }
}
