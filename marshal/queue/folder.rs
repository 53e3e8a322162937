use std::fs::{self, DirBuilder, File, OpenOptions, TryLockError};
use std::io;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use etcetera::BaseStrategy;
use nix::sys::signal::{SigSet, SigmaskHow, Signal};

use super::clock::Moment;
use super::{Error, fail_point};

pub(crate) const FOLDER_VARIABLE: &str = "MARSHAL_DIR";

/// How long a caller that cannot come back later waits for the lock.
pub(crate) const LOCK_PATIENCE: Duration = Duration::from_secs(10);

/// The state folder.
#[derive(Debug, Clone)]
pub(crate) struct Folder {
    path: PathBuf,
    /// Named by someone, so that a command must be told where it is.
    chosen: bool,
}

/// A lock on a file of the state folder. Ctrl-Z waits until it is dropped.
pub(crate) struct Lock {
    file: File,
    signals_before: SigSet,
}

impl Folder {
    pub(super) fn from_environment() -> Result<Self, Error> {
        if let Some(path) = std::env::var_os(FOLDER_VARIABLE).filter(|path| !path.is_empty()) {
            return Self::at(Path::new(&path));
        }
        let state = etcetera::base_strategy::Xdg::new().ok().and_then(|xdg| xdg.state_dir());
        Ok(Self { path: state.ok_or(Error::NoHome)?.join("marshal"), chosen: false })
    }

    pub(super) fn at(path: &Path) -> Result<Self, Error> {
        let absolute =
            std::path::absolute(path).map_err(|cause| Error::Folder { folder: path.into(), cause })?;
        Ok(Self { path: absolute, chosen: true })
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn chosen_path(&self) -> Option<&Path> {
        self.chosen.then_some(&self.path)
    }

    pub(crate) fn join(&self, name: impl AsRef<Path>) -> PathBuf {
        self.path.join(name)
    }

    pub(crate) fn error(&self, cause: impl Into<io::Error>) -> Error {
        Error::Folder { folder: self.path.clone(), cause: cause.into() }
    }

    /// The names in a subfolder. One that does not exist yet is empty.
    pub(crate) fn list(&self, subfolder: &str) -> Result<Vec<std::ffi::OsString>, Error> {
        match fs::read_dir(self.join(subfolder)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
            listing => (listing.and_then(|entries| entries.map(|entry| Ok(entry?.file_name())).collect()))
                .map_err(|cause| self.error(cause)),
        }
    }

    /// The lock around read, decide and rename.
    pub(super) fn lock(&self, patience: Duration) -> Result<Lock, Error> {
        self.lock_file("lock", patience)
    }

    pub(crate) fn lock_file(&self, name: &str, patience: Duration) -> Result<Lock, Error> {
        let path = self.join(name);
        let file =
            making_parent(&path, |path| private().create(true).open(path)).map_err(|e| self.error(e))?;
        let stops = SigSet::from_iter([Signal::SIGTSTP, Signal::SIGTTIN, Signal::SIGTTOU]);
        let signals_before = stops.thread_swap_mask(SigmaskHow::SIG_BLOCK).map_err(|e| self.error(e))?;
        let lock = Lock { file, signals_before };

        // A blocking flock cannot time out without a signal handler, which a library must not install.
        let deadline = Moment::now() + patience;
        let mut pause = Duration::from_micros(30);
        while !fail_point::is_set("no-lock") {
            match lock.file.try_lock() {
                Ok(()) => break,
                Err(TryLockError::Error(cause)) => return Err(self.error(cause)),
                Err(TryLockError::WouldBlock) if Moment::now() >= deadline => {
                    return Err(Error::LockStuck(path));
                }
                Err(TryLockError::WouldBlock) => std::thread::sleep(pause),
            }
            pause = (pause + pause / 2).min(Duration::from_millis(20));
        }
        Ok(lock)
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        let _ = self.file.unlock();
        let _ = self.signals_before.thread_set_mask();
    }
}

/// Options for reading and writing a file that only its owner may see.
pub(crate) fn private() -> OpenOptions {
    let mut options = File::options();
    options.read(true).write(true).mode(0o600);
    options
}

pub(crate) fn make_private_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Makes something at `path`, and its folder only if that proves missing: the usual case costs one call.
pub(crate) fn making_parent<T>(path: &Path, make: impl Fn(&Path) -> io::Result<T>) -> io::Result<T> {
    match (make(path), path.parent()) {
        (Err(error), Some(parent)) if error.kind() == io::ErrorKind::NotFound => {
            make_private_folder(parent)?;
            make(path)
        }
        (made, _) => made,
    }
}
