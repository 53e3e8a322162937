//! The checks with which `doctor` verifies each thing that `setup` does.

use std::path::Path;

use super::agents::{Agent, all_profiles};
use super::folders::Folders;
use super::machine::{Change, propose_block, propose_settings, read_settings};
use super::receipt::Receipt;
use super::settings::CopiedPath;
use super::shell::{Profile, users_shell};
use super::{codex, new_shell};
use crate::model::{Problem, Result};
use crate::queue::Queue;
use crate::shim::ShimProgram;
use crate::shim::link;
use crate::sys::files::with_tilde;

const RUN_SETUP: &str = "run `cargo marshal setup`";

/// Returns the name and the result of each check. `tools` are the programs that `[shim.tools]` queues.
pub(super) fn examine(queue: &Queue, tools: &[String]) -> Vec<(&'static str, Result<String>)> {
    let mut checks = vec![("shim", check_shims(tools))];
    let (folders, receipt) = match (Folders::find(queue), Receipt::read()) {
        (Ok(folders), Ok(receipt)) => (folders, receipt),
        (Err(problem), _) | (_, Err(problem)) => {
            checks.push(("setup", Err(problem)));
            return checks;
        }
    };
    let is_set_up = !receipt.files.is_empty();
    if is_set_up {
        for profile in all_profiles(&folders.home, &[]) {
            checks.push(("profile", check_profile(&profile, &folders)));
        }
    }
    for agent in Agent::ALL {
        if agent.folder(&folders.home).is_dir() || (is_set_up && agent.is_installed(&folders.home)) {
            checks.push((agent.program(), check_agent(agent, &folders, &receipt)));
        }
    }
    checks
}

fn check_shims(tools: &[String]) -> Result<String> {
    let folder = link::folder()?;
    let is_first = |program: ShimProgram| {
        link::on_path(program.name()).first().is_some_and(|first| link::is_shim(first))
    };
    if !is_first(ShimProgram::Cargo) && folder.join("cargo").symlink_metadata().is_err() {
        return Ok("it is not installed; with `cargo marshal setup`, a plain `cargo build` takes turns too"
            .to_owned());
    }
    let mut real = Vec::new();
    for name in link::names_to_shim(tools)? {
        let program = ShimProgram::from_name(&name);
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
    Ok(format!("it comes before {}", real.join(", ")))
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
    if let (ShimProgram::Tool(_), Some(first)) = (program, link::on_path(name).first()) {
        // Cargo's shim has been checked first, so the folder is on `PATH`, and a virtualenv or the like is ahead.
        return Problem::new(format!(
            "{} comes before the shim for {name}, and is not queued",
            with_tilde(first)
        ))
        .help(format!("put {} first on PATH again after you activate an environment", with_tilde(folder)));
    }
    let line = new_shell::line_to_add(&users_shell(), folder);
    Problem::new(format!("it is installed, but is not the first {name} on PATH"))
        .help(format!("end your shell's profile with {line}, or after `setup` open a new shell"))
}

fn check_profile(profile: &Profile, folders: &Folders) -> Result<String> {
    check_file(&profile.path, propose_block(profile, folders)?, "the block that puts the shims on PATH")
}

fn check_agent(agent: Agent, folders: &Folders, receipt: &Receipt) -> Result<String> {
    let file = agent.settings_file(&folders.home);
    if agent == Agent::Codex {
        check_codex_config(&file, folders, receipt)?;
    }
    let what = match agent {
        Agent::Claude => "the shims on PATH and the state folder open to the sandbox",
        Agent::Codex => "the settings that its sandbox needs to reach the queue",
    };
    let message = check_file(&file, propose_settings(agent, folders, receipt)?, what)?;
    // The profiles of the user's own shell come first, and have a check of their own.
    let shells_own = all_profiles(&folders.home, &[]).len();
    for profile in all_profiles(&folders.home, &[agent]).iter().skip(shells_own) {
        check_profile(profile, folders)?;
    }
    Ok(message)
}

/// Looks for the faults in Codex's config that are not a missing setting.
fn check_codex_config(file: &Path, folders: &Folders, receipt: &Receipt) -> Result<()> {
    let Some(config) = read_settings(Agent::Codex, folders) else { return Ok(()) };
    let added = receipt.additions_to(file);
    if added.iter().any(|addition| addition.copied_path(&*config) == Some(CopiedPath::Unchanged)) {
        return Err(codex::copied_path_problem(&with_tilde(file)).help(RUN_SETUP));
    }
    if let Some(problem) = codex::problems(&*config, file, added, &folders.state).into_iter().next() {
        return Err(problem);
    }
    match codex::missing_from_own_path(&*config) {
        None => Ok(()),
        Some(missed) => {
            let message =
                format!("the PATH in {} does not lead to the {missed} in use here", with_tilde(file));
            Err(Problem::new(message).help("add its folder there, or delete that PATH"))
        }
    }
}

/// Checks that `setup` has no `change` to make to the file. The messages call marshal's settings `what`.
fn check_file(file: &Path, change: Option<Change>, what: &str) -> Result<String> {
    match change {
        None => Ok(format!("{} has {what}", with_tilde(file))),
        Some(_) => Err(Problem::new(format!("{} does not have {what}", with_tilde(file))).help(RUN_SETUP)),
    }
}
