//! `package.json`, and the package manager that goes with it.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::document;
use crate::model::{Problem, Result};
use crate::sys::git::within_worktree;

pub(crate) const MANIFEST: &str = "package.json";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Manager {
    Npm,
    Pnpm,
    Yarn,
    Bun,
}

impl Manager {
    const ALL: [Self; 4] = [Self::Pnpm, Self::Yarn, Self::Bun, Self::Npm];

    fn program(self) -> &'static str {
        match self {
            Self::Npm => "npm",
            Self::Pnpm => "pnpm",
            Self::Yarn => "yarn",
            Self::Bun => "bun",
        }
    }

    fn lock_files(self) -> &'static [&'static str] {
        match self {
            Self::Npm => &["package-lock.json", "npm-shrinkwrap.json"],
            Self::Pnpm => &["pnpm-lock.yaml"],
            Self::Yarn => &["yarn.lock"],
            Self::Bun => &["bun.lock", "bun.lockb"],
        }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Package {
    #[serde(skip)]
    path: PathBuf,
    #[serde(default)]
    scripts: serde_json::Map<String, serde_json::Value>,
    package_manager: Option<String>,
}

impl Package {
    pub(crate) fn read(path: &Path) -> Result<Self> {
        let package: Self = serde_json::from_str(&document::read(path)?.text)
            .map_err(|cause| Problem::cannot("read", path, cause))?;
        Ok(Self { path: path.into(), ..package })
    }

    /// The package that a package manager started in `folder` would use.
    pub(super) fn nearest(folder: &Path) -> Result<Self> {
        let found = within_worktree(folder).map(|folder| folder.join(MANIFEST)).find(|path| path.is_file());
        let missing = || {
            Problem::new(format!("there is no {MANIFEST} in `{}`", folder.display()))
                .help("set the step's `cwd` to the package's folder")
        };
        Self::read(&found.ok_or_else(missing)?)
    }

    /// Each script's name and text.
    pub(crate) fn scripts(&self) -> impl Iterator<Item = (&str, &str)> {
        self.scripts.iter().filter_map(|(name, script)| Some((name.as_str(), script.as_str()?)))
    }

    pub(super) fn require(&self, script: &str) -> Result<()> {
        if self.scripts.contains_key(script) {
            return Ok(());
        }
        let problem = Problem::new(format!("`{}` has no script `{script}`", self.path.display()));
        Err(problem.suggest(script.trim_start_matches("run "), self.scripts().map(|(name, _)| name)))
    }
}

/// The program and arguments that run `script` in `folder`.
pub(super) fn command(folder: &Path, script: &str, extra: &[OsString]) -> Result<Vec<OsString>> {
    let manager = manager(folder)?;
    // npm takes what is not after `--` for itself, and pnpm would pass a `--` on.
    let separator = (manager == Manager::Npm && !extra.is_empty()).then_some("--");
    let words = [manager.program(), "run", script].into_iter().chain(separator);
    Ok(words.map(OsString::from).chain(extra.iter().cloned()).collect())
}

/// In a monorepo the field and the lock file are at the root, above the package.
fn manager(folder: &Path) -> Result<Manager> {
    for folder in within_worktree(folder) {
        let manifest = folder.join(MANIFEST);
        let named = if manifest.is_file() { Package::read(&manifest)?.package_manager } else { None };
        if let Some(named) = named {
            let name = named.split('@').next().unwrap_or_default();
            let unknown = || {
                Problem::new(format!("`{}` names the unknown package manager `{name}`", manifest.display()))
                    .help("start it with a `run` step")
            };
            return Manager::ALL.into_iter().find(|manager| manager.program() == name).ok_or_else(unknown);
        }
        let locked = |manager: &Manager| manager.lock_files().iter().any(|file| folder.join(file).exists());
        if let Some(manager) = Manager::ALL.into_iter().find(locked) {
            return Ok(manager);
        }
    }
    Ok(Manager::Npm)
}
