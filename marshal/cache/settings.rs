//! How a step tells the compilers and build scripts below it that `warm-start` is on.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::folders::Folders;
use crate::plan::WarmStart;
use crate::tools::cargo::lock_file::{LockFile, same_name};

const SETTINGS_VARIABLE: &str = "MARSHAL_WARM_START";
/// This names the program that a build script hands itself over to. The script's hook spells it too.
pub(super) const SCRIPT_RUNNER_VARIABLE: &str = "MARSHAL_SCRIPT_RUNNER";

#[derive(Serialize, Deserialize)]
pub(super) struct Settings {
    except: Vec<String>,
    pub(super) max_bytes: u64,
    /// The longest that a unit may wait for another worktree to build it.
    pub(super) max_wait: Option<Duration>,
}

/// Turns reuse on or off for `command`, whatever an enclosing run has chosen.
pub(crate) fn pass_to(command: &mut Command, warm_start: Option<&WarmStart>, max_wait: Option<Duration>) {
    let encode = |planned: &WarmStart| {
        let settings = Settings { except: planned.except.clone(), max_bytes: planned.max_bytes, max_wait };
        Some((serde_json::to_string(&settings).ok()?, std::env::current_exe().ok()?))
    };
    if let Some((settings, own_path)) = warm_start.and_then(encode) {
        command.env(SETTINGS_VARIABLE, settings).env(SCRIPT_RUNNER_VARIABLE, own_path);
    } else {
        command.env_remove(SETTINGS_VARIABLE).env_remove(SCRIPT_RUNNER_VARIABLE);
    }
}

impl Settings {
    /// Returns `None` if `warm-start` is off.
    pub(super) fn inherited() -> Option<Self> {
        serde_json::from_str(&std::env::var(SETTINGS_VARIABLE).ok()?).ok()
    }

    /// Whether `package` must always be built, because it is excepted or may depend on one that is.
    pub(super) fn excepts(&self, package: &str, folders: &Folders) -> bool {
        let is_named = |name: &str| self.except.iter().any(|excepted| same_name(excepted, name));
        if self.except.is_empty() || is_named(package) {
            return is_named(package);
        }
        // Cargo does not say which workspace it builds, so the likely places are tried.
        let starts =
            [folders.cargo_started_in.as_path(), Path::new(&folders.build), Path::new(&folders.checkout)];
        let mut lock_files = starts.iter().flat_map(|start| start.ancestors()).filter_map(LockFile::read);
        let Some(lock) = lock_files.find(|lock| lock.names().any(|name| name == package)) else {
            return true;
        };
        let named = lock.names().filter(|name| is_named(name)).map(str::to_owned).collect();
        lock.with_dependents(named).contains(package)
    }
}
