//! Makes the object file that lets marshal stand in for a build script.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::cache::folders::Folders;
use crate::cache::memo;
use crate::model::Digest;

const SOURCE: &str = include_str!("hook_source.rs");

/// Returns the hook's object file, which `rustc` compiles once for each build folder. Returns `None` if that fails.
pub(crate) fn object_file(rustc: &Path, folders: &Folders) -> Option<PathBuf> {
    let folder = memo::own_folder(folders);
    let object = folder.join(format!("hook-{}.o", Digest::from_parts([SOURCE.as_bytes()])));
    if object.exists() {
        return Some(object);
    }
    let _ = fs::create_dir(&folder);
    let scratch = tempfile::tempdir_in(folder).ok()?;
    fs::write(scratch.path().join("hook.rs"), SOURCE).ok()?;
    let mut command = Command::new(rustc);
    command.args(["--edition=2021", "--crate-type=lib", "--emit=obj", "-O", "-Cpanic=abort"]);
    command.arg(scratch.path().join("hook.rs")).arg("--out-dir").arg(scratch.path());
    command.arg(format!("--remap-path-prefix={}=", scratch.path().display()));
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).status().ok()?;
    fs::rename(scratch.path().join("hook.o"), &object).ok()?;
    Some(object)
}
