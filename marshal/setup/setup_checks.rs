//! `doctor`'s checks of each thing that `setup` does.

use std::path::Path;

use super::agents::Agent;
use super::machine::addition;
use super::places::Places;
use super::receipt::Receipt;
use super::{profile, user_file};
use crate::model::{Problem, Result};
use crate::queue::Queue;
use crate::shim::ShimProgram;
use crate::shim::link;
use crate::sys::files::with_tilde;

const SET_UP: &str = "run `cargo marshal setup`";

/// Each check's name, and how it went.
pub(super) fn examine(queue: &Queue) -> Vec<(&'static str, Result<String>)> {
    let mut checks = vec![("shim", shims())];
    let (places, is_set_up) = match (Places::of(queue), Receipt::read()) {
        (Ok(places), Ok(receipt)) => (places, !receipt.files.is_empty()),
        (Err(problem), _) | (_, Err(problem)) => {
            checks.push(("setup", Err(problem)));
            return checks;
        }
    };
    for file in profile::files(&places.home).iter().filter(|_| is_set_up) {
        checks.push(("profile", is_complete(file, None, &places, "the block that puts the shims on PATH")));
    }
    for agent in Agent::ALL {
        if agent.folder(&places.home).is_dir() || (is_set_up && agent.is_installed(&places.home)) {
            checks.push((agent.program(), settings(agent, &places)));
        }
    }
    checks
}

fn shims() -> Result<String> {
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
        let (name, link) = (program.name(), folder.join(program.name()));
        if !is_first(program) {
            return Err(match (link.is_symlink(), link::is_shim(&link)) {
                (false, _) => Problem::new(format!("{name} has none")).help(SET_UP),
                (_, false) => Problem::new(format!("{} no longer leads to cargo-marshal", with_tilde(&link)))
                    .help(SET_UP),
                _ => Problem::new(format!("it is installed, but is not the first {name} on PATH")).help(
                    format!(
                        "end your shell's profile with: {}, or after `setup` open a new shell",
                        profile::path_line(&folder)
                    ),
                ),
            });
        }
        real.push(with_tilde(link::real_programs(program).next().ok_or_else(|| {
            Problem::new("there is no real cargo on PATH").help("add its folder, after the shim's")
        })?));
    }
    if link::is_off() {
        return Err(Problem::new("MARSHAL_SHIM is off").help("unset it"));
    }
    Ok(format!("it stands before {}", real.join(", ")))
}

fn settings(agent: Agent, places: &Places) -> Result<String> {
    let file = agent.file(&places.home);
    let message = is_complete(
        &file,
        Some(agent),
        places,
        "the shims on PATH and the state folder open to the sandbox",
    )?;
    if agent == Agent::Codex
        && let Some(missed) = missed_by_codex(&file)
    {
        return Err(Problem::new(format!(
            "the PATH in {} does not lead to the {missed} in use here",
            with_tilde(&file)
        ))
        .help("run `cargo marshal setup --undo` and `cargo marshal setup`, or add its folder there"));
    }
    Ok(message)
}

fn is_complete(file: &Path, agent: Option<Agent>, places: &Places, what: &str) -> Result<String> {
    match addition(file, agent, places)? {
        None => Ok(format!("{} has {what}", with_tilde(file))),
        Some(_) => Err(Problem::new(format!("{} does not have {what}", with_tilde(file))).help(SET_UP)),
    }
}

/// Its `PATH` is a copy, which a new version of Node can leave behind.
fn missed_by_codex(file: &Path) -> Option<&'static str> {
    let bytes = user_file::read(file).ok()??;
    let settings =
        Agent::Codex.parser()(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}')).ok()?;
    let path = settings.get(&["shell_environment_policy", "set", "PATH"].map(str::to_owned))?;
    let folders: Vec<_> =
        path.as_str()?.split(':').filter_map(|folder| Path::new(folder).canonicalize().ok()).collect();
    let is_missed = |&program: &ShimProgram| {
        let folder = link::real_programs(program).next().and_then(|real| real.parent()?.canonicalize().ok());
        folder.is_some_and(|folder| !folders.contains(&folder))
    };
    link::programs_to_shim().find(is_missed).map(ShimProgram::name)
}
