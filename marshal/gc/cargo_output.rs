//! Tells cargo's output from the other files in a build folder.
//!
//! People keep databases, baselines and settings anywhere under `target/`, even beside a program. So nothing counts
//! as output merely for the folder that it is in: it must also have a name that cargo would give it.

use std::collections::HashSet;
use std::fs::{self, File, FileType};
use std::io::Read;
use std::os::unix::fs::DirEntryExt;
use std::path::{Path, PathBuf};

use crate::cache::OWN_FOLDER;
use crate::tools::cargo::build_dir::{FINGERPRINTS, MAX_PROFILE_DEPTH, is_hash, name_and_hash};

/// A folder has this prefix while it is being removed.
pub(super) const REMOVAL_PREFIX: &str = ".marshal-gc-";
const COMPILER_EXTENSIONS: [&str; 18] = [
    "a", "bc", "d", "dSYM", "dll", "dwo", "dwp", "dylib", "exe", "lib", "ll", "o", "pdb", "rlib", "rmeta",
    "s", "so", "wasm",
];
/// Cargo puts only these beside a program, with no hash in their names.
const UPLIFTED_EXTENSIONS: [&str; 12] =
    ["a", "d", "dSYM", "dll", "dwp", "dylib", "exe", "lib", "pdb", "rlib", "so", "wasm"];
/// What rustdoc writes for all crates together. The last of these marks the folder as rustdoc's.
const SHARED_DOC_FILES: [&str; 11] = [
    "src",
    "static.files",
    "search.index",
    "search.desc",
    "trait.impl",
    "type.impl",
    "help.html",
    "settings.html",
    "search-index.js",
    "src-files.js",
    "crates.js",
];
const MAX_DEP_INFO_BYTES: u64 = 1 << 20;

/// What cargo can make again in one build folder.
pub(super) struct CargoOutput {
    pub(super) profiles: Vec<PathBuf>,
    /// The files that cargo locks while it builds.
    pub(super) lock_files: Vec<PathBuf>,
    /// Files and whole folders, in the order in which they can be removed. The fingerprints come first, since
    /// cargo takes whatever has one for complete.
    pub(super) paths: Vec<PathBuf>,
}

/// An entry of a folder. A link is neither a file nor a folder, so none is ever followed.
pub(super) struct Child {
    pub(super) name: String,
    pub(super) path: PathBuf,
    pub(super) kind: FileType,
    inode: u64,
}

impl CargoOutput {
    pub(super) fn list(build_folder: &Path) -> Self {
        let mut output = Self { profiles: Vec::new(), lock_files: Vec::new(), paths: Vec::new() };
        output.find_profiles(build_folder, MAX_PROFILE_DEPTH);
        output.profiles.retain(|profile| !is_copy(profile, build_folder));
        let mut rest = Vec::new();
        for profile in &output.profiles {
            output.paths.extend(fingerprints(profile));
            rest.extend(compiled(profile));
        }
        let targets: HashSet<&Path> = output.profiles.iter().filter_map(|profile| profile.parent()).collect();
        for target in targets.into_iter().filter(|target| target.starts_with(build_folder)) {
            rest.extend(documentation(target));
            rest.extend(select_folders(children(target).collect(), |folder| folder.name == OWN_FOLDER));
        }
        output.paths.extend(rest);
        output
    }

    /// Whether all the sources of some program or library are still there, so that their checkout is too.
    pub(super) fn has_living_sources(&self) -> bool {
        let files = self.profiles.iter().flat_map(|profile| children(profile));
        let exists = |source: &PathBuf| source.is_absolute() && source.exists();
        files
            .filter_map(|file| DepInfoRule::read(&file))
            .any(|rule| !rule.sources.is_empty() && rule.sources.iter().all(exists))
    }

