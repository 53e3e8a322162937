//! What each coding agent's settings need: the shims on its `PATH`, and the state folder open to its sandbox.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::settings::{Parser, Wish};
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

    pub(super) fn folder(self, home: &Path) -> PathBuf {
        let (variable, usual) = match self {
            Self::Claude => ("CLAUDE_CONFIG_DIR", ".claude"),
            Self::Codex => ("CODEX_HOME", ".codex"),
        };
        let chosen = std::env::var_os(variable).and_then(|folder| std::path::absolute(folder).ok());
        chosen.unwrap_or(home.join(usual))
    }

    pub(super) fn file(self, home: &Path) -> PathBuf {
        self.folder(home).join(if self == Self::Claude { "settings.json" } else { "config.toml" })
    }

    pub(super) fn parser(self) -> Parser {
        if self == Self::Claude { json_settings::parse } else { toml_settings::parse }
    }

    pub(super) fn is_installed(self, home: &Path) -> bool {
        self.folder(home).is_dir() || !link::on_path(self.program()).is_empty()
    }

    /// For the shims, and for the state folder.
    pub(super) fn wishes(self, shims: &str, state: &str) -> [Wish; 2] {
        let keys = |path: &str| path.split('.').map(str::to_owned).collect();
        match self {
            Self::Claude => {
                let line = command_line([profile::export_line(shims.as_ref()).as_ref()]);
                let command = format!("printf '%s\\n' {line} >> \"$CLAUDE_ENV_FILE\"");
                let hook = json!({ "hooks": [{ "type": "command", "command": command }] });
                [
                    Wish::Item { list: keys("hooks.SessionStart"), item: hook },
                    Wish::Item { list: keys("sandbox.filesystem.allowWrite"), item: state.into() },
                ]
            }
            // Codex expands nothing in it, so the rest is `PATH` as it is now.
            Self::Codex => [
                Wish::SearchPath {
                    key: keys("shell_environment_policy.set.PATH"),
                    first: shims.to_owned(),
                    rest: search_path_without(shims),
                },
                Wish::Item { list: keys("sandbox_workspace_write.writable_roots"), item: state.into() },
            ],
        }
    }
}

fn search_path_without(shims: &str) -> String {
    let (path, mut folders) = (std::env::var("PATH").unwrap_or_default(), Vec::new());
    for folder in path.split(':').filter(|folder| folder.starts_with('/') && *folder != shims) {
        if !folders.contains(&folder) {
            folders.push(folder);
        }
    }
    folders.join(":")
}
