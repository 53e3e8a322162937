//! Installs marshal outside the checkout in both ways that a user can, and uses it.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use crate::repository::{cargo, root, run};
use crate::sandbox::Sandbox;

pub fn check() -> Result<()> {
    // This folder is kept between runs, since the dependencies take most of the time.
    let target = root().join("target/package-check");
    let unpacked = tempfile::tempdir()?;

    let packages = target.join("package");
    if packages.exists() {
        fs::remove_dir_all(&packages)?;
    }
    run(
        cargo("package --locked --allow-dirty --no-verify --package cargo-marshal --target-dir").arg(&target)
    )?;
    let mut files = fs::read_dir(&packages)?.flatten().map(|entry| entry.path());
    let archive =
        files.find(|file| file.extension() == Some("crate".as_ref())).context("no .crate was made")?;
    let mut tar = Command::new("tar");
    run(tar.args(["--strip-components=1", "-xzf"]).arg(archive).current_dir(&unpacked))?;
    let page = fs::read_to_string(root().join("docs/guides/first-day.md"))?;
    let line = page.lines().find_map(|line| line.strip_prefix("cargo install "));
    let args: Vec<&str> = line.context("the first day installs nothing")?.split(' ').collect();
    install_and_use(&target, unpacked.path(), &args)?;

    let repository = commit_to_temporary_repository()?;
    let url = format!("file://{}", repository.path().display());
    install_and_use(&target, repository.path(), &["--locked", "--git", &url, "cargo-marshal"])
}

/// Commits the current files to a temporary repository, since the checkout may be shallow or have changes.
fn commit_to_temporary_repository() -> Result<TempDir> {
    let repository = tempfile::tempdir()?;
    let git = |args: &str| {
        let mut git = Command::new("git");
        git.args([
            "-c",
            "user.name=xtask",
            "-c",
            "user.email=xtask@example.invalid",
            "-c",
            "commit.gpgsign=false",
        ]);
        git.arg("--git-dir").arg(repository.path().join(".git")).arg("--work-tree").arg(root());
        run(git.args(args.split(' ')).current_dir(root()))
    };
    run(Command::new("git").args(["init", "--quiet"]).arg(repository.path()))?;
    git("add --all")?;
    git("commit --quiet --no-verify --message snapshot")?;
    Ok(repository)
}

fn install_and_use(target: &Path, folder: &Path, source: &[&str]) -> Result<()> {
    // Cargo would otherwise consider the binary from the other source up to date.
    run(cargo("clean --quiet --package cargo-marshal --target-dir").arg(target))?;
    let prefix = tempfile::tempdir()?;
    let sandbox = Sandbox::new(&prefix.path().join("bin/cargo-marshal"))?;
    let mut install = sandbox.command("cargo");
    install.args(["install", "--debug", "--root"]).arg(prefix.path()).current_dir(folder);
    run(install.arg("--target-dir").arg(target).args(source))?;
    use_as_newcomer(prefix.path())
}

/// Has the marshal that is installed under `prefix` write a config for a new project, and build that project.
pub fn use_as_newcomer(prefix: &Path) -> Result<()> {
    let sandbox = Sandbox::new(&prefix.join("bin/cargo-marshal"))?;
    run(sandbox.command("cargo").args(["new", "--quiet", "--vcs", "none", "newcomer"]))?;
    let project = sandbox.join("newcomer");
    let inherited = std::env::var_os("PATH").unwrap_or_default();
    let path =
        std::env::join_paths([prefix.join("bin")].into_iter().chain(std::env::split_paths(&inherited)))?;
    for args in [&["marshal", "init"][..], &["marshal", "run", "build"]] {
        // With the prefix as its home, cargo cannot prefer a marshal that is installed already.
        let mut cargo = sandbox.command("cargo");
        run(cargo.args(args).env("PATH", &path).env("CARGO_HOME", prefix).current_dir(&project))?;
    }
    ensure!(project.join("marshal.toml").is_file(), "`init` wrote no marshal.toml");
    ensure!(project.join("target/debug/newcomer").is_file(), "`run build` built nothing");
    Ok(())
}
