//! Finds the folders outside a checkout that its manifests and its links lead to.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use toml::Value;

use super::npm::package::{self, Package};

/// The keys of a cargo manifest or config that hold a path or a list of them.
const PATH_KEYS: [&str; 4] = ["path", "paths", "members", "workspace"];

/// Returns the real path of each file or folder outside `checkout` that one of its `files` leads to, directly
/// or through the manifests found there.
pub(crate) fn outside(checkout: &Path, files: &[PathBuf]) -> BTreeSet<PathBuf> {
    let mut found = BTreeSet::new();
    let mut to_visit: Vec<PathBuf> = files.iter().flat_map(|file| named_by(file)).collect();
    while let Some(path) = to_visit.pop() {
        let Ok(real) = path.canonicalize() else { continue };
        if real.starts_with(checkout) || !found.insert(real.clone()) {
            continue;
        }
        to_visit.extend(named_by(&real));
        if real.is_dir() {
            // A package inherits settings and dependencies from its workspace's manifest.
            to_visit.extend(real.ancestors().map(|folder| folder.join("Cargo.toml")));
            to_visit.push(real.join(package::MANIFEST));
        }
    }
    found
}

/// Returns whether the file is of a kind that can name a dependency by its path.
pub(crate) fn is_manifest(file: &Path) -> bool {
    file.ends_with("Cargo.toml") || file.ends_with(package::MANIFEST) || is_cargo_config(file)
}

fn is_cargo_config(file: &Path) -> bool {
    file.ends_with(".cargo/config.toml") || file.ends_with(".cargo/config")
}

/// Returns the paths that a manifest names, or the folder that a link leads to.
fn named_by(file: &Path) -> Vec<PathBuf> {
    let folder = file.parent().unwrap_or(file);
    if file.ends_with("Cargo.toml") {
        paths_in_toml(file).iter().map(|path| folder.join(path)).collect()
    } else if is_cargo_config(file) {
        paths_in_toml(file).iter().map(|path| folder.join("..").join(path)).collect()
    } else if file.ends_with(package::MANIFEST) && file.is_file() {
        let paths = Package::read(file).map(|package| package.local_dependencies).unwrap_or_default();
        paths.iter().map(|path| folder.join(path)).collect()
    } else if file.is_symlink() && file.is_dir() {
        vec![file.to_owned()]
    } else {
        Vec::new()
    }
}

fn paths_in_toml(file: &Path) -> Vec<String> {
    let text = if file.is_file() { std::fs::read_to_string(file).unwrap_or_default() } else { String::new() };
    let mut paths = Vec::new();
    let mut to_visit = vec![(false, Value::Table(text.parse().unwrap_or_default()))];
    while let Some((is_path, value)) = to_visit.pop() {
        match value {
            // The members of a workspace may be globs, as in `../crates/*`.
            Value::String(path) if is_path => paths.push(path.trim_end_matches('*').to_owned()),
            Value::Array(items) => to_visit.extend(items.into_iter().map(|item| (is_path, item))),
            Value::Table(table) => {
                to_visit
                    .extend(table.into_iter().map(|(key, value)| (PATH_KEYS.contains(&key.as_str()), value)));
            }
            _ => {}
        }
    }
    paths
}
