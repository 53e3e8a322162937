//! The inputs of a compile that follow from its command line and from the compiler's own list of what it read.

use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::call::RustcCall;
use super::crate_note::Reachable;
use super::dep_info::DepInfo;
use super::sources::{SourceFacts, is_named_like_rust};
use crate::cache::folders::Folders;
use crate::cache::inputs::{Input, UnitInputs};
use crate::cache::miss::Miss;

/// The variables that the compiler or a known macro reads without listing them, apart from `CARGO_PKG_*`.
const COMPILER_VARIABLES: [&str; 10] = [
    "CARGO_BIN_NAME",
    "IPHONEOS_DEPLOYMENT_TARGET",
    "MACOSX_DEPLOYMENT_TARGET",
    "RUSTC_BOOTSTRAP",
    "RUSTC_FORCE_RUSTC_VERSION",
    "RUSTC_LOG",
    "RUSTC_OVERRIDE_VERSION_STRING",
    "RUST_TARGET_PATH",
    "SDKROOT",
    "SOURCE_DATE_EPOCH",
];
const CLIPPY_VARIABLES: [&str; 4] =
    ["CARGO_PRIMARY_PACKAGE", "CLIPPY_ARGS", "CLIPPY_CONF_DIR", "CLIPPY_DISABLE_DOCS_LINKS"];
/// Clippy searches upward for its settings, and lists a file of them only if it finds one.
const CLIPPY_SETTINGS: [&str; 2] = ["clippy.toml", ".clippy.toml"];
/// The options whose values may be files that the compiler reads.
const FILE_OPTIONS: [&str; 2] = ["profile-use", "profile-sample-use"];
/// No more files than this are looked at to guess a crate's sources.
const MAX_LIKELY_SOURCES: usize = 5000;

/// Returns what the compile will most likely read, which tells two worktrees whether they want the same result.
pub(super) fn likely_inputs(call: &RustcCall, folders: &Folders) -> Result<UnitInputs, Miss> {
    let mut inputs = UnitInputs::default();
    let source = call.cwd.join(&call.source);
    inputs.add(Input::File, &source, folders)?;
    // The folder of a build script is the whole package, and one of `tests` has many crates side by side.
    let has_own_folder = ["lib.rs", "main.rs"].iter().any(|name| source.ends_with(name));
    if let Some(folder) = source.parent().filter(|_| has_own_folder && folders.contain(&source)) {
        let walk =
            WalkDir::new(folder).into_iter().filter_entry(|found| found.path() != Path::new(&folders.build));
        for found in walk.flatten().take(MAX_LIKELY_SOURCES).filter(|found| is_named_like_rust(found.path()))
        {
            inputs.add(Input::File, found.path(), folders)?;
        }
    }
    call.dependencies().try_for_each(|file| add_crate(&mut inputs, file, false, folders))?;
    Ok(inputs)
}

pub(super) fn add_all(
    inputs: &mut UnitInputs,
    call: &RustcCall,
    dep_info: &DepInfo,
    folders: &Folders,
) -> Result<(), Miss> {
    for file in dep_info.files().map(|file| call.cwd.join(file)) {
        inputs.add(Input::File, &file, folders)?;
        if let Some(rival) =
            other_file_for_module(&file).filter(|rival| folders.contain(rival) && !rival.exists())
        {
            inputs.add(Input::File, &rival, folders)?;
        }
    }
    let target_file = call.values("--target").filter(|target| target.ends_with(".json"));
    for file in FILE_OPTIONS.iter().flat_map(|option| call.codegen(option)).chain(target_file) {
        inputs.add(Input::File, &call.cwd.join(file), folders)?;
    }

    let of_package = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    inputs.named.extend(of_package.filter(|name| name.starts_with("CARGO_PKG_")).map(Input::Variable));
    inputs.add_variables(dep_info.variables().map(|(name, _)| name).chain(COMPILER_VARIABLES));
    if is_clippy(call) {
        add_clippy_settings(inputs, call, folders)?;
    }
    Ok(())
}

pub(super) fn is_clippy(call: &RustcCall) -> bool {
    call.workspace_wrapper.as_ref().is_some_and(|wrapper| wrapper.ends_with("clippy-driver"))
}

/// Whether the crate uses a variable with the worktree's path for anything but to find a file that it includes.
pub(super) fn keeps_path_variable(
    dep_info: &DepInfo,
    sources: &SourceFacts,
    reachable: &Reachable,
    folders: &Folders,
) -> bool {
    dep_info.variables().any(|(name, value)| {
        let Some(path) = value.filter(|value| folders.are_named_in(value)) else { return false };
        let only_finds_files = dep_info.files().any(|file| file.starts_with(path))
            && !sources.kept_variables.contains(name)
            && !reachable.kept_variables.contains(name)
            && !reachable.is_incomplete;
        !only_finds_files
    })
}

/// Adds a compiled crate. A library counts by its metadata, and for a link by its code too.
pub(super) fn add_crate(
    inputs: &mut UnitInputs,
    file: &Path,
    with_code: bool,
    folders: &Folders,
) -> Result<(), Miss> {
    let [metadata, archive] = ["rmeta", "rlib"].map(|extension| file.with_extension(extension));
    inputs.add(
        Input::Library,
        if file == archive && metadata.exists() { &metadata } else { file },
        folders,
    )?;
    if with_code && archive.exists() { inputs.add(Input::Archive, &archive, folders) } else { Ok(()) }
}

/// A module may be in `a.rs` or in `a/mod.rs`, and it is an error if both exist.
fn other_file_for_module(file: &Path) -> Option<PathBuf> {
    if file.ends_with("mod.rs") {
        Some(file.parent()?.with_added_extension("rs"))
    } else {
        is_named_like_rust(file).then(|| file.with_extension("").join("mod.rs"))
    }
}

fn add_clippy_settings(inputs: &mut UnitInputs, call: &RustcCall, folders: &Folders) -> Result<(), Miss> {
    inputs.add_variables(CLIPPY_VARIABLES);
    let start = ["CLIPPY_CONF_DIR", "CARGO_MANIFEST_DIR"].iter().find_map(std::env::var_os);
    let start = call.cwd.join(start.unwrap_or_default());
    for name in CLIPPY_SETTINGS {
        let is_above_checkout = |folder: &Path| {
            folder != Path::new(&folders.checkout) && Path::new(&folders.checkout).starts_with(folder)
        };
        for folder in start.ancestors().take_while(|folder| !is_above_checkout(folder)) {
            inputs.add(Input::File, &folder.join(name), folders)?;
        }
        inputs.named.insert(Input::Above(name.to_owned()));
    }
    // The lints of the `cargo` group look at the whole workspace.
    ["Cargo.toml", "Cargo.lock"]
        .iter()
        .try_for_each(|name| inputs.add(Input::File, &call.cwd.join(name), folders))
}
