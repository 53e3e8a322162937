//! The checks with which `doctor` verifies each thing that `setup` does.

use std::path::Path;

use super::agents::Agent;
use super::folders::Folders;
use super::machine::propose_addition;
use super::receipt::Receipt;
use super::{profile, user_file};
use crate::model::{Problem, Result};
use crate::queue::Queue;
use crate::shim::ShimProgram;
use crate::shim::link;
use crate::sys::files::with_tilde;

const RUN_SETUP: &str = "run `cargo marshal setup`";

/// Returns the name and the result of each check.
pub(super) fn examine(queue: &Queue) -> Vec<(&'static str, Result<String>)> {
    let mut checks = vec![("shim", check_shims())];
    let (folders, is_set_up) = match (Folders::find(queue), Receipt::read()) {
        (Ok(folders), Ok(receipt)) => (folders, !receipt.files.is_empty()),
        (Err(problem), _) | (_, Err(problem)) => {
            checks.push(("setup", Err(problem)));
            return checks;
        }
    };
    if is_set_up {
        for file in profile::files(&folders.home) {
            checks.push((
                "profile",
                check_file(&file, None, &folders, "the block that puts the shims on PATH"),
            ));
        }
    }
    for agent in Agent::ALL {
        if agent.folder(&folders.home).is_dir() || (is_set_up && agent.is_installed(&folders.home)) {
            checks.push((agent.program(), check_agent(agent, &folders)));
        }
    }
    checks
}

fn check_shims() -> Result<String> {
    let folder = link::folder()?;
    let is_first = |program: ShimProgram| {
        link::on_path(program.name()).first().is_some_and(|first| link::is_shim(first))
    };
    if !is_first(ShimProgram::Cargo) && folder.join("cargo").symlink_metadata().is_err() {
        return Ok("it is not installed; with `cargo marshal setup`, a plain `cargo build` takes turns too"
            .to_owned());
    }
    let mut real = Vec::new();
    for program in link::programs_to_shim() {
        if !is_first(program) {
            return Err(why_not_first(program, &folder));
        }
        let Some(path) = link::real_programs(program).next() else {
            return Err(
                Problem::new("there is no real cargo on PATH").help("add its folder, after the shim's")
            );
        };
        real.push(with_tilde(path));
    }
    if link::is_off() {
        return Err(Problem::new("MARSHAL_SHIM is off").help("unset it"));
    }
    Ok(format!("it stands before {}", real.join(", ")))
}

/// Explains why the first `program` on `PATH` is not its shim in `folder`.
fn why_not_first(program: ShimProgram, folder: &Path) -> Problem {
    let name = program.name();
    let link = folder.join(name);
    if !link.is_symlink() {
        return Problem::new(format!("{name} has none")).help(RUN_SETUP);
    }
    if !link::is_shim(&link) {
        return Problem::new(format!("{} no longer leads to cargo-marshal", with_tilde(&link)))
            .help(RUN_SETUP);
    }
    Problem::new(format!("it is installed, but is not the first {name} on PATH")).help(format!(
        "end your shell's profile with: {}, or after `setup` open a new shell",
        profile::path_line(folder)
    ))
}

fn check_agent(agent: Agent, folders: &Folders) -> Result<String> {
    let file = agent.settings_file(&folders.home);
    let message = check_file(
        &file,
        Some(agent),
        folders,
        "the shims on PATH and the state folder open to the sandbox",
    )?;
    if agent == Agent::Codex
        && let Some(missed) = missing_from_codex_path(&file)
    {
        return Err(Problem::new(format!(
            "the PATH in {} does not lead to the {missed} in use here",
            with_tilde(&file)
        ))
        .help("run `cargo marshal setup --undo` and `cargo marshal setup`, or add its folder there"));
    }
    Ok(message)
}

/// Checks that `setup` would add nothing to the file. The messages call marshal's settings `what`.
fn check_file(file: &Path, agent: Option<Agent>, folders: &Folders, what: &str) -> Result<String> {
    match propose_addition(file, agent, folders)? {
        None => Ok(format!("{} has {what}", with_tilde(file))),
        Some(_) => Err(Problem::new(format!("{} does not have {what}", with_tilde(file))).help(RUN_SETUP)),
    }
}

/// Returns a program whose folder is missing from the `PATH` in Codex's settings. That `PATH` is a copy, so
/// it can go out of date, as when a new version of Node is installed.
fn missing_from_codex_path(file: &Path) -> Option<&'static str> {
    let bytes = user_file::read(file).ok()??;
    let settings =
        Agent::Codex.parser()(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}')).ok()?;
    let path = settings.get(&["shell_environment_policy", "set", "PATH"].map(str::to_owned))?;
    let searched: Vec<_> =
        path.as_str()?.split(':').filter_map(|folder| Path::new(folder).canonicalize().ok()).collect();
    let is_missed = |&program: &ShimProgram| {
        let folder = link::real_programs(program).next().and_then(|real| real.parent()?.canonicalize().ok());
        folder.is_some_and(|folder| !searched.contains(&folder))
    };
    link::programs_to_shim().find(is_missed).map(ShimProgram::name)
}
