//! Asking `cargo metadata`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use cargo_metadata::{Metadata, MetadataCommand};

/// `cargo metadata` for the workspace at `folder`, by the cargo that a user there would get.
/// `options` are cargo's own, such as a `+toolchain`.
pub(crate) fn metadata_command(folder: &Path, options: &[OsString]) -> Command {
    let mut command = Command::new("cargo");
    command.args(options).args(["metadata", "--format-version", "1", "--no-deps"]).current_dir(folder);
    command
}

pub(crate) fn read_metadata(command: &mut Command) -> Result<Metadata, String> {
    let output = command.output().map_err(|error| format!("cannot start `cargo metadata`: {error}"))?;
    if !output.status.success() {
        let said = String::from_utf8_lossy(&output.stderr);
        return Err(format!("`cargo metadata` failed: {}", said.trim().trim_start_matches("error: ")));
    }
    MetadataCommand::parse(String::from_utf8_lossy(&output.stdout)).map_err(|error| error.to_string())
}

/// Where cargo works, and has its lock. That is the target folder, unless `build.build-dir` is set.
pub(crate) fn build_folder(metadata: &Metadata) -> PathBuf {
    real_path(metadata.build_directory.as_ref().unwrap_or(&metadata.target_directory).as_std_path())
}

/// The same answer before and after the first build has made the folder.
pub(crate) fn real_path(folder: &Path) -> PathBuf {
    for ancestor in folder.ancestors() {
        if let (Ok(mut real), Ok(rest)) = (ancestor.canonicalize(), folder.strip_prefix(ancestor)) {
            for part in rest {
                if part == ".." { _ = real.pop() } else { real.push(part) }
            }
            return real;
        }
    }
    folder.to_owned()
}
