//! Finds the build folders of worktrees.
//!
//! Cargo is not asked. It would run the toolchain and the wrappers that a checkout's files name, and a coding agent
//! may have written those in its sandbox.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::cargo_output::{Child, children};
use crate::tools::cargo::build_dir;
use crate::tools::cargo::config::{self, Variables};
use crate::worktrees::KnownWorktree;

/// This reaches a folder such as `apps/desktop/src-tauri/target`.
const MAX_DEPTH: usize = 4;
const SKIPPED: [&str; 4] = [".git", ".jj", "node_modules", "src"];
/// Cargo writes this at the top of each folder that it builds in.
pub(super) const COMPILER_INFO: &str = ".rustc_info.json";

/// Maps each build folder to the indexes of the worktrees that use it. The paths have no symlinks. The caller's
/// variables count only for the `current` worktree, since each may have its own.
pub(crate) fn find(
    worktrees: &[KnownWorktree],
    current: Option<&Path>,
) -> BTreeMap<PathBuf, BTreeSet<usize>> {
    let mut users: BTreeMap<PathBuf, BTreeSet<usize>> = BTreeMap::new();
    for (index, worktree) in worktrees.iter().enumerate() {
        let mut folders: Vec<PathBuf> = worktree.marked_build_folders().map(PathBuf::from).collect();
        if let Some(root) = worktree.root() {
            let variables = if Some(root) == current { Variables::Obey } else { Variables::Ignore };
            folders.extend(config::build_folders(root, variables));
            find_inside(root, MAX_DEPTH, &mut folders);
        }
        for folder in folders.iter().filter_map(|folder| folder.canonicalize().ok()) {
            // A setting could name the worktree itself, or a folder that holds it.
            if !worktree.path().starts_with(&folder) {
                users.entry(folder).or_default().insert(index);
            }
        }
    }
    merge_nested(users)
}

fn find_inside(folder: &Path, depth: usize, found: &mut Vec<PathBuf>) {
    let entries: Vec<Child> = children(folder).collect();
    let has = |name: &str| entries.iter().any(|entry| entry.name == name);
    if depth < MAX_DEPTH {
        // Another checkout may lie inside this one.
        if has(".git") {
            return;
        }
        if has(COMPILER_INFO) {
            return found.push(folder.to_owned());
        }
    }
    for entry in entries.iter().filter(|entry| entry.kind.is_dir() && !SKIPPED.contains(&entry.name.as_str()))
    {
        if entry.path == build_dir::default_in(folder) && has("Cargo.toml") {
            found.push(entry.path.clone());
        } else if depth > 1 {
            find_inside(&entry.path, depth - 1, found);
        }
    }
}

/// Makes a build folder that lies inside another a part of that one, so that nothing is counted twice.
fn merge_nested(users: BTreeMap<PathBuf, BTreeSet<usize>>) -> BTreeMap<PathBuf, BTreeSet<usize>> {
    let mut merged: BTreeMap<PathBuf, BTreeSet<usize>> = BTreeMap::new();
    for (folder, indexes) in users {
        let outer = merged.keys().next_back().filter(|outer| folder.starts_with(outer)).cloned();
        merged.entry(outer.unwrap_or(folder)).or_default().extend(indexes);
    }
    merged
}
