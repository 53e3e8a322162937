//! The shells that `setup` knows: which files each reads when it starts, and how it changes `PATH`.

use std::path::{Path, PathBuf};

use etcetera::BaseStrategy;
use nix::unistd::{Uid, User};

use crate::process::command_line;

/// As a login shell, bash reads the first of these files that exists.
const BASH_LOGIN: [&str; 3] = [".bash_profile", ".bash_login", ".profile"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ShellKind {
    Bash,
    Zsh,
    Fish,
    Nushell,
    /// Any other shell is taken for a POSIX one, until a new shell shows that it is not.
    Other,
}

/// The language of a file that sets `PATH`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Syntax {
    Posix,
    Fish,
    Nushell,
    /// A `.env` file, as Codex reads it.
    Dotenv,
}

/// A file that a shell or an agent reads when it starts.
#[derive(Clone)]
pub(super) struct Profile {
    pub(super) path: PathBuf,
    pub(super) syntax: Syntax,
}

/// Returns the shell that the user works in.
pub(super) fn users_shell() -> PathBuf {
    match std::env::var_os("SHELL") {
        Some(program) if !program.is_empty() => program.into(),
        _ => login_shell(),
    }
}

/// Returns the shell that the user's account names.
pub(super) fn login_shell() -> PathBuf {
    match User::from_uid(Uid::current()) {
        Ok(Some(user)) if user.shell.is_absolute() => user.shell,
        _ => "/bin/sh".into(),
    }
}

impl ShellKind {
    pub(super) fn of(program: &Path) -> Self {
        match program.file_name().and_then(|name| name.to_str()) {
            Some("bash") => Self::Bash,
            Some("zsh") => Self::Zsh,
            Some("fish") => Self::Fish,
            Some("nu") => Self::Nushell,
            _ => Self::Other,
        }
    }

    pub(super) fn current() -> Self {
        Self::of(&users_shell())
    }

    pub(super) fn syntax(self) -> Syntax {
        match self {
            Self::Bash | Self::Zsh | Self::Other => Syntax::Posix,
            Self::Fish => Syntax::Fish,
            Self::Nushell => Syntax::Nushell,
        }
    }

    pub(super) fn profiles(self, home: &Path) -> Vec<Profile> {
        let config = etcetera::base_strategy::Xdg::new().map_or(home.join(".config"), |xdg| xdg.config_dir());
        let paths = match self {
            Self::Bash => {
                let login = BASH_LOGIN.iter().map(|name| home.join(name)).find(|file| file.exists());
                vec![home.join(".bashrc"), login.unwrap_or(home.join(".profile"))]
            }
            Self::Zsh => vec![folder_in("ZDOTDIR").unwrap_or(home.to_owned()).join(".zshrc")],
            Self::Fish => vec![config.join("fish/config.fish")],
            Self::Nushell if cfg!(target_os = "macos") && folder_in("XDG_CONFIG_HOME").is_none() => {
                vec![home.join("Library/Application Support/nushell/config.nu")]
            }
            Self::Nushell => vec![config.join("nushell/config.nu")],
            Self::Other => vec![home.join(".profile")],
        };
        paths.into_iter().map(|path| Profile { path, syntax: self.syntax() }).collect()
    }
}

impl Syntax {
    /// Returns the line that puts the shims first on `PATH`.
    pub(super) fn path_line(self, shims: &Path) -> String {
        let text = shims.to_string_lossy();
        match self {
            Self::Posix => format!("export PATH={}:\"$PATH\"", quoted(shims)),
            Self::Fish => format!("fish_add_path --path --move {}", quoted(shims)),
            Self::Nushell => {
                let folder = text.replace('\\', r"\\").replace('"', r#"\""#);
                format!("$env.PATH = ($env.PATH | split row (char esep) | prepend \"{folder}\" | uniq)")
            }
            Self::Dotenv => format!("PATH='{}':${{PATH}}", text.replace('\'', r"'\''")),
        }
    }

    /// Works like `path_line`, but in a shell the line changes nothing if the shims are already first. A shell
    /// inside another must have the same `PATH`, or `--share` would take their runs for different.
    pub(super) fn repeatable_path_line(self, shims: &Path) -> String {
        let line = self.path_line(shims);
        match self {
            Self::Posix => format!("case $PATH in {}:*) ;; *) {line} ;; esac", quoted(shims)),
            Self::Fish | Self::Nushell | Self::Dotenv => line,
        }
    }
}

fn folder_in(variable: &str) -> Option<PathBuf> {
    std::env::var_os(variable).map(PathBuf::from).filter(|folder| folder.is_absolute())
}

fn quoted(path: &Path) -> String {
    command_line([path.as_os_str()])
}
