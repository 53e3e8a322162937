//! The first `marshal.toml` of a project: a template, or one fitted to what is there.

use std::fmt::Write;
use std::path::Path;

use crate::config::FILE_NAME;
use crate::model::{Problem, Result};
use crate::sys::cargo::{metadata_command, read_metadata};
use crate::sys::git::{within_worktree, worktree_root};
use crate::tools::long_running::is_endless;
use crate::tools::npm::package::{MANIFEST, Package};

pub(crate) const TEMPLATES: [(&str, &str); 5] = [
    ("rust", include_str!("../../templates/rust.toml")),
    ("node", include_str!("../../templates/node.toml")),
    ("rust-node", include_str!("../../templates/rust-node.toml")),
    ("integration", include_str!("../../templates/integration.toml")),
    ("api-budget", include_str!("../../templates/api-budget.toml")),
];

const OPENING: &str = "\
# `cargo marshal run STEP` runs a step when its turn comes; `cargo marshal list` shows them.

# Shared by every project and worktree on this machine. With \"auto\", cargo starts at once and
# its compilers take turns; other heavy work waits while the machine is busy. A number is a hard limit.
[resources.build]
capacity = \"auto\"
";

const PLACEHOLDER: &str = "
# No Cargo.toml or package.json was found here, so put your own command in this step.
[steps.build]
run = \"echo nothing to build yet\"
needs = [\"build\"]
";

/// Scripts that the package manager runs by itself.
const LIFECYCLE: [&str; 9] = [
    "install",
    "prepare",
    "prepublish",
    "prepublishOnly",
    "publish",
    "pack",
    "version",
    "uninstall",
    "dependencies",
];

/// Where the file that governs `folder` is, or else the highest manifest within its git worktree.
pub(crate) fn project_root(folder: &Path) -> &Path {
    if worktree_root(folder).is_none() {
        return folder;
    }
    let has_manifest =
        |folder: &&Path| ["Cargo.toml", MANIFEST].iter().any(|name| folder.join(name).is_file());
    let governing = within_worktree(folder).find(|folder| folder.join(FILE_NAME).exists());
    let highest = within_worktree(folder).filter(has_manifest).last();
    governing.or(highest).unwrap_or(folder)
}

/// A config for the cargo workspace and the npm packages in and just under `folder`.
pub(crate) fn fitted(folder: &Path) -> Result<String> {
    let mut text = OPENING.to_owned();
    let mut taken = Vec::new();
    let workspaces = folders_with(folder, "Cargo.toml");
    for cwd in &workspaces {
        let prefix = if workspaces.len() > 1 { prefix(cwd) } else { String::new() };
        cargo_steps(&mut text, &mut taken, folder, cwd, &prefix)?;
    }
    for cwd in folders_with(folder, MANIFEST) {
        npm_steps(&mut text, &mut taken, &Package::read(&folder.join(&cwd).join(MANIFEST))?, &cwd);
    }
    if taken.is_empty() {
        text.push_str(PLACEHOLDER);
    }
    Ok(text)
}

/// The folder itself, as an empty name, if it has `file`; else those of its children that do.
fn folders_with(folder: &Path, file: &str) -> Vec<String> {
    if folder.join(file).is_file() {
        return vec![String::new()];
    }
    let names = folder
        .read_dir()
        .into_iter()
        .flatten()
        .filter_map(|entry| entry.ok()?.file_name().into_string().ok());
    let mut children: Vec<String> =
        names.filter(|name| !name.starts_with('.') && folder.join(name).join(file).is_file()).collect();
    children.sort();
    children
}

fn cargo_steps(
    text: &mut String,
    taken: &mut Vec<String>,
    folder: &Path,
    cwd: &str,
    prefix: &str,
) -> Result<()> {
    let metadata = read_metadata(&mut metadata_command(&folder.join(cwd), &[]))
        .map_err(|cause| Problem::new(cause).help("correct the manifest, or start from `--template rust`"))?;
    let is_root = folder.join(cwd).canonicalize().is_ok_and(|real| real == metadata.workspace_root);
    let all = if is_root && metadata.workspace_members.len() > 1 { " --workspace" } else { "" };
    let mut steps = vec![
        ("build", format!("build{all}")),
        ("check", format!("check{all} --all-targets")),
        ("test", format!("test{all}")),
        ("clippy", format!("clippy{all} --all-targets")),
    ];
    if metadata.packages.iter().any(|package| package.name == "xtask") {
        steps.push(("xtask", "run --package xtask --".to_owned()));
    }
    for (name, args) in steps {
        let remark =
            (name == "xtask").then_some("Its arguments follow `--`: cargo marshal run xtask -- --help");
        let name = format!("{prefix}{name}");
        write_step(text, &name, remark, &format!("cargo = {}", quoted(&args)), cwd, "needs = [\"build\"]");
        taken.push(name);
    }
    Ok(())
}

fn npm_steps(text: &mut String, taken: &mut Vec<String>, package: &Package, cwd: &str) {
    let is_hook = |script: &str| {
        let around = script.strip_prefix("pre").or_else(|| script.strip_prefix("post"));
        let known =
            |name: &str| LIFECYCLE.contains(&name) || package.scripts().any(|(other, _)| other == name);
        LIFECYCLE.contains(&script) || around.is_some_and(known)
    };
    for (script, body) in
        package.scripts().filter(|(script, _)| !is_hook(script) && script.starts_with(char::is_alphanumeric))
    {
        let mut name = prefix(cwd) + script;
        while taken.contains(&name) {
            name.insert_str(0, "npm-");
        }
        let (remark, last_line) = match is_endless(script, body) {
            true => (Some("It runs until you stop it, so it holds no slot."), "interactive = true"),
            false => (None, "needs = [\"build\"]"),
        };
        write_step(text, &name, remark, &format!("npm = {}", quoted(script)), cwd, last_line);
        taken.push(name);
    }
}

/// What the names of a subfolder's steps begin with.
fn prefix(cwd: &str) -> String {
    if cwd.is_empty() { String::new() } else { format!("{}-", cwd.trim_start_matches('-')) }
}

fn write_step(
    text: &mut String,
    name: &str,
    remark: Option<&str>,
    command: &str,
    cwd: &str,
    last_line: &str,
) {
    let is_bare = name.chars().all(|sign| sign.is_ascii_alphanumeric() || "-_".contains(sign));
    let key = if is_bare { name.to_owned() } else { quoted(name) };
    let remark = remark.map(|remark| format!("# {remark}\n")).unwrap_or_default();
    let cwd = if cwd.is_empty() { String::new() } else { format!("cwd = {}\n", quoted(cwd)) };
    let _ = write!(text, "\n{remark}[steps.{key}]\n{command}\n{cwd}{last_line}\n");
}

/// A JSON string is also a TOML string.
fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}
