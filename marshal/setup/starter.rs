//! Provides a project's first `marshal.toml`, from a template or generated from its manifests.

use std::fmt::Write;
use std::path::Path;

use crate::config::FILE_NAME;
use crate::model::{Problem, Result};
use crate::sys::cargo::{MetadataDetail, metadata_command, read_metadata};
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

const HEADER: &str = "\
# `cargo marshal run STEP` runs a step when its turn comes; `cargo marshal list` shows them.

# Reuse every crate that this machine has compiled before, in any worktree.
warm-start = true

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

/// The scripts that the package manager runs by itself.
const LIFECYCLE_SCRIPTS: [&str; 9] = [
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

/// Returns the folder of the `marshal.toml` that applies to `folder`, or else that of the highest manifest in
/// its git worktree.
pub(crate) fn project_root(folder: &Path) -> &Path {
    if worktree_root(folder).is_none() {
        return folder;
    }
    let has_manifest =
        |folder: &&Path| ["Cargo.toml", MANIFEST].iter().any(|name| folder.join(name).is_file());
    let with_config = within_worktree(folder).find(|folder| folder.join(FILE_NAME).exists());
    let highest = within_worktree(folder).filter(has_manifest).last();
    with_config.or(highest).unwrap_or(folder)
}

/// Returns a config for the cargo workspace and the npm packages in and just under `folder`.
pub(crate) fn generate(folder: &Path) -> Result<String> {
    let mut text = HEADER.to_owned();
    let mut used_names = Vec::new();
    let workspaces = folders_with(folder, "Cargo.toml");
    for cwd in &workspaces {
        let prefix = if workspaces.len() > 1 { name_prefix(cwd) } else { String::new() };
        write_cargo_steps(&mut text, &mut used_names, folder, cwd, &prefix)?;
    }
    for cwd in folders_with(folder, MANIFEST) {
        write_npm_steps(&mut text, &mut used_names, &Package::read(&folder.join(&cwd).join(MANIFEST))?, &cwd);
    }
    if used_names.is_empty() {
        text.push_str(PLACEHOLDER);
    }
    Ok(text)
}

/// Returns the names of the subfolders that have `file`, or just an empty name if `folder` itself has it.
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

fn write_cargo_steps(
    text: &mut String,
    used_names: &mut Vec<String>,
    folder: &Path,
    cwd: &str,
    prefix: &str,
) -> Result<()> {
    let metadata = read_metadata(&mut metadata_command(&folder.join(cwd), &[], MetadataDetail::Workspace))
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
        let comment = match name {
            "xtask" => Some("Its arguments follow `--`: cargo marshal run xtask -- --help"),
            _ => None,
        };
        let name = format!("{prefix}{name}");
        write_step(text, &name, comment, &format!("cargo = {}", quoted(&args)), cwd, "needs = [\"build\"]");
        used_names.push(name);
    }
    Ok(())
}

fn write_npm_steps(text: &mut String, used_names: &mut Vec<String>, package: &Package, cwd: &str) {
    // The package manager also runs `preNAME` and `postNAME` by itself, around the script `NAME`.
    let is_hook = |script: &str| {
        let hooked = script.strip_prefix("pre").or_else(|| script.strip_prefix("post"));
        let exists = |name: &str| {
            LIFECYCLE_SCRIPTS.contains(&name) || package.scripts().any(|(other, _)| other == name)
        };
        LIFECYCLE_SCRIPTS.contains(&script) || hooked.is_some_and(exists)
    };
    for (script, body) in
        package.scripts().filter(|(script, _)| !is_hook(script) && script.starts_with(char::is_alphanumeric))
    {
        let mut name = name_prefix(cwd) + script;
        while used_names.contains(&name) {
            name.insert_str(0, "npm-");
        }
        let (comment, last_line) = if is_endless(script, body) {
            (Some("It runs until you stop it, so it does not need `build`."), "interactive = true")
        } else {
            (None, "needs = [\"build\"]")
        };
        write_step(text, &name, comment, &format!("npm = {}", quoted(script)), cwd, last_line);
        used_names.push(name);
    }
}

/// Returns what the names of a subfolder's steps begin with.
fn name_prefix(cwd: &str) -> String {
    if cwd.is_empty() { String::new() } else { format!("{}-", cwd.trim_start_matches('-')) }
}

fn write_step(
    text: &mut String,
    name: &str,
    comment: Option<&str>,
    command: &str,
    cwd: &str,
    last_line: &str,
) {
    let is_bare = name.chars().all(|character| character.is_ascii_alphanumeric() || "-_".contains(character));
    let key = if is_bare { name.to_owned() } else { quoted(name) };
    let comment = comment.map(|comment| format!("# {comment}\n")).unwrap_or_default();
    let cwd = if cwd.is_empty() { String::new() } else { format!("cwd = {}\n", quoted(cwd)) };
    let _ = write!(text, "\n{comment}[steps.{key}]\n{command}\n{cwd}{last_line}\n");
}

/// Quotes `text` for TOML, in which a JSON string is valid too.
fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}
