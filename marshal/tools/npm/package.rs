//! Reads `package.json`, and finds the package manager that goes with it.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use serde_json::value::RawValue;
use serde_json::{Map, Value};

use crate::model::{Problem, Result};
use crate::sys::git::within_worktree;

pub(crate) const MANIFEST: &str = "package.json";
const MAX_MANIFEST_BYTES: u64 = 16 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Manager {
    Npm,
    Pnpm,
    Yarn,
    Bun,
}

impl Manager {
    /// The order decides between lock files. Bun comes first, because it leaves behind the lock file that it
    /// has migrated from, and can write yarn's as well.
    pub(crate) const ALL: [Self; 4] = [Self::Bun, Self::Pnpm, Self::Yarn, Self::Npm];

    pub(crate) fn program(self) -> &'static str {
        match self {
            Self::Npm => "npm",
            Self::Pnpm => "pnpm",
            Self::Yarn => "yarn",
            Self::Bun => "bun",
        }
    }

    pub(crate) fn lock_files(self) -> &'static [&'static str] {
        match self {
            Self::Npm => &["package-lock.json", "npm-shrinkwrap.json"],
            Self::Pnpm => &["pnpm-lock.yaml"],
            Self::Yarn => &["yarn.lock"],
            Self::Bun => &["bun.lock", "bun.lockb"],
        }
    }
}

/// The parts of a `package.json` that marshal uses.
pub(crate) struct Package {
    path: PathBuf,
    pub(super) name: Option<String>,
    scripts: Map<String, Value>,
    /// The folders that its `file:` and `link:` dependencies name, relative to its own.
    pub(crate) local_dependencies: Vec<String>,
    /// The manager that `packageManager` or `devEngines` names.
    named_manager: Option<Manager>,
}

/// Caches the package and the manager of each folder that a step runs in.
#[derive(Default)]
pub(crate) struct Packages {
    nearest: HashMap<PathBuf, Result<Package>>,
    managers: HashMap<PathBuf, Manager>,
}

impl Package {
    /// Reads the file as leniently as npm does, which accepts bytes that are not UTF-8, a repeated key and a
    /// field of the wrong type.
    pub(crate) fn read(path: &Path) -> Result<Self> {
        let mut bytes = Vec::new();
        File::open(path)
            .and_then(|file| file.take(MAX_MANIFEST_BYTES + 1).read_to_end(&mut bytes))
            .map_err(|cause| Problem::cannot("read", path, cause))?;
        if bytes.len() as u64 > MAX_MANIFEST_BYTES {
            return Err(Problem::cannot("read", path, "it is larger than the limit of 16 MiB"));
        }
        let text = String::from_utf8_lossy(&bytes);
        // A field that is not needed stays text, since JavaScript allows numbers and strings that Rust does
        // not.
        let fields: HashMap<String, &RawValue> = serde_json::from_str(text.trim_start_matches('\u{feff}'))
            .map_err(|cause| Problem::cannot("read", path, cause))?;
        let field = |name: &str| {
            fields.get(name).and_then(|raw| serde_json::from_str(raw.get()).ok()).unwrap_or(Value::Null)
        };

        let pinned = field("packageManager");
        let engine = &field("devEngines")["packageManager"];
        let name = [&pinned, &engine["name"], &engine[0]["name"]].into_iter().find_map(Value::as_str);
        let name = name.and_then(|name| name.trim_start_matches(['^', ' ']).split('@').next());
        let mut local_dependencies = Vec::new();
        for table in ["dependencies", "devDependencies", "optionalDependencies", "resolutions"].map(field) {
            let versions = table.as_object().into_iter().flat_map(Map::values).filter_map(Value::as_str);
            local_dependencies.extend(versions.filter_map(local_path).map(str::to_owned));
        }
        Ok(Self {
            path: path.into(),
            local_dependencies,
            name: field("name").as_str().map(str::to_owned),
            scripts: if let Value::Object(scripts) = field("scripts") { scripts } else { Map::new() },
            named_manager: Manager::ALL.into_iter().find(|manager| Some(manager.program()) == name),
        })
    }

    /// Returns the package that a package manager started in `folder` would use.
    pub(super) fn nearest(folder: &Path) -> Result<Self> {
        let found = within_worktree(folder).map(|folder| folder.join(MANIFEST)).find(|path| path.is_file());
        let missing = || {
            Problem::new(format!("there is no {MANIFEST} in `{}`", folder.display()))
                .help("set the step's `cwd` to the package's folder")
        };
        Self::read(&found.ok_or_else(missing)?)
    }

    pub(super) fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }

    pub(super) fn script(&self, name: &str) -> Option<&str> {
        self.scripts.get(name)?.as_str()
    }

    /// Returns the name and the text of each script.
    pub(crate) fn scripts(&self) -> impl Iterator<Item = (&str, &str)> {
        self.scripts.iter().filter_map(|(name, script)| Some((name.as_str(), script.as_str()?)))
    }

    fn require_script(&self, script: &str) -> Result<()> {
        if self.scripts.contains_key(script) {
            return Ok(());
        }
        let problem = Problem::new(format!("`{}` has no script `{script}`", self.path.display()));
        Err(problem.suggest(script.trim_start_matches("run "), self.scripts().map(|(name, _)| name)))
    }
}

impl Packages {
    /// Fails unless the package that is nearest to `folder` has the script.
    pub(crate) fn require_script(&mut self, folder: &Path, script: &str) -> Result<()> {
        let package = self.nearest.entry(folder.to_owned()).or_insert_with(|| Package::nearest(folder));
        package.as_ref().map_err(Problem::clone)?.require_script(script)
    }

    /// Returns every script of the nearest package as `name=text`. A step depends on them all, since one
    /// script may run another.
    pub(crate) fn scripts(&mut self, folder: &Path) -> Vec<String> {
        let package = self.nearest.entry(folder.to_owned()).or_insert_with(|| Package::nearest(folder));
        package.iter().flat_map(Package::scripts).map(|(name, script)| format!("{name}={script}")).collect()
    }

    /// Returns the program and the arguments that run `script` in `folder`.
    pub(crate) fn command(&mut self, folder: &Path, script: &str, extra: &[OsString]) -> Vec<OsString> {
        let manager = *self.managers.entry(folder.to_owned()).or_insert_with(|| find_manager(folder));
        let mut words: Vec<OsString> = vec![manager.program().into(), "run".into(), script.into()];
        // npm keeps the arguments before a `--` for itself, whereas pnpm would pass the `--` on to the
        // script.
        if manager == Manager::Npm && !extra.is_empty() {
            words.push("--".into());
        }
        words.extend_from_slice(extra);
        words
    }
}

/// Returns the path that a dependency has in place of a version, if it has one.
fn local_path(version: &str) -> Option<&str> {
    match version.split_once(':') {
        Some(("file" | "link" | "portal", path)) => Some(path),
        _ if version.starts_with(['.', '/']) => Some(version),
        _ => None,
    }
}

/// Searches upward, because a monorepo has its lock file and names its manager at the root.
fn find_manager(folder: &Path) -> Manager {
    let chosen_in = |folder: &Path| {
        let named = Package::read(&folder.join(MANIFEST)).ok().and_then(|package| package.named_manager);
        let has_lock_file =
            |manager: &Manager| manager.lock_files().iter().any(|file| folder.join(file).exists());
        named.or_else(|| Manager::ALL.into_iter().find(has_lock_file))
    };
    within_worktree(folder).find_map(chosen_in).unwrap_or(Manager::Npm)
}
