//! Locates this checkout, builds marshal from it, and runs programs.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Profile {
    Debug,
    Release,
}

pub fn root() -> &'static Path {
    let xtask = Path::new(env!("CARGO_MANIFEST_DIR"));
    xtask.parent().unwrap_or(xtask)
}

/// Prepares a cargo command in the checkout's root. `args` is split at whitespace.
pub fn cargo(args: &str) -> Command {
    let mut command = Command::new("cargo");
    command.args(args.split_whitespace()).current_dir(root());
    // `cargo run` sets these variables for xtask, and a build script that watches them would run again.
    let is_of_this_package =
        |name: &String| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_");
    for name in std::env::vars_os().filter_map(|(name, _)| name.into_string().ok()).filter(is_of_this_package)
    {
        command.env_remove(name);
    }
    command
}

/// Builds `cargo-marshal`, and returns where it is.
pub fn binary(profile: Profile) -> Result<PathBuf> {
    let mut build = cargo("build --locked --bin cargo-marshal --message-format json-render-diagnostics");
    build.arg("--profile").arg(match profile {
        Profile::Debug => "dev",
        Profile::Release => "release",
    });
    let messages = read(&mut build)?;
    let executable = |line| Some(serde_json::from_str::<Value>(line).ok()?["executable"].as_str()?.into());
    messages.lines().find_map(executable).context("cargo built no binary")
}

/// Runs the command, and fails unless it passes.
pub fn run(command: &mut Command) -> Result<()> {
    let status = command.status().with_context(|| format!("cannot start {command:?}"))?;
    ensure!(status.success(), "{command:?} ended with {status}");
    Ok(())
}

/// Runs the command, and returns its stdout.
pub fn read(command: &mut Command) -> Result<String> {
    let output = command.stdout(Stdio::piped()).stderr(Stdio::inherit()).output();
    let output = output.with_context(|| format!("cannot start {command:?}"))?;
    ensure!(output.status.success(), "{command:?} ended with {}", output.status);
    Ok(String::from_utf8(output.stdout)?)
}
