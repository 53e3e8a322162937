//! Paths in the state folder, and the only way to open them.
//!
//! A sandbox may write that folder, so any name in it may be a link to a file that the sandbox must not
//! touch. So each part of a path is opened by itself, and no link is followed.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use nix::dir::Dir;
use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, AtFlags, OFlag, openat, renameat};
use nix::sys::stat::{FileStat, Mode, fstatat, mkdirat};
use nix::unistd::{UnlinkatFlags, fchownat, geteuid, unlinkat};
use nix::{NixPath, libc};
use uuid::Uuid;

const NEW: OFlag = OFlag::O_RDWR.union(OFlag::O_CREAT).union(OFlag::O_EXCL);
const PRIVATE_FILE: Mode = Mode::S_IRUSR.union(Mode::S_IWUSR);
/// Marshal's own folders are flat, so this limit only ends the walk of a tree that something else put
/// there.
const MAX_DEPTH: usize = 16;

/// A path whose parts inside the state folder are never followed if they are links.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct StatePath {
    full_path: PathBuf,
    /// How many of the path's last parts lie inside the state folder.
    depth: usize,
}

/// Whether a write must survive a power cut, or only a crash of the process.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Survives {
    Crash,
    PowerCut,
}

impl StatePath {
    /// A folder that the user has named, and that may itself be a link.
    pub(crate) fn trusted(folder: impl Into<PathBuf>) -> Self {
        Self { full_path: folder.into(), depth: 0 }
    }

    /// An absolute path anywhere, no part of which is followed if it is a link.
    pub(crate) fn without_links(path: &Path) -> Self {
        Self { full_path: path.into(), depth: path.iter().count().saturating_sub(1) }
    }

    pub(crate) fn join(&self, name: impl AsRef<Path>) -> Self {
        Self { full_path: self.full_path.join(&name), depth: self.depth + name.as_ref().iter().count() }
    }

    pub(crate) fn sibling(&self, name: impl AsRef<OsStr>) -> Self {
        Self { full_path: self.full_path.with_file_name(name), depth: self.depth }
    }

    /// The plain path, for messages and replies only. Opening it would follow links.
    pub(crate) fn shown(&self) -> &Path {
        &self.full_path
    }

    pub(crate) fn exists(&self) -> bool {
        self.stat().is_ok()
    }

    pub(crate) fn stat(&self) -> io::Result<FileStat> {
        let flags = if self.depth == 0 { AtFlags::empty() } else { AtFlags::AT_SYMLINK_NOFOLLOW };
        self.at(|folder, name| Ok(fstatat(folder, name, flags)?))
    }

    pub(crate) fn modified(&self) -> Option<Timestamp> {
        let found = self.stat().ok()?;
        Timestamp::new(found.st_mtime, found.st_mtime_nsec.try_into().ok()?).ok()
    }

    /// Opens a file or a folder for reading or locking. This does not block on a FIFO.
    pub(crate) fn open(&self) -> io::Result<File> {
        self.open_with(OFlag::O_RDONLY | OFlag::O_NONBLOCK)
    }

    pub(crate) fn open_if_present(&self) -> io::Result<Option<File>> {
        match self.open() {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            opened => opened.map(Some),
        }
    }

    pub(crate) fn open_or_create(&self) -> io::Result<File> {
        self.making_parent(|| self.open_for_writing(OFlag::O_CREAT))
    }

    pub(crate) fn append_or_create(&self) -> io::Result<File> {
        self.making_parent(|| self.open_for_writing(OFlag::O_CREAT | OFlag::O_APPEND))
    }

    pub(crate) fn append(&self) -> io::Result<File> {
        self.open_for_writing(OFlag::O_APPEND)
    }

    /// Creates a file that must not exist yet, and its folder if that is missing.
    pub(crate) fn create_new(&self) -> io::Result<File> {
        self.making_parent(|| self.open_with(NEW))
    }

    /// Creates a file that must not exist yet, in a folder that must still be there.
    pub(crate) fn open_new(&self) -> io::Result<File> {
        self.open_with(NEW).inspect(|_| self.give_to_owner())
    }

    pub(crate) fn open_fifo(&self, flags: OFlag) -> io::Result<File> {
        let file = self.open_with(flags)?;
        let found = file.metadata()?;
        let is_ours = found.file_type().is_fifo() && found.nlink() <= 1;
        if is_ours { Ok(file) } else { Err(self.unexpected_file()) }
    }

    pub(crate) fn make_fifo(&self) -> io::Result<()> {
        let make = |folder: BorrowedFd, name: &Path| {
            // SAFETY: the descriptor is open, and the name ends in a NUL.
            let result = name.with_nix_path(|name| unsafe {
                libc::mkfifoat(folder.as_raw_fd(), name.as_ptr(), PRIVATE_FILE.bits())
            })?;
            Ok(Errno::result(result).map(drop)?)
        };
        self.making_parent(|| self.at(make))
    }