    fn find_profiles(&mut self, folder: &Path, depth: usize) {
        let children: Vec<Child> = children(folder).collect();
        let is_lock = |child: &&Child| {
            child.kind.is_file() && child.name.starts_with(".cargo-") && child.name.ends_with("lock")
        };
        if children.iter().any(|child| is_lock(&child)) {
            self.profiles.push(folder.to_owned());
            self.lock_files.extend(children.iter().filter(is_lock).map(|child| child.path.clone()));
        } else if depth > 0 && children.iter().all(|child| child.name != ".git") {
            for child in children.iter().filter(|child| child.kind.is_dir()) {
                self.find_profiles(&child.path, depth - 1);
            }
        }
    }
}

/// The first rule of a `.d` file, which cargo and the compiler write beside an output.
struct DepInfoRule {
    output: PathBuf,
    sources: Vec<PathBuf>,
}

impl DepInfoRule {
    fn read(file: &Child) -> Option<Self> {
        if !file.kind.is_file() || !file.name.ends_with(".d") {
            return None;
        }
        let mut bytes = Vec::new();
        File::open(&file.path).ok()?.take(MAX_DEP_INFO_BYTES).read_to_end(&mut bytes).ok()?;
        // A NUL stands in for each escaped space while the line is split.
        let line = String::from_utf8_lossy(&bytes).lines().next()?.replace("\\ ", "\0");
        let (output, sources) = line.split_once(": ")?;
        let path = |text: &str| PathBuf::from(text.replace('\0', " "));
        Some(Self { output: path(output), sources: sources.split_whitespace().map(path).collect() })
    }
}

/// Whether someone has copied the profile's folder from elsewhere, as for a baseline. No build would make it again.
///
/// Its `.d` files then name the original. So do those of a workspace that has been moved or is built in a container,
/// but they name the same place within that workspace.
fn is_copy(profile: &Path, build_folder: &Path) -> bool {
    let workspace = build_folder.parent().filter(|parent| parent.join("Cargo.toml").exists());
    let is_same_place = |named: &Path, actual: &Path| {
        let within_workspace = workspace.and_then(|workspace| actual.strip_prefix(workspace).ok());
        within_workspace.is_some_and(|tail| named.ends_with(tail))
            || named.canonicalize().is_ok_and(|named| named == actual)
    };
    let mut names_another_place = false;
    for folder in [profile.to_owned(), profile.join("deps")] {
        for rule in children(&folder).filter_map(|file| DepInfoRule::read(&file)) {
            if rule.output.parent().is_some_and(|named| is_same_place(named, &folder)) {
                return false;
            }
            names_another_place = true;
        }
    }
    names_another_place
}

pub(super) fn children(folder: &Path) -> impl Iterator<Item = Child> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().filter_map(|entry| {
        let name = entry.file_name().to_string_lossy().into_owned();
        Some(Child { name, path: entry.path(), kind: entry.file_type().ok()?, inode: entry.ino() })
    })
}

/// Lists `parent/name`, unless that is a link.
fn children_of(parent: &Path, name: &str) -> Vec<Child> {
    let folder = parent.join(name);
    if folder.is_symlink() { Vec::new() } else { children(&folder).collect() }
}

/// Returns the folders among `children` that are `wanted`, and those that a killed removal has left.
fn select_folders(children: Vec<Child>, wanted: impl Fn(&Child) -> bool) -> Vec<PathBuf> {
    let is_selected =
        |child: &Child| child.kind.is_dir() && (child.name.starts_with(REMOVAL_PREFIX) || wanted(child));
    children.into_iter().filter(is_selected).map(|child| child.path).collect()
}

fn has_hash(child: &Child) -> bool {
    name_and_hash(&child.name).is_some()
}

/// In cargo's newer layout, a unit has one folder, `build/PACKAGE/HASH`, with its fingerprint inside.
fn fingerprints(profile: &Path) -> Vec<PathBuf> {
    let mut paths = select_folders(children_of(profile, FINGERPRINTS), has_hash);
    for package in children_of(profile, "build") {
        if package.kind.is_dir() && !has_hash(&package) && !package.name.starts_with(REMOVAL_PREFIX) {
            paths.extend(select_folders(children(&package.path).collect(), |unit| is_hash(&unit.name)));
        }
    }
    paths
}

