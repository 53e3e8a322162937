//! A step's sources and outputs as they look from outside, and reading their content.

use std::collections::BTreeSet;
use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;

use super::globs::{self, Alternative, Match};
use crate::model::{Digest, FileRole, Staleness, between};

/// The kernel dates files by a clock that ticks up to 10 ms apart.
const CLOCK_TICK: Duration = Duration::from_millis(30);
/// Some file systems keep only whole seconds, or pairs of them.
const COARSE_TICK: Duration = Duration::from_secs(3);
const LEAST_FOR_A_THREAD: usize = 256;
const MOST_THREADS: usize = 8;

pub(crate) struct FileList {
    pub(crate) sources: Vec<ListedFile>,
    pub(super) outputs: Vec<ListedFile>,
    /// Such a glob may be misspelt, and so hide the very files that matter.
    pub(crate) unmatched: Option<Staleness>,
}

#[derive(Clone)]
pub(crate) struct ListedFile {
    pub(crate) path: PathBuf,
    /// Of its path, inode, size, mode and times. No program can set back the time of its last change.
    pub(crate) outside: Digest,
    /// Its last change is so old that another would show from outside.
    pub(crate) is_settled: bool,
    /// It is a source that the step may write, as a formatter does.
    pub(super) is_rewritten: bool,
    mode: u32,
    is_plain: bool,
    pub(crate) is_folder: bool,
    /// It is a device, or empty and read-only.
    pub(crate) is_blank: bool,
}

impl FileList {
    pub(crate) fn take(
        folder: &Path,
        source_globs: &[String],
        output_globs: &[String],
    ) -> Result<Self, Staleness> {
        let now = Timestamp::now();
        let find = |globs| globs::find(folder, globs).map_err(Staleness::Unreadable);
        let (mut sources, outputs) = (find(source_globs)?, find(output_globs)?);
        let unmatched = first_unmatched(FileRole::Source, source_globs, &sources)
            .or_else(|| first_unmatched(FileRole::Output, output_globs, &outputs));

        // What a step makes is no source of it, unless that would leave a glob with no sources at all.
        let is_output = |path: &Path| {
            outputs.binary_search_by(|output| output.path.as_os_str().cmp(path.as_os_str())).is_ok()
        };
        let with_others = matching(sources.iter().filter(|source| !is_output(&source.path)));
        sources.retain(|source| {
            !is_output(&source.path) || source.globs.iter().any(|glob| !with_others.contains(glob))
        });

        let look = |found: &Match| ListedFile::look(folder, &found.path, is_output(&found.path), now);
        let list = |all| Ok(in_parallel(all, look)?.into_iter().flatten().collect());
        Ok(Self { sources: list(&sources)?, outputs: list(&outputs)?, unmatched })
    }

    pub(super) fn of(&self, role: FileRole) -> &[ListedFile] {
        match role {
            FileRole::Source => &self.sources,
            FileRole::Output => &self.outputs,
        }
    }
}

impl ListedFile {
    /// None if it has just gone.
    pub(crate) fn look(
        folder: &Path,
        path: &Path,
        is_rewritten: bool,
        now: Timestamp,
    ) -> Result<Option<Self>, Staleness> {
        let whole = folder.join(path);
        let file = match whole.metadata().or_else(|_| whole.symlink_metadata()) {
            Err(error) if globs::is_missing(&error) => return Ok(None),
            file => file.map_err(|cause| unreadable(path, cause))?,
        };
        let times = [file.mtime(), file.mtime_nsec(), file.ctime(), file.ctime_nsec()].map(i64::to_le_bytes);
        let rest = [file.dev(), file.ino(), file.len(), file.mode().into()].map(u64::to_le_bytes);
        Ok(Some(Self {
            outside: Digest::of([
                path.as_os_str().as_encoded_bytes(),
                times.as_flattened(),
                rest.as_flattened(),
            ]),
            path: path.to_owned(),
            is_settled: is_settled(&file, now),
            is_rewritten,
            mode: file.mode(),
            is_plain: file.is_file(),
            is_folder: file.is_dir(),
            is_blank: file.file_type().is_char_device() || (file.len() == 0 && file.permissions().readonly()),
        }))
    }

    /// Of its path, its bytes, and whether it can be executed. A FIFO or a device is not opened.
    pub(crate) fn read(&self, folder: &Path) -> Result<Digest, Staleness> {
        let mut hasher = blake3::Hasher::new();
        hasher.update(self.path.as_os_str().as_encoded_bytes()).update(&[
            0,
            u8::from(self.mode & 0o100 != 0),
            u8::from(self.is_plain),
        ]);
        if self.is_plain {
            let read =
                File::open(folder.join(&self.path)).and_then(|file| hasher.update_reader(file).map(drop));
            read.map_err(|cause| unreadable(&self.path, cause))?;
        }
        Ok(hasher.finalize().into())
    }
}

/// Keeps their order. Most of the time goes into system calls, which other CPUs can share.
pub(crate) fn in_parallel<T: Sync, R: Send>(
    items: &[T],
    work: impl Fn(&T) -> Result<R, Staleness> + Sync,
) -> Result<Vec<R>, Staleness> {
    let all_of = |chunk: &[T]| chunk.iter().map(&work).collect::<Result<Vec<R>, Staleness>>();
    if items.len() < 2 * LEAST_FOR_A_THREAD {
        return all_of(items);
    }
    let threads = std::thread::available_parallelism().map_or(1, usize::from).min(MOST_THREADS);
    std::thread::scope(|scope| {
        let chunks = items.chunks(items.len().div_ceil(threads).max(LEAST_FOR_A_THREAD));
        let started: Vec<_> = chunks
            .map(|chunk| (chunk, std::thread::Builder::new().spawn_scoped(scope, || all_of(chunk))))
            .collect();
        let mut results = Vec::with_capacity(items.len());
        for (chunk, thread) in started {
            results
                .extend(thread.ok().and_then(|thread| thread.join().ok()).unwrap_or_else(|| all_of(chunk))?);
        }
        Ok(results)
    })
}

pub(crate) fn outside_of_all<'a>(files: impl IntoIterator<Item = &'a ListedFile>) -> Digest {
    Digest::of(files.into_iter().map(|file| file.outside.as_bytes()))
}

fn is_settled(file: &Metadata, now: Timestamp) -> bool {
    let changed = Timestamp::new(file.ctime(), file.ctime_nsec() as i32).unwrap_or(now);
    between(changed, now) > if file.ctime_nsec() == 0 { COARSE_TICK } else { CLOCK_TICK }
}

/// The globs that match any of the files.
fn matching<'a>(files: impl Iterator<Item = &'a Match>) -> BTreeSet<Alternative> {
    let mut globs = BTreeSet::new();
    files.for_each(|file| globs.extend(&file.globs));
    globs
}

fn first_unmatched(role: FileRole, globs: &[String], files: &[Match]) -> Option<Staleness> {
    let matching = matching(files.iter());
    let is_unmatched = |(index, glob): &(usize, &String)| {
        !globs::excludes(glob) && !matching.iter().any(|one| one.of == *index)
    };
    globs.iter().enumerate().find(is_unmatched).map(|(_, glob)| Staleness::NoMatch(role, glob.clone()))
}

fn unreadable(path: &Path, cause: io::Error) -> Staleness {
    Staleness::Unreadable(format!("`{}`: {cause}", path.display()))
}
