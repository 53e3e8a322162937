//! Finding where the repository's other worktrees build.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::model::Digest;
use crate::pace::wrapper::CACHES_WITH_SERVERS;
use crate::pace::wrapper_path::users_wrapper;
use crate::process::Invocation;
use crate::sys::cargo::{read_metadata, real_path};
use crate::sys::git::{self, other_worktrees, worktree_root};
use crate::sys::record::{self, Record};
use crate::tools::cargo::build::CargoBuild;
use crate::tools::cargo::{BuildDir, CargoInvocation, build_dir};

/// In a worktree's git folder. The state folder will not do, since any sandbox may write there.
const POINTER_FILE: &str = "marshal-build-folder.json";

/// A workspace in one worktree, and where it is built.
pub(super) struct BuildSite {
    pub(super) worktree: PathBuf,
    pub(super) workspace: PathBuf,
    pub(super) folder: PathBuf,
    /// Stands for the compiler's wrapper, of which cargo takes no note. A sibling's is that of its config.
    pub(super) wrapper: Option<Digest>,
}

/// Where a worktree builds, for siblings that do not have the variable or the option that says so.
#[derive(Serialize, Deserialize)]
struct FolderPointer {
    folder: PathBuf,
}

impl Record for FolderPointer {
    const VERSION: u64 = 1;
}

impl BuildSite {
    pub(super) fn of(build: &CargoBuild) -> Option<Self> {
        let metadata = read_metadata(&mut build.command.metadata_command()).ok()?;
        let workspace = real_path(metadata.workspace_root.as_std_path());
        let worktree = worktree_root(&workspace)?.to_owned();
        let wrapper = users_wrapper(build.command).and_then(|program| identify(program, &worktree));
        Some(Self { worktree, workspace, folder: BuildDir::new(&metadata).path, wrapper })
    }

    /// Those whose build folders do not exist yet are among them.
    pub(super) fn siblings(&self, invocation: &Invocation) -> Vec<Self> {
        let mut known = BTreeSet::from([self.folder.clone()]);
        let mut found = Vec::new();
        for worktree in other_worktrees(&self.worktree) {
            let moved = |path: &Path| Some(worktree.join(real_path(path).strip_prefix(&self.worktree).ok()?));
            let Some(workspace) = moved(&self.workspace) else { continue };
            let there = moved(invocation.folder())
                .map(|cwd| CargoInvocation::new(Invocation { cwd: cwd.into(), ..invocation.clone() }));
            let build =
                there.as_ref().and_then(CargoBuild::new).filter(|build| build.command.has_custom_build_dir());
            // It may name a toolchain that is not installed.
            let metadata = build.and_then(|build| {
                read_metadata(build.command.metadata_command().env("RUSTUP_AUTO_INSTALL", "0")).ok()
            });
            let configured = metadata.as_ref().map(|metadata| BuildDir::new(metadata).path);
            let wrapper = there
                .as_ref()
                .and_then(CargoInvocation::configured_wrapper)
                .and_then(|program| identify(program, &worktree));
            let folders = [configured, pointed_to(&worktree), Some(build_dir::default_in(&workspace))];
            for folder in folders.into_iter().flatten().map(|folder| real_path(&folder)) {
                if known.insert(folder.clone()) {
                    found.push(Self {
                        worktree: worktree.clone(),
                        workspace: workspace.clone(),
                        folder,
                        wrapper,
                    });
                }
            }
        }
        found
    }

    /// If that fails, as it does in a sandbox, siblings may not find the folder.
    pub(super) fn point_to_folder(&self) {
        if self.folder != build_dir::default_in(&self.workspace)
            && pointed_to(&self.worktree).as_ref() != Some(&self.folder)
        {
            let pointer = record::encode(&FolderPointer { folder: self.folder.clone() });
            let _ = pointer
                .and_then(|bytes| fs::write(git::own_folder(&self.worktree).join(POINTER_FILE), bytes));
        }
    }
}

/// None for a cache, which changes nothing. A script that each worktree has is known by what it says.
fn identify(wrapper: OsString, worktree: &Path) -> Option<Digest> {
    let path = Path::new(&wrapper);
    if CACHES_WITH_SERVERS.iter().any(|cache| path.ends_with(cache)) {
        return None;
    }
    let contents = Some(path)
        .filter(|path| path.is_absolute() && real_path(path).starts_with(worktree))
        .and_then(|path| fs::read(path).ok());
    Some(Digest::from_parts([contents.as_deref().unwrap_or(wrapper.as_encoded_bytes())]))
}

fn pointed_to(worktree: &Path) -> Option<PathBuf> {
    let file = git::own_folder(worktree).join(POINTER_FILE);
    record::decode(&fs::read(&file).ok()?, &file).ok().map(|FolderPointer { folder }| folder)
}
