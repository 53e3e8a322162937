//! Builds the release that is in use, from this repository's history.

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use crate::repository::{Profile, binary_in, root, run};

/// The first release. It cannot be changed, so every later one must be able to share its queue.
pub const NAME: &str = "81766bf";
const COMMIT: &str = "81766bfcfced421d619dbfeb3d1d334055307981";

pub fn binary(profile: Profile) -> Result<PathBuf> {
    let source = root().join("target/releases").join(NAME);
    if !source.exists() {
        fetch_if_missing()?;
        // Unpacked aside, so that an interrupted run leaves no part of it under the name.
        let releases = source.parent().context("the folder has no parent")?;
        fs::create_dir_all(releases)?;
        let draft = tempfile::tempdir_in(releases)?;
        let archive = tempfile::NamedTempFile::new()?;
        run(git(&["archive", COMMIT, "--output"]).arg(archive.path()))?;
        run(Command::new("tar").arg("-xf").arg(archive.path()).current_dir(&draft))?;
        fs::rename(draft.path(), &source)?;
    }
    binary_in(&source, profile, Some(&source.join("target")))
}

/// A shallow clone lacks the commit.
fn fetch_if_missing() -> Result<()> {
    let has_commit =
        || git(&["cat-file", "-e", COMMIT]).stderr(Stdio::null()).status().is_ok_and(|found| found.success());
    if !has_commit() {
        eprintln!("    Fetching the history that release {NAME} is in, with: git fetch --unshallow");
        let _ = run(&mut git(&["fetch", "--unshallow"]));
    }
    ensure!(has_commit(), "release {NAME} is not in this checkout's history; use a full git clone");
    Ok(())
}

fn git(args: &[&str]) -> Command {
    let mut git = Command::new("git");
    git.args(args).current_dir(root());
    git
}
