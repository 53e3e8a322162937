//! The only way to a file of the state folder.
//!
//! A sandbox may write that folder, so any name in it may be a link to a file that the sandbox may not
//! touch. Each part of a path is opened by itself, and no link is followed.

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
/// Marshal's own folders are flat, so this only ends the walk of one that was planted.
const DEEPEST: usize = 16;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct StatePath {
    whole: PathBuf,
    /// How many of its last parts lie within the folder.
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
        Self { whole: folder.into(), depth: 0 }
    }

    pub(crate) fn join(&self, name: impl AsRef<Path>) -> Self {
        Self { whole: self.whole.join(&name), depth: self.depth + name.as_ref().iter().count() }
    }

    pub(crate) fn beside(&self, name: impl AsRef<OsStr>) -> Self {
        Self { whole: self.whole.with_file_name(name), depth: self.depth }
    }

    /// For messages and replies. Opening it would follow links.
    pub(crate) fn shown(&self) -> &Path {
        &self.whole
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

    /// For reading or locking a file or a folder. It does not block on a FIFO.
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

    pub(crate) fn create_new(&self) -> io::Result<File> {
        self.making_parent(|| self.open_with(NEW))
    }

    /// As `create_new`, in a folder that must still be there.
    pub(crate) fn open_new(&self) -> io::Result<File> {
        self.open_with(NEW).inspect(|_| self.give_to_owner())
    }

    pub(crate) fn open_fifo(&self, flags: OFlag) -> io::Result<File> {
        let file = self.open_with(flags)?;
        let found = file.metadata()?;
        let is_ours = found.file_type().is_fifo() && found.nlink() <= 1;
        if is_ours { Ok(file) } else { Err(self.planted()) }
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

    /// One that only its owner may see, unless it is there already.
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

    /// Readers see the old contents or the new, never a part.
    pub(crate) fn replace(&self, contents: &[u8], survives: Survives) -> io::Result<()> {
        let draft = self.beside(format!(".tmp{:x}", Uuid::new_v4().as_u64_pair().1));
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

    /// Makes something here, and its folder only if that proves missing: the usual case costs one try.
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
        if self.depth >= DEEPEST || self.open_folder().is_err() {
            return self.remove();
        }
        self.names()?.iter().try_for_each(|name| self.join(name).remove_tree())?;
        self.at(|folder, name| Ok(unlinkat(folder, name, UnlinkatFlags::RemoveDir)?))
    }

    fn open_for_writing(&self, flags: OFlag) -> io::Result<File> {
        let file = self.open_with(OFlag::O_RDWR | flags)?;
        let found = file.metadata()?;
        // With a second name it may be any file of the user's.
        if found.is_file() && found.nlink() <= 1 { Ok(file) } else { Err(self.planted()) }
    }

    fn open_folder(&self) -> io::Result<File> {
        self.open_with(OFlag::O_RDONLY | OFlag::O_DIRECTORY)
    }

    fn open_with(&self, flags: OFlag) -> io::Result<File> {
        let no_link = if self.depth == 0 { OFlag::empty() } else { OFlag::O_NOFOLLOW };
        let flags = flags | no_link | OFlag::O_CLOEXEC | OFlag::O_NOCTTY;
        // One call does where the whole path has no link, as it seldom has.
        #[cfg(target_os = "linux")]
        if self.depth > 1 {
            use nix::fcntl::{OpenHow, ResolveFlag, openat2};

            let mode = if flags.contains(OFlag::O_CREAT) { PRIVATE_FILE } else { Mode::empty() };
            let how = OpenHow::new().flags(flags).mode(mode).resolve(ResolveFlag::RESOLVE_NO_SYMLINKS);
            if let Ok(opened) = openat2(AT_FDCWD, &self.whole, how) {
                return Ok(opened.into());
            }
        }
        self.at(|folder, name| match openat(folder, name, flags, PRIVATE_FILE) {
            Err(Errno::ELOOP) if self.depth > 0 => Err(self.planted()),
            opened => Ok(opened?.into()),
        })
    }

    /// Gives `act` a folder, and a name in it of which only the last part may be planted.
    fn at<T>(&self, act: impl FnOnce(BorrowedFd, &Path) -> io::Result<T>) -> io::Result<T> {
        match self.whole.file_name().filter(|_| self.depth > 1).and_then(|name| Some((self.parent()?, name)))
        {
            Some((parent, name)) => act(parent.open_folder()?.as_fd(), name.as_ref()),
            None => act(AT_FDCWD, &self.whole),
        }
    }

    fn parent(&self) -> Option<Self> {
        let whole = self.whole.parent().filter(|parent| !parent.as_os_str().is_empty())?;
        Some(Self { whole: whole.into(), depth: self.depth.saturating_sub(1) })
    }

    /// What root makes in a user's folder, through sudo or from a container, must stay usable by that user.
    fn give_to_owner(&self) {
        let is_roots_alone = |made: FileStat| {
            made.st_uid == 0 && (made.st_mode & libc::S_IFMT == libc::S_IFDIR || made.st_nlink == 1)
        };
        if geteuid().is_root()
            && let Some(folder) = self.whole.parent().and_then(|parent| fs::metadata(parent).ok())
            && folder.uid() != 0
            && self.stat().is_ok_and(is_roots_alone)
        {
            let (user, group) = (Some(folder.uid().into()), Some(folder.gid().into()));
            let _ = self
                .at(|folder, name| Ok(fchownat(folder, name, user, group, AtFlags::AT_SYMLINK_NOFOLLOW)?));
        }
    }

    fn planted(&self) -> io::Error {
        io::Error::other(format!(
            "`{}` is a link, or not the kind of file that belongs there",
            self.whole.display()
        ))
    }
}
