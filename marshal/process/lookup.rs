//! Finding a program as exec would.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use nix::unistd::{AccessFlags, access};

/// What exec searches when `PATH` is not set.
const DEFAULT_PATH: &str = "/bin:/usr/bin";

/// Every file that `program` could mean in `folder`, in the order that exec tries them.
pub(crate) fn candidates(
    program: &OsStr,
    path: Option<&OsStr>,
    folder: &Path,
) -> impl Iterator<Item = PathBuf> + use<> {
    let places: Vec<PathBuf> = if has_folder(program) {
        vec![folder.join(program)]
    } else {
        let path = path.unwrap_or(DEFAULT_PATH.as_ref());
        std::env::split_paths(path).map(|entry| folder.join(entry).join(program)).collect()
    };
    places.into_iter().filter(|place| place.is_file())
}

/// Returns the program that this process would start under that name.
pub(crate) fn on_own_path(program: &OsStr) -> Option<PathBuf> {
    let folder = std::env::current_dir().ok()?;
    candidates(program, std::env::var_os("PATH").as_deref(), &folder).find(|file| is_executable(file))
}

pub(crate) fn has_folder(program: &OsStr) -> bool {
    program.as_encoded_bytes().contains(&b'/')
}

pub(crate) fn is_executable(file: &Path) -> bool {
    access(file, AccessFlags::X_OK).is_ok()
}

/// Resolves a relative path to a program against `folder`. A bare name is left for `PATH` to resolve.
pub(crate) fn from_folder(program: &OsStr, folder: &Path) -> OsString {
    if has_folder(program) { folder.join(program).into() } else { program.to_owned() }
}
