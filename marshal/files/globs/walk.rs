//! Walks the folders that some globs start from.
//!
//! Links can lead to one folder along exponentially many paths, as those that pnpm makes do. So a folder is
//! walked again only if the new path could match files that the earlier ones could not. Real folders come
//! first and links afterwards, which lists a file under its own path where possible.

use std::collections::{HashMap, VecDeque};
use std::ffi::OsStr;
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use globset::{Candidate, GlobSet};
use walkdir::WalkDir;

use super::patterns::{Alternative, glob_set};

const MAX_FILES: usize = 1_000_000;

/// A file, and the globs that match it.
pub(crate) struct Match {
    /// The path as the globs spell it, which is usually relative to the step's folder.
    pub(crate) path: PathBuf,
    /// This is empty for a link to a folder whose files are listed under another path.
    pub(crate) globs: Vec<Alternative>,
}

impl AsRef<Path> for Match {
    fn as_ref(&self) -> &Path {
        &self.path
    }
}

pub(super) struct Walk<'a> {
    /// The folder that relative globs start from.
    folder: &'a Path,
    globs: &'a [(Alternative, String)],
    wanted: GlobSet,
    excluded: GlobSet,
    /// Every beginning of a glob, such as `a` and `a/*` for `a/*/b`. Two paths to a folder that match the same
    /// beginnings match the same files in it.
    beginnings: GlobSet,
    /// No glob matches a path with more components than this, unless it matches a folder above it.
    deepest: usize,
    /// The real path of each folder that has been walked, with the beginnings that each walk of it matched.
    walked: HashMap<PathBuf, Vec<Vec<usize>>>,
    /// The links to folders that have yet to be followed.
    links: VecDeque<PathBuf>,
    found: &'a mut Vec<Match>,
}

impl<'a> Walk<'a> {
    pub(super) fn new(
        folder: &'a Path,
        globs: &'a [(Alternative, String)],
        excluded: &[String],
        found: &'a mut Vec<Match>,
    ) -> Result<Self, String> {
        let wanted = || globs.iter().map(|(_, glob)| glob);
        let depth = |glob: &String| if glob.contains("**") { usize::MAX } else { glob.split('/').count() };
        let mut beginnings = Vec::new();
        for glob in wanted().chain(excluded) {
            let ends = glob.match_indices('/').map(|(index, _)| index).chain([glob.len()]);
            // A `/` inside brackets ends no component, and what precedes it is no glob.
            beginnings.extend(
                ends.map(|end| glob[..end].to_owned()).filter(|part| globset::Glob::new(part).is_ok()),
            );
        }
        beginnings.sort();
        beginnings.dedup();
        Ok(Self {
            folder,
            globs,
            wanted: glob_set(wanted())?,
            excluded: glob_set(excluded.iter())?,
            beginnings: glob_set(beginnings.iter())?,
            deepest: wanted().map(depth).max().unwrap_or(0),
            walked: HashMap::new(),
            links: VecDeque::new(),
            found,
        })
    }

    /// Adds the matches at and below `start`, which is the part of the globs that has no wildcard.
    pub(super) fn run(mut self, start: &Path) -> Result<(), String> {
        self.walk_real_folders(start)?;
        while let Some(link) = self.links.pop_front() {
            if !self.is_loop(&link) {
                self.walk_real_folders(&link)?;
            }
        }
        Ok(())
    }

    fn walk_real_folders(&mut self, start: &Path) -> Result<(), String> {
        let root: PathBuf = self.folder.join(start).components().collect();
        let real_root = root.canonicalize().unwrap_or_default();
        let mut links = Vec::new();
        let mut entries = WalkDir::new(&root).into_iter();
        while let Some(entry) = entries.next() {
            let full_path =
                entry.as_ref().map_or_else(|error| error.path().unwrap_or(&root), |entry| entry.path());
            let below = below(&root, full_path);
            let is_start = below.is_empty();
            let path = if is_start { start.to_owned() } else { start.join(below) };
            let candidate = Candidate::new(&path);
            let is_left_out = self.excluded.is_match_candidate(&candidate)
                || (!is_start && (path.ends_with(".git") || path.ends_with(".jj")));
            let matching = if is_left_out { Vec::new() } else { self.wanted.matches_candidate(&candidate) };
            let may_hold_matches = |walk: &Self| {
                let is_shallow = path.components().count() < walk.deepest;
                !is_left_out && (!matching.is_empty() || is_shallow) && !walk.excluded.is_match(path.join(""))
            };

            match &entry {
                Err(error) if may_hold_matches(self) && !error.io_error().is_some_and(is_missing) => {
                    let cause = error.io_error().map_or(error.to_string(), io::Error::to_string);
                    return Err(format!("`{}`: {cause}", path.display()));
                }
                // A link to nothing counts by its name.
                Err(_) if !full_path.is_symlink() => {}
                Ok(entry) if entry.file_type().is_dir() || (is_start && root.is_dir()) => {
                    if !may_hold_matches(self) {
                        entries.skip_current_dir();
                    } else if !self.is_first_walk(real_root.join(below), &candidate) {
                        entries.skip_current_dir();
                        // The path itself is listed, so that pointing a link elsewhere is a change.
                        self.add(Match { path, globs: Vec::new() })?;
                    }
                }
                Ok(entry) if entry.path_is_symlink() && full_path.is_dir() => {
                    if may_hold_matches(self) {
                        links.push(path);
                    }
                }
                _ if matching.is_empty() => {}
                _ => {
                    // `glob_set` compiles two patterns for each glob.
                    let globs = matching.iter().map(|index| self.globs[index / 2].0).collect();
                    self.add(Match { path, globs })?;
                }
            }
        }
        // The order decides which path a folder is listed under, and a folder's own order may change.
        links.sort();
        self.links.extend(links);
        Ok(())
    }

    fn is_first_walk(&mut self, real_folder: PathBuf, path: &Candidate) -> bool {
        let matched = self.beginnings.matches_candidate(path);
        let earlier_walks = self.walked.entry(real_folder).or_default();
        let is_first = !earlier_walks.contains(&matched);
        if is_first {
            earlier_walks.push(matched);
        }
        is_first
    }

    /// Returns whether the link leads to a folder above itself that has been walked.
    fn is_loop(&self, link: &Path) -> bool {
        let link = self.folder.join(link);
        let (Ok(target), Some(Ok(parent))) = (link.canonicalize(), link.parent().map(Path::canonicalize))
        else {
            return false;
        };
        parent.starts_with(&target) && self.walked.contains_key(&target)
    }

    fn add(&mut self, found: Match) -> Result<(), String> {
        if self.found.len() == MAX_FILES {
            return Err(format!("the globs match more than {MAX_FILES} files"));
        }
        self.found.push(found);
        Ok(())
    }
}

pub(crate) fn is_missing(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
}

/// Returns the part of `path` that follows `root`. This is several times faster than `Path::strip_prefix`.
fn below<'p>(root: &Path, path: &'p Path) -> &'p OsStr {
    let rest = path.as_os_str().as_bytes().get(root.as_os_str().len()..).unwrap_or_default();
    OsStr::from_bytes(rest.strip_prefix(b"/").unwrap_or(rest))
}
