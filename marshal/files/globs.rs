//! Finding the files that globs name.
//!
//! A glob that matches a folder matches all that is in it. Links are followed, and nothing is left
//! out for being hidden or ignored by git, except `.git` itself.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use globset::{Candidate, Glob, GlobBuilder, GlobSet};
use walkdir::WalkDir;

const WILDCARDS: [char; 5] = ['*', '?', '[', '{', '\\'];
const MAX_FILES: usize = 1_000_000;
const MAX_ALTERNATIVES: usize = 256;
const MAX_GLOB_BYTES: usize = 4096;

/// A file, and the globs that match it.
pub(crate) struct Match {
    /// The path as the globs spell it, which is usually relative to the step's folder.
    pub(crate) path: PathBuf,
    pub(crate) globs: Vec<Alternative>,
}

impl AsRef<Path> for Match {
    fn as_ref(&self) -> &Path {
        &self.path
    }
}

/// One of the globs that a glob with braces stands for.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Alternative {
    /// The position of the glob with braces in the step's list.
    pub(crate) glob_index: usize,
    alternative_index: usize,
}

/// Whether the glob takes files away from those that the others match.
pub(crate) fn excludes(glob: &str) -> bool {
    glob.starts_with('!')
}

/// Checks that a glob is valid. The error is a sentence for people.
pub(crate) fn check(glob: &str) -> Result<(), String> {
    if glob.strip_prefix('!').unwrap_or(glob).trim().is_empty() {
        return Err("a glob cannot be empty".to_owned());
    }
    if glob.len() > MAX_GLOB_BYTES {
        return Err(format!("a glob may be at most {MAX_GLOB_BYTES} bytes long"));
    }
    glob_set(alternatives(glob)?.iter()).map(drop)
}

/// Finds the files that `globs` match from `folder`, sorted by path. The error is a sentence for people.
pub(crate) fn find(folder: &Path, globs: &[String]) -> Result<Vec<Match>, String> {
    let (mut excluded, mut by_start) = (Vec::new(), BTreeMap::<String, Vec<_>>::new());
    for (glob_index, written) in globs.iter().enumerate() {
        if excludes(written) {
            excluded.extend(alternatives(written)?);
            continue;
        }
        for (alternative_index, glob) in alternatives(written)?.into_iter().enumerate() {
            let plain: Vec<&str> = glob.split('/').take_while(|part| !part.contains(WILDCARDS)).collect();
            let start = if plain == [""] && glob.starts_with('/') { "/".to_owned() } else { plain.join("/") };
            by_start.entry(start).or_default().push((Alternative { glob_index, alternative_index }, glob));
        }
    }
    let excluded = glob_set(excluded.iter())?;
    let mut found = Vec::new();
    for (start, globs) in &by_start {
        walk(folder, start.as_ref(), globs, &excluded, &mut found)?;
    }
    found.sort_unstable_by(|first: &Match, second| first.path.as_os_str().cmp(second.path.as_os_str()));
    found.dedup_by(|later, earlier| {
        let is_same = later.path.as_os_str() == earlier.path.as_os_str();
        if is_same {
            earlier.globs.append(&mut later.globs);
        }
        is_same
    });
    Ok(found)
}

/// Adds the matches of the `globs` that all begin with the plain folder `start`.
fn walk(
    folder: &Path,
    start: &Path,
    globs: &[(Alternative, String)],
    excluded: &GlobSet,
    found: &mut Vec<Match>,
) -> Result<(), String> {
    let wanted = glob_set(globs.iter().map(|(_, glob)| glob))?;
    let depth = |glob: &String| if glob.contains("**") { usize::MAX } else { glob.split('/').count() };
    let deepest = globs.iter().map(|(_, glob)| depth(glob)).max().unwrap_or(0);
    let root: PathBuf = folder.join(start).components().collect();
    let as_written = |path: &Path| {
        let below = path.as_os_str().as_encoded_bytes().get(root.as_os_str().len()..).unwrap_or_default();
        match below.strip_prefix(b"/").unwrap_or(below) {
            [] => start.to_owned(),
            below => start.join(OsStr::from_bytes(below)),
        }
    };

    let mut entries = WalkDir::new(&root).follow_links(true).into_iter();
    while let Some(entry) = entries.next() {
        let (path, is_folder) = match &entry {
            Ok(entry) => (as_written(entry.path()), entry.file_type().is_dir()),
            Err(error) => (as_written(error.path().unwrap_or(&root)), false),
        };
        let candidate = Candidate::new(&path);
        let is_below_start = path.as_os_str().len() > start.as_os_str().len();
        let is_left_out =
            excluded.is_match_candidate(&candidate) || (is_below_start && path.ends_with(".git"));
        let matching = if is_left_out { Vec::new() } else { wanted.matches_candidate(&candidate) };
        let may_hold_matches =
            || !is_left_out && (!matching.is_empty() || path.components().count() < deepest);
        if is_folder {
            if !may_hold_matches() || excluded.is_match(path.join("")) {
                entries.skip_current_dir();
            }
            continue;
        }
        match entry.err().map(walkdir::Error::into_io_error) {
            // This is a link to a folder above it, which would be a loop.
            Some(None) => {}
            // A link to nothing counts by its name.
            Some(Some(error)) if is_missing(&error) && !folder.join(&path).is_symlink() => {}
            Some(Some(error)) if !is_missing(&error) && may_hold_matches() => {
                return Err(format!("`{}`: {error}", path.display()));
            }
            _ if found.len() == MAX_FILES => {
                return Err(format!("the globs match more than {MAX_FILES} files"));
            }
            _ if matching.is_empty() => {}
            _ => found.push(Match { globs: matching.iter().map(|index| globs[index / 2].0).collect(), path }),
        }
    }
    Ok(())
}

