//! Asking `cargo metadata`.

use std::path::{Path, PathBuf};
use std::process::Command;

use cargo_metadata::{Metadata, MetadataCommand};

/// `cargo metadata` for the workspace at `folder`, by the cargo that a user there would get.
pub(crate) fn metadata_command(folder: &Path) -> Command {
    MetadataCommand::new().cargo_path("cargo").current_dir(folder).no_deps().cargo_command()
}

pub(crate) fn read_metadata(command: &mut Command) -> Result<Metadata, String> {
    let output = command.output().map_err(|error| format!("cannot start `cargo metadata`: {error}"))?;
    if !output.status.success() {
        let said = String::from_utf8_lossy(&output.stderr);
        return Err(format!("`cargo metadata` failed: {}", said.trim().trim_start_matches("error: ")));
    }
    MetadataCommand::parse(String::from_utf8_lossy(&output.stdout)).map_err(|error| error.to_string())
}

/// The same answer before and after the first build has made the folder.
pub(crate) fn target_folder(metadata: &mut Command) -> Result<PathBuf, String> {
    let target = read_metadata(metadata)?.target_directory.into_std_path_buf();
    for ancestor in target.ancestors() {
        if let (Ok(mut real), Ok(rest)) = (ancestor.canonicalize(), target.strip_prefix(ancestor)) {
            real.extend(rest);
            return Ok(real);
        }
    }
    Ok(target)
}
