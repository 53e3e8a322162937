//! Where cargo builds, and how it lays that folder out.

use std::path::{Path, PathBuf};
use std::{fs, io};

use cargo_metadata::Metadata;

use crate::sys::cargo::{build_folder, real_path};

/// The files that cargo locks in a profile's folder while it compiles, in the order in which it locks them.
/// Before version 1.96, it has only the second.
pub(crate) const CARGO_LOCK_FILES: [&str; 2] = [".cargo-build-lock", ".cargo-lock"];
pub(crate) const FINGERPRINTS: &str = ".fingerprint";
/// A tool may keep its own target folder inside the main one, with profiles as deep as `tool/triple/debug`.
pub(crate) const MAX_PROFILE_DEPTH: usize = 3;
const HASH_DIGITS: usize = 16;

/// Where cargo builds a workspace. The paths have no symlinks, and the folders need not exist yet.
pub(crate) struct BuildDir {
    /// The folder in which cargo compiles and holds its lock.
    pub(crate) path: PathBuf,
    /// The folder for the final programs and libraries, if `build.build-dir` makes it a different one.
    pub(crate) separate_target: Option<PathBuf>,
}

impl BuildDir {
    pub(crate) fn new(metadata: &Metadata) -> Self {
        let path = build_folder(metadata);
        let target = real_path(metadata.target_directory.as_std_path());
        let separate_target = if target == path { None } else { Some(target) };
        Self { path, separate_target }
    }

    /// Returns the one or two folders that a build writes to.
    pub(crate) fn into_folders(self) -> Vec<PathBuf> {
        std::iter::once(self.path).chain(self.separate_target).collect()
    }
}

/// Returns the folder in which cargo builds `workspace` if nothing says otherwise.
pub(crate) fn default_in(workspace: &Path) -> PathBuf {
    workspace.join("target")
}

/// Returns the folder of each profile that has been built, at most `depth` levels below `folder`.
pub(crate) fn profiles(folder: &Path, depth: usize) -> Vec<PathBuf> {
    if is_profile(folder) {
        return vec![folder.to_owned()];
    }
    if depth == 0 {
        return Vec::new();
    }
    entries(folder).flat_map(|(_, child)| profiles(&child, depth - 1)).collect()
}

pub(super) fn is_profile(folder: &Path) -> bool {
    CARGO_LOCK_FILES.iter().chain([&FINGERPRINTS]).any(|name| folder.join(name).exists())
}

/// Splits a file name of the form `NAME-HASH`.
pub(crate) fn name_and_hash(text: &str) -> Option<(&str, &str)> {
    text.rsplit_once('-').filter(|(_, hash)| is_hash(hash))
}

pub(crate) fn is_hash(text: &str) -> bool {
    text.len() == HASH_DIGITS && text.bytes().all(|digit| digit.is_ascii_hexdigit())
}

/// Returns the name and the path of each entry in `folder`. A folder that cannot be read has no entries.
pub(crate) fn entries(folder: &Path) -> impl Iterator<Item = (String, PathBuf)> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().filter_map(io::Result::ok);
    entries.map(|entry| (entry.file_name().to_string_lossy().into_owned(), entry.path()))
}

/// Returns the package, the hash and the folder of each unit, in the layout that gives every unit one folder.
pub(crate) fn unit_folders(profile: &Path) -> impl Iterator<Item = (String, String, PathBuf)> + use<> {
    let of_package = |(package, folder): (String, PathBuf)| {
        let units =
            entries(&folder).filter(|(hash, unit)| is_hash(hash) && unit.join("fingerprint").is_dir());
        units.map(move |(hash, unit)| (package.clone(), hash, unit))
    };
    entries(&profile.join("build")).flat_map(of_package)
}
