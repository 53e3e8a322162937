//! Carries out a plan, in such a way that a kill at any moment leaves folders that cargo builds correctly.

use std::fs::{self, Metadata, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

use uuid::Uuid;

use super::build_folders::COMPILER_INFO;
use super::cargo_output::{CargoOutput, REMOVAL_PREFIX, children};
use super::contents::Contents;
use super::in_use::{Activity, KeptBecause};
use super::plan::{FolderReason, GcPlan, KeptFolder, PlannedFolder};
use crate::model::{Problem, Result};
use crate::queue::Queue;
use crate::sys::{StatePath, fail_point};
use crate::tools::cargo::build_dir::FINGERPRINTS;
use crate::worktrees::marker;

impl GcPlan {
    /// Removes what the plan lists, and leaves in it only what was removed. One folder's failure does not stop the rest.
    pub(crate) fn carry_out(&mut self, queue: &Queue) -> Vec<Problem> {
        let mut problems = Vec::new();
        for folder in std::mem::take(&mut self.folders) {
            match self.empty(&folder, queue) {
                Ok(None) => self.folders.push(folder),
                Ok(Some(because)) => self.kept.push(KeptFolder { path: folder.path, because }),
                Err(problem) => problems.push(problem),
            }
        }
        for item in &self.cache {
            item.remove();
        }
        problems
    }

    /// Everything is checked again, since the user may have taken long to answer. Returns why the folder was kept, if it was.
    fn empty(&self, folder: &PlannedFolder, queue: &Queue) -> Result<Option<KeptBecause>> {
        let output = CargoOutput::list(&folder.path);
        let _locks =
            match Activity::read(queue)?.lock_if_unused(&folder.path, &output, &self.users_of(folder)) {
                Ok(locks) => locks,
                Err(because) => return Ok(Some(because)),
            };
        if Contents::scan(&folder.path).is_some_and(|contents| contents.last_build != folder.last_build) {
            return Ok(Some(KeptBecause::BuiltMeanwhile));
        }
        tracing::debug!(folder = %folder.path.display(), "removing build output");
        for path in &output.paths {
            remove(path).map_err(|cause| Problem::cannot("remove", path, cause))?;
            fail_point::reach("gc");
        }
        if folder.reason == FolderReason::WorktreeGone {
            remove_skeleton(&folder.path, &output);
        }
        Ok(None)
    }
}

/// Removes a file or a folder, and follows no link on the way to it.
///
/// A folder is renamed first. A build script that found half of its earlier output might take the rest for done.
fn remove(path: &Path) -> io::Result<()> {
    let entry = StatePath::without_links(path);
    let result = path.symlink_metadata().and_then(|found| {
        if !found.is_dir() {
            return entry.remove();
        }
        prepare_tree(path, &found)?;
        // The new name is no longer than cargo's, so it needs no room on a full disk.
        let hidden = entry.sibling(format!("{REMOVAL_PREFIX}{:.6}", Uuid::new_v4().to_string()));
        entry.rename(&hidden)?;
        fail_point::reach("gc-rename");
        fs::remove_dir_all(hidden.shown())
    });
    match result {
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(()),
        other => other,
    }
}

/// Makes every folder of a tree writable, since some tools that build scripts run leave read-only ones. It is an
/// error if something is mounted in the tree, because that is no output.
fn prepare_tree(top: &Path, top_metadata: &Metadata) -> io::Result<()> {
    const OWNER_ACCESS: u32 = 0o700;
    let mut folders = vec![top.to_owned()];
    while let Some(folder) = folders.pop() {
        let found = folder.symlink_metadata()?;
        if found.dev() != top_metadata.dev() {
            return Err(io::Error::other(format!("{} is a mount point", folder.display())));
        }
        if found.is_dir() && found.mode() & OWNER_ACCESS != OWNER_ACCESS {
            fs::set_permissions(&folder, Permissions::from_mode(found.mode() | OWNER_ACCESS))?;
        }
        folders.extend(children(&folder).filter(|child| child.kind.is_dir()).map(|child| child.path));
    }
    Ok(())
}

/// Removes what cargo has left of a folder that nobody will build in again. Any other file keeps its folders.
fn remove_skeleton(build_folder: &Path, output: &CargoOutput) {
    let own_files = [COMPILER_INFO, ".rustdoc_fingerprint.json", "CACHEDIR.TAG", "doc/.lock", marker::FOLDER];
    for path in own_files.map(|name| build_folder.join(name)).iter().chain(&output.lock_files) {
        let _ = remove(path);
    }
    let remove_if_empty = |folder: &Path| _ = StatePath::without_links(folder).remove_empty_folder();
    for name in ["doc", "tmp"] {
        remove_if_empty(&build_folder.join(name));
    }
    for profile in &output.profiles {
        children(&profile.join("build")).for_each(|package| remove_if_empty(&package.path));
        for name in [FINGERPRINTS, "build", "deps", "examples", "incremental"] {
            remove_if_empty(&profile.join(name));
        }
        profile.ancestors().take_while(|folder| folder.starts_with(build_folder)).for_each(remove_if_empty);
    }
}
