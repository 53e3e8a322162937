use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use cargo_metadata::{Metadata, MetadataCommand};
use serde::{Deserialize, Serialize};

/// Who shares a resource with whom.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Scope {
    /// Everyone who uses the name.
    #[default]
    Machine,
    /// All the worktrees of one git repository.
    Repo,
    /// One worktree.
    Checkout,
    /// Everyone who builds into one cargo target folder.
    TargetDir,
}

impl Scope {
    pub(crate) const ALL: [Self; 4] = [Self::Machine, Self::Repo, Self::Checkout, Self::TargetDir];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Machine => "machine",
            Self::Repo => "repo",
            Self::Checkout => "checkout",
            Self::TargetDir => "target-dir",
        }
    }

    /// The folder that all who share the scope with `folder` arrive at. Outside git, that is itself.
    pub(crate) fn place(self, folder: &Path) -> Result<Option<PathBuf>, String> {
        let real = || folder.canonicalize().map_err(|error| error.to_string());
        Ok(Some(match self {
            Self::Machine => return Ok(None),
            Self::Checkout => real().map(|folder| worktree_root(&folder).unwrap_or(&folder).to_owned())?,
            Self::Repo => {
                real().map(|folder| worktree_root(&folder).map_or(folder.clone(), common_git_folder))?
            }
            Self::TargetDir => target_folder(&mut metadata_command(folder))?,
        }))
    }
}

pub(crate) fn worktree_root(folder: &Path) -> Option<&Path> {
    folder.ancestors().find(|ancestor| ancestor.join(".git").exists())
}

/// Follows git's own pointers, since starting git would cost more than the rest of a run.
fn common_git_folder(worktree: &Path) -> PathBuf {
    let pointer = |file: PathBuf, prefix: &[u8]| {
        let bytes = fs::read(&file).ok()?;
        let target = std::os::unix::ffi::OsStrExt::from_bytes(bytes.strip_prefix(prefix)?.trim_ascii());
        Some(file.parent()?.join::<&std::ffi::OsStr>(target))
    };
    let own = pointer(worktree.join(".git"), b"gitdir:").unwrap_or_else(|| worktree.join(".git"));
    let common = pointer(own.join("commondir"), b"").unwrap_or(own);
    common.canonicalize().unwrap_or(common)
}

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
    let resolved = target.ancestors().find_map(|existing| {
        let mut real = existing.canonicalize().ok()?;
        real.extend(target.strip_prefix(existing).ok()?);
        Some(real)
    });
    Ok(resolved.unwrap_or(target))
}