fn compiled(profile: &Path) -> Vec<PathBuf> {
    let mut paths = select_folders(children_of(profile, "build"), has_hash);
    let has_only_sessions = |unit: &Child| children(&unit.path).all(|session| session.name.starts_with("s-"));
    paths.extend(select_folders(children_of(profile, "incremental"), has_only_sessions));

    let entries =
        children(profile).chain(children_of(profile, "examples")).chain(children_of(profile, "deps"));
    let (outputs, others): (Vec<Child>, Vec<Child>) = entries.partition(is_named_like_output);
    paths.extend(select_folders(others, |folder| folder.name == OWN_FOLDER));
    let (hashed, plain): (Vec<Child>, Vec<Child>) = outputs
        .into_iter()
        .partition(|file| name_and_hash(stem(file)).is_some() && file.path.parent() != Some(profile));
    paths.extend(select_plainly_named(plain, &hashed));
    paths.extend(hashed.into_iter().map(|file| file.path));
    paths
}

/// An output with no hash in its name either has a `.d` file that names it, or is a hard link to one with a hash. The
/// `.d` files come last, so that what a killed removal leaves can still be recognized.
fn select_plainly_named(mut files: Vec<Child>, hashed: &[Child]) -> Vec<PathBuf> {
    // A user's `app.v1.exe` must not pass for a file of `app`.
    files.retain(|file| match file.name.split_once('.') {
        None => true,
        Some((_, "rmeta")) => file.path.parent().is_some_and(|folder| folder.ends_with("deps")),
        Some((_, extension)) => UPLIFTED_EXTENSIONS.contains(&extension),
    });
    let describes_neighbour = |file: &&Child| {
        let folder_name = |path: &Path| path.parent()?.file_name().map(ToOwned::to_owned);
        DepInfoRule::read(file).is_some_and(|rule| folder_name(&rule.output) == folder_name(&file.path))
    };
    let described: HashSet<PathBuf> =
        files.iter().filter(describes_neighbour).map(|file| file.path.clone()).collect();
    let originals: HashSet<(&str, u64)> =
        hashed.iter().filter_map(|file| Some((name_and_hash(stem(file))?.0, file.inode))).collect();
    files.retain(|file| {
        let has_rule = |stem: &str| described.contains(&file.path.with_file_name(format!("{stem}.d")));
        has_rule(stem(file))
            || stem(file).strip_prefix("lib").is_some_and(has_rule)
            || originals.contains(&(stem(file).replace('-', "_").as_str(), file.inode))
    });
    files.sort_by_key(|file| file.name.ends_with(".d"));
    files.into_iter().map(|file| file.path).collect()
}

fn is_named_like_output(child: &Child) -> bool {
    match child.name.rsplit_once('.') {
        Some((_, "dSYM")) => child.kind.is_dir(),
        Some((_, extension)) => child.kind.is_file() && COMPILER_EXTENSIONS.contains(&extension),
        None => child.kind.is_file(),
    }
}

fn stem(file: &Child) -> &str {
    file.name.split('.').next().unwrap_or_default()
}

/// The crates come before the files that they share, since cargo runs rustdoc again only if a crate's are missing.
fn documentation(target: &Path) -> Vec<PathBuf> {
    let entries = children_of(target, "doc");
    let shared = |name: &str| entries.iter().find(|entry| entry.name == name && !entry.kind.is_symlink());
    let shared_files: Vec<PathBuf> = match SHARED_DOC_FILES.last().and_then(|name| shared(name)) {
        Some(_) => SHARED_DOC_FILES.iter().filter_map(|name| Some(shared(name)?.path.clone())).collect(),
        None => Vec::new(),
    };
    let is_crate = |folder: &Child| !shared_files.is_empty() && folder.path.join("sidebar-items.js").exists();
    let mut paths = select_folders(entries, is_crate);
    paths.extend(shared_files);
    paths
}
