//! Reading a unit that cargo has finished.
//!
//! Cargo empties a unit's fingerprint before it builds the unit again, and writes it last.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::Deserialize;
use serde::de::IgnoredAny;
use walkdir::WalkDir;

use super::layout::{FolderListing, UnitId};
use crate::tools::cargo::build_dir::{entries, is_hash};

#[derive(Clone, PartialEq, Eq)]
pub(super) struct Fingerprint {
    pub(super) hash: u64,
    pub(super) built_on: Vec<u64>,
    /// Stands for the compiler's version.
    pub(super) compiler: u64,
    pub(super) kind: UnitKind,
    pub(super) written: SystemTime,
    pub(super) triggers: Vec<Trigger>,
}

/// What has cargo build a unit again. One that is not known here makes the fingerprint unreadable.
#[derive(Clone, PartialEq, Eq, Deserialize)]
pub(super) enum Trigger {
    CheckDepInfo {},
    Precalculated(String),
    RerunIfChanged { paths: Vec<PathBuf> },
    RerunIfEnvChanged { var: String, val: Option<String> },
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum UnitKind {
    Library,
    Script,
    ScriptRun,
    Other,
}

#[derive(Clone, PartialEq, Eq)]
pub(super) struct FinishedUnit {
    pub(super) id: UnitId,
    pub(super) fingerprint: Fingerprint,
    pub(super) parts: Vec<PathBuf>,
    /// All that is in its parts, each folder before its contents.
    pub(super) files: Vec<UnitFile>,
}

#[derive(Clone, PartialEq, Eq)]
pub(super) struct UnitFile {
    /// Relative to the build folder.
    pub(super) path: PathBuf,
    pub(super) content: FileContent,
    pub(super) modified: SystemTime,
}

#[derive(Clone, PartialEq, Eq)]
pub(super) enum FileContent {
    Folder,
    Bytes { length: u64, inode: u64 },
    Link(PathBuf),
}

#[derive(Deserialize)]
struct FingerprintDetails {
    rustc: u64,
    /// A package, its name, whether it is public, and its fingerprint.
    deps: Vec<(IgnoredAny, IgnoredAny, IgnoredAny, u64)>,
    local: Vec<Trigger>,
}

impl Fingerprint {
    /// None unless the unit is finished.
    pub(super) fn read(folder: &Path, id: &UnitId) -> Option<Self> {
        let found = entries(&folder.join(id.fingerprint())).filter(|(name, _)| name.ends_with(".json"));
        let [(name, details)] = <[_; 1]>::try_from(found.collect::<Vec<_>>()).ok()?;
        let short = details.with_extension("");
        let written = short.metadata().ok()?.modified().ok()?;
        // The details are written second, and until then are those of an earlier build.
        details.metadata().ok()?.modified().ok().filter(|modified| *modified >= written)?;
        let digits = fs::read_to_string(&short).ok().filter(|digits| is_hash(digits))?;
        let FingerprintDetails { rustc, deps, local } =
            serde_json::from_slice(&fs::read(details).ok()?).ok()?;
        let kinds = [
            ("lib-", UnitKind::Library),
            ("build-script-", UnitKind::Script),
            ("run-build-script-", UnitKind::ScriptRun),
        ];
        Some(Self {
            hash: u64::from_str_radix(&digits, 16).ok()?.swap_bytes(),
            built_on: deps.into_iter().map(|(.., hash)| hash).collect(),
            compiler: rustc,
            kind: kinds
                .iter()
                .find(|(start, _)| name.starts_with(start))
                .map_or(UnitKind::Other, |(_, kind)| *kind),
            written,
            triggers: local,
        })
    }
}

impl FinishedUnit {
    /// `listing` must be newer than the fingerprint. None if anything in the unit is not as expected.
    pub(super) fn read(listing: &mut FolderListing, id: &UnitId, fingerprint: Fingerprint) -> Option<Self> {
        let parts = listing.parts(id);
        let files = list(listing.folder, &parts)?;
        Some(Self { id: id.clone(), fingerprint, parts, files })
    }

    pub(super) fn is_unchanged(&self, folder: &Path) -> bool {
        list(folder, &self.parts).is_some_and(|files| files == self.files)
            && Fingerprint::read(folder, &self.id).is_some_and(|now| now == self.fingerprint)
    }

    /// Whether one is a copy of the other. A copy keeps the times of the files.
    pub(super) fn is_same_build(&self, other: &Self) -> bool {
        self.fingerprint == other.fingerprint && self.products().eq(other.products())
    }

    pub(super) fn bytes(&self) -> u64 {
        let mut files: Vec<(u64, u64)> = self.files.iter().filter_map(UnitFile::inode_and_length).collect();
        files.sort_unstable();
        files.dedup();
        files.iter().map(|(_, length)| length).sum()
    }

    pub(super) fn build_time(&self) -> Duration {
        let invoked = match self.fingerprint.kind {
            UnitKind::ScriptRun => self.id.script().invoked,
            _ => self.id.fingerprint().join("invoked.timestamp"),
        };
        let began = self.files.iter().find(|file| file.path == invoked);
        began.and_then(|file| self.fingerprint.written.duration_since(file.modified).ok()).unwrap_or_default()
    }

    /// The compiler's list of what it read, or the library's metadata, by `extension`.
    pub(super) fn file_with(&self, extension: &str) -> Option<&Path> {
        let mut paths = self.files.iter().map(|file| file.path.as_path());
        paths.find(|path| path.extension().is_some_and(|found| found == extension))
    }

    fn products(&self) -> impl Iterator<Item = (&Path, u64, SystemTime)> {
        self.files
            .iter()
            .filter_map(|file| Some((file.path.as_path(), file.inode_and_length()?.1, file.modified)))
    }
}

impl UnitFile {
    pub(super) fn inode_and_length(&self) -> Option<(u64, u64)> {
        if let FileContent::Bytes { inode, length } = self.content { Some((inode, length)) } else { None }
    }
}

fn list(folder: &Path, parts: &[PathBuf]) -> Option<Vec<UnitFile>> {
    let walk = |part| WalkDir::new(folder.join(part)).follow_root_links(false).sort_by_file_name();
    let describe = |entry: Result<walkdir::DirEntry, _>| {
        let entry = entry.ok()?;
        let found = entry.path().symlink_metadata().ok()?;
        let content = match found.file_type() {
            kind if kind.is_dir() => FileContent::Folder,
            kind if kind.is_file() => FileContent::Bytes { length: found.len(), inode: found.ino() },
            _ => FileContent::Link(fs::read_link(entry.path()).ok()?),
        };
        let path = entry.path().strip_prefix(folder).ok()?.to_owned();
        Some(UnitFile { path, content, modified: found.modified().ok()? })
    };
    parts.iter().flat_map(walk).map(describe).collect()
}
