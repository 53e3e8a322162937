//! Makes the object file that marshal links into macros and build scripts.
//!
//! In both, the hook tells a tracer which variables they read. In a build script, it also lets marshal stand in.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::cache::folders::Folders;
use crate::cache::memo;
use crate::model::Digest;

const SOURCE: &str = include_str!("source.rs");

/// The kind of program that a hook is linked into.
#[derive(Clone, Copy)]
pub(super) enum Hook {
    Macro,
    Script,
}

impl Hook {
    /// Returns the object file, which `rustc` compiles once for each build folder. Returns `None` if that fails.
    pub(super) fn object_file(self, rustc: &Path, folders: &Folders) -> Option<PathBuf> {
        let crate_name = match self {
            Self::Macro => "macro_hook",
            Self::Script => "script_hook",
        };
        let folder = memo::own_folder(folders);
        let object = folder.join(format!("{crate_name}-{}.o", Digest::from_parts([SOURCE.as_bytes()])));
        if object.exists() {
            return Some(object);
        }
        let _ = fs::create_dir(&folder);
        let scratch = tempfile::tempdir_in(folder).ok()?;
        let source = scratch.path().join(crate_name).with_extension("rs");
        fs::write(&source, SOURCE).ok()?;
        let mut command = Command::new(rustc);
        command.args(["--edition=2021", "--crate-type=lib", "--emit=obj", "-O", "-Cpanic=abort"]);
        command.args(["--cfg", crate_name]).arg(&source).arg("--out-dir").arg(scratch.path());
        command.arg(format!("--remap-path-prefix={}=", scratch.path().display()));
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).status().ok()?;
        fs::rename(source.with_extension("o"), &object).ok()?;
        Some(object)
    }
}