pub(crate) fn is_missing(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
}

/// Expands a glob's braces and drops its `!`, so that each result has one folder to start from.
fn alternatives(glob: &str) -> Result<Vec<String>, String> {
    let (mut done, mut to_expand) = (Vec::new(), vec![glob.strip_prefix('!').unwrap_or(glob).to_owned()]);
    while let Some(glob) = to_expand.pop() {
        match first_braces(&glob).as_slice() {
            marks @ [open, .., close] => to_expand.extend(
                marks
                    .windows(2)
                    .map(|pair| [&glob[..*open], &glob[pair[0] + 1..pair[1]], &glob[close + 1..]].concat()),
            ),
            _ => done.push(normalize(&glob)),
        }
        if done.len() + to_expand.len() > MAX_ALTERNATIVES {
            return Err(format!("a glob's braces may stand for at most {MAX_ALTERNATIVES} globs"));
        }
    }
    Ok(done)
}

/// The positions of the first `{`, its commas and its `}`. The list is empty if there is no such pair.
fn first_braces(glob: &str) -> Vec<usize> {
    let (mut marks, mut depth, mut characters) = (Vec::new(), 0, glob.char_indices().peekable());
    while let Some((index, character)) = characters.next() {
        match character {
            '\\' => _ = characters.next(),
            '[' => {
                characters.next_if(|(_, character)| matches!(character, '!' | '^'));
                // The first character of a class may be `]`.
                characters.by_ref().skip(1).find(|&(_, character)| character == ']');
            }
            '{' => {
                if depth == 0 {
                    marks.push(index);
                }
                depth += 1;
            }
            ',' if depth == 1 => marks.push(index),
            '}' if depth == 1 => return [marks, vec![index]].concat(),
            '}' if depth > 1 => depth -= 1,
            _ => {}
        }
    }
    Vec::new()
}

/// Removes the parts of a glob that are `.` or empty.
fn normalize(glob: &str) -> String {
    let parts: Vec<&str> = glob.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
    match (glob.starts_with('/'), parts.join("/")) {
        (true, path) => format!("/{path}"),
        (false, path) if path.is_empty() => "**".to_owned(),
        (false, path) => path,
    }
}

/// Compiles two patterns for each glob: the glob itself, and everything inside the folders that it matches.
fn glob_set<'a>(globs: impl Iterator<Item = &'a String>) -> Result<GlobSet, String> {
    let both = globs.flat_map(|glob| [compile(glob), compile(&format!("{glob}/**"))]);
    GlobSet::new(both.collect::<Result<Vec<Glob>, String>>()?).map_err(|error| error.kind().to_string())
}

fn compile(glob: &str) -> Result<Glob, String> {
    let built = GlobBuilder::new(glob).literal_separator(true).build();
    built.map_err(|error| format!("this is no glob: {}", error.kind()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn braces_are_opened_as_a_shell_opens_them() {
        let opened = |glob: &str| {
            let mut all = alternatives(glob).unwrap();
            all.sort();
            all.join(" ")
        };
        assert_eq!(opened("{./src/,../å}/*.{rs,t{s,sx}}").split(' ').count(), 6);
        assert_eq!(opened("!{./src/,../å}/*.rs"), "../å/*.rs src/*.rs");
        assert_eq!(opened("a{,.b{1,2}}"), "a a.b1 a.b2");
        assert_eq!(opened(r"\{a,[]{][!,]{b,[,}]}"), r"\{a,[]{][!,][,}] \{a,[]{][!,]b");
        assert!(alternatives(&"{a,b}".repeat(99)).is_err());
    }
}
