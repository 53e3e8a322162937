//! The coding agents that `setup` knows. Each needs the shims on its `PATH`, and a sandbox that may write to
//! the state folder.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::settings::{Parser, RequiredSetting};
use super::{json_settings, profile, toml_settings};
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

    /// Returns the setting that puts the `shims` folder on `PATH`, and the one that makes the `state` folder
    /// writable.
    pub(super) fn required_settings(self, shims: &str, state: &str) -> [RequiredSetting; 2] {
        let keys = |path: &str| path.split('.').map(str::to_owned).collect();
        match self {
            Self::Claude => {
                let line = command_line([profile::export_line(shims.as_ref()).as_ref()]);
                let command = format!("printf '%s\\n' {line} >> \"$CLAUDE_ENV_FILE\"");
                let hook = json!({ "hooks": [{ "type": "command", "command": command }] });
                [
                    RequiredSetting::Item { list: keys("hooks.SessionStart"), item: hook },
                    RequiredSetting::Item { list: keys("sandbox.filesystem.allowWrite"), item: state.into() },
                ]
            }
            // Codex expands no variables in this setting, so it gets a copy of the current `PATH`.
            Self::Codex => [
                RequiredSetting::SearchPath {
                    key: keys("shell_environment_policy.set.PATH"),
                    first: shims.to_owned(),
                    rest: search_path_without(shims),
                },
                RequiredSetting::Item {
                    list: keys("sandbox_workspace_write.writable_roots"),
                    item: state.into(),
                },
            ],
        }
    }
}

/// Returns the absolute folders of `PATH`, each once, except `shims`.
fn search_path_without(shims: &str) -> String {
    let path = std::env::var("PATH").unwrap_or_default();
    let mut folders = Vec::new();
    for folder in path.split(':').filter(|folder| folder.starts_with('/') && *folder != shims) {
        if !folders.contains(&folder) {
            folders.push(folder);
        }
    }
    folders.join(":")
}
