//! The coding agents that `setup` knows. Each needs the shims on its `PATH`, and a sandbox that may write to
//! the state folder.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::settings::{Parser, RequiredSetting, Settings, keys};
use super::shell::{Profile, ShellKind, Syntax};
use super::user_file::resolve_links;
use super::{codex, json_settings, toml_settings};
use crate::process::command_line;
use crate::shim::link;

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Agent {
    Claude,
    Codex,
}

impl Agent {
    pub(super) const ALL: [Self; 2] = [Self::Claude, Self::Codex];

    pub(super) fn program(self) -> &'static str {
        match self {
            Self::Claude => "claude",
            Self::Codex => "codex",
        }
    }

    /// Returns the agent's config folder.
    pub(super) fn folder(self, home: &Path) -> PathBuf {
        let (variable, default_name) = match self {
            Self::Claude => ("CLAUDE_CONFIG_DIR", ".claude"),
            Self::Codex => ("CODEX_HOME", ".codex"),
        };
        let chosen = std::env::var_os(variable).and_then(|folder| std::path::absolute(folder).ok());
        chosen.unwrap_or(home.join(default_name))
    }

    pub(super) fn settings_file(self, home: &Path) -> PathBuf {
        self.folder(home).join(match self {
            Self::Claude => "settings.json",
            Self::Codex => "config.toml",
        })
    }

    pub(super) fn parser(self) -> Parser {
        match self {
            Self::Claude => json_settings::parse,
            Self::Codex => toml_settings::parse,
        }
    }

    pub(super) fn is_installed(self, home: &Path) -> bool {
        self.folder(home).is_dir() || !link::on_path(self.program()).is_empty()
    }

    /// Returns the files beside its settings that must have the block that puts the shims on `PATH`.
    pub(super) fn profiles(self, home: &Path) -> Vec<Profile> {
        match self {
            Self::Claude => Vec::new(),
            Self::Codex => codex::profiles(&self.folder(home), home),
        }
    }

    /// Returns the settings that put the `shims` folder on `PATH`, and make the `state` folder writable.
    pub(super) fn required_settings(
        self,
        current: &dyn Settings,
        shims: &str,
        state: &str,
    ) -> Vec<RequiredSetting> {
        match self {
            Self::Claude => {
                let line = command_line([Syntax::Posix.path_line(shims.as_ref()).as_ref()]);
                let command = format!("printf '%s\\n' {line} >> \"$CLAUDE_ENV_FILE\"");
                let hook = json!({ "hooks": [{ "type": "command", "command": command }] });
                vec![
                    RequiredSetting::Item { list: keys("hooks.SessionStart"), item: hook },
                    RequiredSetting::Item { list: keys("sandbox.filesystem.allowWrite"), item: state.into() },
                ]
            }
            Self::Codex => codex::required_settings(current, shims, state),
        }
    }
}

/// Returns the profiles of the user's shell and then those of the `agents`, with no file twice.
pub(super) fn all_profiles(home: &Path, agents: &[Agent]) -> Vec<Profile> {
    let mut profiles = ShellKind::current().profiles(home);
    profiles.extend(agents.iter().flat_map(|agent| agent.profiles(home)));
    let mut seen = HashSet::new();
    profiles.retain(|profile| seen.insert(resolve_links(&profile.path)));
    profiles
}