    /// Makes a folder that only its owner may see, unless it is there already.
    pub(crate) fn make_folder(&self) -> io::Result<()> {
        self.making_parent(|| match self.at(|folder, name| Ok(mkdirat(folder, name, Mode::S_IRWXU)?)) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => self.open_folder().map(drop),
            made => made,
        })
    }

    /// The names in a folder. One that does not exist yet is empty.
    pub(crate) fn names(&self) -> io::Result<Vec<OsString>> {
        let folder = match self.open_folder() {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            opened => Dir::from_fd(opened?.into())?,
        };
        let mut names = Vec::new();
        for entry in folder {
            match entry?.file_name().to_bytes() {
                b"." | b".." => {}
                name => names.push(OsStr::from_bytes(name).to_owned()),
            }
        }
        Ok(names)
    }

    /// Replaces the file by a rename, so that readers see the old contents or the new, and never a part.
    pub(crate) fn replace(&self, contents: &[u8], survives: Survives) -> io::Result<()> {
        let draft = self.sibling(format!(".tmp{:x}", Uuid::new_v4().as_u64_pair().1));
        let mut file = draft.create_new()?;
        let mut publish = || {
            file.write_all(contents)?;
            if survives == Survives::PowerCut {
                file.sync_all()?;
            }
            draft.rename(self)
        };
        publish().inspect_err(|_| _ = draft.remove())?;
        if survives == Survives::PowerCut { self.sync_parent() } else { Ok(()) }
    }

    pub(crate) fn sync_parent(&self) -> io::Result<()> {
        self.parent().map_or(Ok(()), |parent| parent.open_folder()?.sync_all())
    }

    pub(crate) fn rename(&self, to: &Self) -> io::Result<()> {
        self.at(|from_folder, from| to.at(|to_folder, to| Ok(renameat(from_folder, from, to_folder, to)?)))
    }

    /// Calls `make`, and if that finds the parent folder missing, makes the folder and calls it again. The
    /// usual case thus costs one try.
    pub(crate) fn making_parent<T>(&self, make: impl Fn() -> io::Result<T>) -> io::Result<T> {
        let made = match (make(), self.parent()) {
            (Err(error), Some(parent)) if error.kind() == ErrorKind::NotFound => {
                parent.make_folder()?;
                make()
            }
            (made, _) => made,
        };
        made.inspect(|_| self.give_to_owner())
    }

    pub(crate) fn remove(&self) -> io::Result<()> {
        self.at(|folder, name| Ok(unlinkat(folder, name, UnlinkatFlags::NoRemoveDir)?))
    }

    pub(crate) fn remove_tree(&self) -> io::Result<()> {
        if self.depth >= MAX_DEPTH || self.open_folder().is_err() {
            return self.remove();
        }
        self.names()?.iter().try_for_each(|name| self.join(name).remove_tree())?;
        self.remove_empty_folder()
    }

    pub(crate) fn remove_empty_folder(&self) -> io::Result<()> {
        self.at(|folder, name| Ok(unlinkat(folder, name, UnlinkatFlags::RemoveDir)?))
    }

    fn open_for_writing(&self, flags: OFlag) -> io::Result<File> {
        let file = self.open_with(OFlag::O_RDWR | flags)?;
        let found = file.metadata()?;
        // A file with a second hard link could be any file of the user's.
        if found.is_file() && found.nlink() <= 1 { Ok(file) } else { Err(self.unexpected_file()) }
    }

    fn open_folder(&self) -> io::Result<File> {
        self.open_with(OFlag::O_RDONLY | OFlag::O_DIRECTORY)
    }

    fn open_with(&self, flags: OFlag) -> io::Result<File> {
        let no_link = if self.depth == 0 { OFlag::empty() } else { OFlag::O_NOFOLLOW };
        let flags = flags | no_link | OFlag::O_CLOEXEC | OFlag::O_NOCTTY;
        // One call is enough if no part of the path is a link, which is the usual case.
        #[cfg(target_os = "linux")]
        if self.depth > 1 {
            use nix::fcntl::{OpenHow, ResolveFlag, openat2};

            let mode = if flags.contains(OFlag::O_CREAT) { PRIVATE_FILE } else { Mode::empty() };
            let how = OpenHow::new().flags(flags).mode(mode).resolve(ResolveFlag::RESOLVE_NO_SYMLINKS);
            if let Ok(opened) = openat2(AT_FDCWD, &self.full_path, how) {
                return Ok(opened.into());
            }
        }
        self.at(|folder, name| match openat(folder, name, flags, PRIVATE_FILE) {
            Err(Errno::ELOOP) if self.depth > 0 => Err(self.unexpected_file()),
            opened => Ok(opened?.into()),
        })
    }

    /// Opens the parent folder without following links, and gives `action` that folder and the name in it.
    fn at<T>(&self, action: impl FnOnce(BorrowedFd, &Path) -> io::Result<T>) -> io::Result<T> {
        match (self.parent(), self.full_path.file_name()) {
            (Some(parent), Some(name)) if self.depth > 1 => {
                action(parent.open_folder()?.as_fd(), name.as_ref())
            }
            _ => action(AT_FDCWD, &self.full_path),
        }
    }

    fn parent(&self) -> Option<Self> {
        let full_path = self.full_path.parent().filter(|parent| !parent.as_os_str().is_empty())?;
        Some(Self { full_path: full_path.into(), depth: self.depth.saturating_sub(1) })
    }

    /// Gives a new file to the folder's owner. What root makes in a user's folder, through sudo or from a
    /// container, must stay usable by that user.
    fn give_to_owner(&self) {
        let is_only_roots = |made: FileStat| {
            made.st_uid == 0 && (made.st_mode & libc::S_IFMT == libc::S_IFDIR || made.st_nlink == 1)
        };
        if geteuid().is_root()
            && let Some(folder) = self.full_path.parent().and_then(|parent| fs::metadata(parent).ok())
            && folder.uid() != 0
            && self.stat().is_ok_and(is_only_roots)
        {
            let (user, group) = (Some(folder.uid().into()), Some(folder.gid().into()));
            let _ = self
                .at(|folder, name| Ok(fchownat(folder, name, user, group, AtFlags::AT_SYMLINK_NOFOLLOW)?));
        }
    }

    fn unexpected_file(&self) -> io::Error {
        io::Error::other(format!(
            "`{}` is a link, or not the kind of file that belongs there",
            self.full_path.display()
        ))
    }
}
