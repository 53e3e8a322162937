//! What Codex needs, which depends on what its config already says.
//!
//! The shims do not go into `shell_environment_policy.set.PATH` unless the user has set that. Codex expands
//! nothing there, so the value would replace the `PATH` of every project.

use std::path::Path;

use serde_json::Value;

use super::settings::{Addition, CopiedPath, RequiredSetting, Settings, keys};
use super::shell::{Profile, ShellKind, Syntax, login_shell};
use crate::model::Problem;
use crate::shim::link;
use crate::sys::files::with_tilde;

const PATH_KEY: &str = "shell_environment_policy.set.PATH";
const FULL_ACCESS: &str = ":danger-full-access";

/// What it takes to let the permission profile that `default_permissions` names write the state folder.
/// Codex ignores `writable_roots` while such a profile is in use.
enum StateAccess {
    /// No profile is chosen, or the one that is may write everything.
    NeedsNothing,
    NeedsEntry(RequiredSetting),
    /// The profile is built in or is defined in another file, so this file can only extend it.
    NeedsOwnProfile {
        chosen: String,
    },
    /// The profile has another rule for the folder, which is not for `setup` to change.
    IsRefused {
        chosen: String,
    },
}

/// Returns the files that put the shims on the `PATH` of Codex's commands. `folder` is Codex's own.
///
/// Codex applies its `.env` to the `PATH` that it is started with. It then runs most commands in a login shell,
/// which may set `PATH` anew. That is the shell of the user's account, if Codex knows it.
pub(super) fn profiles(folder: &Path, home: &Path) -> Vec<Profile> {
    let login = login_shell();
    let shell = match ShellKind::of(&login) {
        known @ (ShellKind::Bash | ShellKind::Zsh) => known,
        _ if login.ends_with("sh") => ShellKind::Other,
        _ if cfg!(target_os = "macos") => ShellKind::Zsh,
        _ => ShellKind::Bash,
    };
    let mut profiles = shell.profiles(home);
    profiles.push(Profile { path: folder.join(".env"), syntax: Syntax::Dotenv });
    profiles
}

pub(super) fn required_settings(config: &dyn Settings, shims: &str, state: &str) -> Vec<RequiredSetting> {
    let mut required = Vec::new();
    if config.get(&keys(PATH_KEY)).is_some() {
        required.push(RequiredSetting::SearchPath {
            key: keys(PATH_KEY),
            first: shims.to_owned(),
            rest: None,
        });
    }
    // This is needed beside a profile too, because `--sandbox` turns the profile off.
    required.push(RequiredSetting::Item {
        list: keys("sandbox_workspace_write.writable_roots"),
        item: state.into(),
    });
    if let StateAccess::NeedsEntry(entry) = state_access(config, state) {
        required.push(entry);
    }
    required
}

/// Returns what is wrong in the config at `file` that only the user can put right. `added` is what `setup` has
/// added to that file before.
pub(super) fn problems(config: &dyn Settings, file: &Path, added: &[Addition], state: &str) -> Vec<Problem> {
    let file = with_tilde(file);
    let entry = format!("{} = \"write\"", toml_edit::Key::new(state));
    let stays_closed = |chosen: &str| {
        Problem::new(format!(
            "the permission profile `{chosen}` in {file} keeps the state folder closed to Codex"
        ))
    };
    let mut problems = Vec::new();
    match state_access(config, state) {
        StateAccess::NeedsNothing | StateAccess::NeedsEntry(_) => {}
        StateAccess::NeedsOwnProfile { chosen } => problems.push(stays_closed(&chosen).help(format!(
            "replace its `default_permissions` line with `default_permissions = \"marshal\"` and \
             `permissions.marshal = {{ extends = {chosen:?}, filesystem = {{ {entry} }} }}`"
        ))),
        StateAccess::IsRefused { chosen } => {
            problems
                .push(stays_closed(&chosen).help(format!("change its rule for that folder to `{entry}`")));
        }
    }
    // If the shims were put in front of the `PATH` later, it had by then become the user's own.
    let last_path = added.iter().rfind(|addition| addition.is_search_path());
    if last_path.and_then(|addition| addition.copied_path(config)) == Some(CopiedPath::Edited) {
        problems.push(copied_path_problem(&file).help(format!(
            "it has been edited since, so delete `{PATH_KEY}` yourself; to keep it, run \
             `cargo marshal setup --undo` and `cargo marshal setup`"
        )));
    }
    problems
}

/// Describes the copy of `PATH` that an earlier release wrote into the config, which is shown as `file`.
pub(super) fn copied_path_problem(file: &str) -> Problem {
    Problem::new(format!(
        "{file} has a PATH that an earlier `setup` copied, which replaces each project's own"
    ))
}

/// Returns a program whose folder is missing from the `PATH` that the config sets, if it sets one. Such a
/// `PATH` goes out of date, as when a new version of Node is installed.
pub(super) fn missing_from_own_path(config: &dyn Settings) -> Option<&'static str> {
    let path = config.get(&keys(PATH_KEY))?;
    let searched: Vec<_> =
        path.as_str()?.split(':').filter_map(|folder| Path::new(folder).canonicalize().ok()).collect();
    let missed = link::built_in_to_shim().find(|&program| {
        let folder = link::real_programs(program).next().and_then(|real| real.parent()?.canonicalize().ok());
        folder.is_some_and(|folder| !searched.contains(&folder))
    });
    missed.map(|program| program.name())
}

fn state_access(config: &dyn Settings, state: &str) -> StateAccess {
    let chosen = match config.get(&keys("default_permissions")) {
        Some(Value::String(name)) if name != FULL_ACCESS => name,
        _ => return StateAccess::NeedsNothing,
    };
    let key = ["permissions", &chosen, "filesystem", state].map(str::to_owned).to_vec();
    if config.get(&key[..2]).is_none() {
        return StateAccess::NeedsOwnProfile { chosen };
    }
    match config.get(&key) {
        Some(rule) if rule != "write" => StateAccess::IsRefused { chosen },
        _ => StateAccess::NeedsEntry(RequiredSetting::Entry { key, value: "write".into() }),
    }
}
