//! Finding the files that globs name.
//!
//! A glob that matches a folder matches all that is in it. Links are followed, and nothing is left
//! out for being hidden or ignored by git, except `.git` itself.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use globset::{Candidate, Glob, GlobBuilder, GlobSet};
use walkdir::WalkDir;

const WILD: [char; 5] = ['*', '?', '[', '{', '\\'];
const MOST_FILES: usize = 1_000_000;

/// A file, and the globs that match it.
pub(crate) struct Match {
    /// As the globs spell it.
    pub(crate) path: PathBuf,
    /// Their places in the list.
    pub(crate) globs: Vec<usize>,
}

/// Whether it takes files away from those that the others match.
pub(crate) fn excludes(glob: &str) -> bool {
    glob.starts_with('!')
}

pub(super) fn check(glob: &str) -> Result<(), String> {
    if glob.strip_prefix('!').unwrap_or(glob).trim().is_empty() {
        return Err("a glob cannot be empty".to_owned());
    }
    compile(&tidied(glob)).map(drop)
}

/// The files in or near `folder`, in the order of their paths. The error is a sentence for people.
pub(crate) fn find(folder: &Path, globs: &[String]) -> Result<Vec<Match>, String> {
    let excluded: Vec<String> = globs.iter().filter(|glob| excludes(glob)).map(|glob| tidied(glob)).collect();
    let excluded = with_contents(excluded.iter())?;
    let mut by_start: BTreeMap<String, Vec<(usize, String)>> = BTreeMap::new();
    for (index, glob) in globs.iter().enumerate().filter(|(_, glob)| !excludes(glob)) {
        let glob = tidied(glob);
        let plain: Vec<&str> = glob.split('/').take_while(|part| !part.contains(WILD)).collect();
        let start = if plain == [""] && glob.starts_with('/') { "/".to_owned() } else { plain.join("/") };
        by_start.entry(start).or_default().push((index, glob));
    }
    let mut found = Vec::new();
    for (start, globs) in &by_start {
        walk(folder, start.as_ref(), globs, &excluded, &mut found)?;
    }
    found.sort_unstable_by(|one: &Match, other| one.path.as_os_str().cmp(other.path.as_os_str()));
    found.dedup_by(|later, earlier| {
        let is_same = later.path.as_os_str() == earlier.path.as_os_str();
        earlier.globs.extend(later.globs.iter().filter(|_| is_same));
        is_same
    });
    Ok(found)
}

fn walk(
    folder: &Path,
    start: &Path,
    globs: &[(usize, String)],
    excluded: &GlobSet,
    found: &mut Vec<Match>,
) -> Result<(), String> {
    let wanted = with_contents(globs.iter().map(|(_, glob)| glob))?;
    let depth = |glob: &String| if glob.contains("**") { usize::MAX } else { glob.split('/').count() };
    let deepest = globs.iter().map(|(_, glob)| depth(glob)).max().unwrap_or(0);
    let root: PathBuf = folder.join(start).components().collect();
    let spelled = |path: &Path| {
        let below = path.as_os_str().as_encoded_bytes().get(root.as_os_str().len()..).unwrap_or_default();
        match below.strip_prefix(b"/").unwrap_or(below) {
            [] => start.to_owned(),
            below => start.join(OsStr::from_bytes(below)),
        }
    };

    let mut entries = WalkDir::new(&root).follow_links(true).into_iter();
    while let Some(entry) = entries.next() {
        let (path, is_folder) = match &entry {
            Ok(entry) => (spelled(entry.path()), entry.file_type().is_dir()),
            Err(error) => (spelled(error.path().unwrap_or(&root)), false),
        };
        let candidate = Candidate::new(&path);
        let is_below_start = path.as_os_str().len() > start.as_os_str().len();
        let is_left_out =
            excluded.is_match_candidate(&candidate) || (is_below_start && path.ends_with(".git"));
        let matching = if is_left_out { Vec::new() } else { wanted.matches_candidate(&candidate) };
        let may_hold_some = || !is_left_out && (!matching.is_empty() || path.components().count() < deepest);
        if is_folder {
            if !may_hold_some() || excluded.is_match(path.join("")) {
                entries.skip_current_dir();
            }
            continue;
        }
        match entry.err().map(walkdir::Error::into_io_error) {
            // A link to a folder above it, or one to nothing.
            Some(None) => {}
            Some(Some(error)) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {}
            Some(Some(error)) if may_hold_some() => return Err(format!("`{}`: {error}", path.display())),
            _ if found.len() == MOST_FILES => {
                return Err(format!("the globs match more than {MOST_FILES} files"));
            }
            _ if matching.is_empty() => {}
            _ => found.push(Match { globs: matching.iter().map(|index| globs[index / 2].0).collect(), path }),
        }
    }
    Ok(())
}

/// With no `!`, and no part that is `.` or empty.
fn tidied(glob: &str) -> String {
    let glob = glob.strip_prefix('!').unwrap_or(glob);
    let parts: Vec<&str> = glob.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
    match (glob.starts_with('/'), parts.join("/")) {
        (true, path) => format!("/{path}"),
        (false, path) if path.is_empty() => "**".to_owned(),
        (false, path) => path,
    }
}

/// Two for each glob: itself, and what is in the folders that it matches.
fn with_contents<'a>(globs: impl Iterator<Item = &'a String>) -> Result<GlobSet, String> {
    let both = globs.flat_map(|glob| [compile(glob), compile(&format!("{glob}/**"))]);
    GlobSet::new(both.collect::<Result<Vec<Glob>, String>>()?).map_err(|error| error.kind().to_string())
}

fn compile(glob: &str) -> Result<Glob, String> {
    let built = GlobBuilder::new(glob).literal_separator(true).empty_alternates(true).build();
    built.map_err(|error| format!("this is no glob: {}", error.kind()))
}
