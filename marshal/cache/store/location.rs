//! Which stores a build may read and write.
//!
//! A sandbox must not be able to put code into a build that runs outside it. So it reads the user's store, which it
//! cannot write, and writes to one in the state folder that only sandboxed builds of the same repository read.

use std::fs;
use std::path::{Path, PathBuf};

use crate::cache::folders::Folders;
use crate::model::Digest;
use crate::queue::Queue;
use crate::sys::files::cache_folder;
use crate::sys::{StateEntry, StatePath, agent, git};

/// What a store remembers of the last time that a unit was built. Nobody waits for a unit that has a mark.
#[derive(Clone, Copy)]
pub(crate) enum Mark {
    /// The result could not be stored, or only for its own worktree.
    Unshared,
    /// The unit is a build script that was too quick to be worth storing.
    Quick,
}

#[derive(Clone)]
pub(crate) struct Store {
    pub(crate) path: PathBuf,
}

/// The stores of one build.
pub(crate) struct Stores {
    pub(crate) own: Store,
    /// The user's store, if the build is sandboxed.
    read_only: Option<Store>,
}

impl Stores {
    pub(crate) fn open(folders: &Folders) -> Option<Self> {
        if !agent::is_sandboxed() {
            return Some(Self { own: Store::of_user()?, read_only: None });
        }
        let repository = git::common_folder(folders.checkout.as_ref());
        let name = Digest::from_parts([repository.as_os_str().as_encoded_bytes()]);
        let path =
            Queue::open().ok()?.folder().join(StateEntry::SandboxStores).shown().join(name.to_string());
        Some(Self { own: Store { path }, read_only: Store::of_user() })
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = &Store> {
        std::iter::once(&self.own).chain(&self.read_only)
    }
}

impl Store {
    pub(crate) fn of_user() -> Option<Self> {
        Some(Self { path: cache_folder()?.join("crates") })
    }

    /// Returns the stores that sandboxed builds have made. Outside a sandbox, they may only be measured.
    pub(crate) fn of_sandboxes(queue: &Queue) -> Vec<Self> {
        let folder = queue.folder().join(StateEntry::SandboxStores);
        let names = folder.names().unwrap_or_default();
        names.iter().map(|name| Self { path: folder.shown().join(name) }).collect()
    }

    pub(super) fn units(&self) -> PathBuf {
        self.path.join("units")
    }

    pub(super) fn unit(&self, key: Digest) -> PathBuf {
        self.units().join(key.to_string())
    }

    /// Makes a folder of the store. Only the user may see into the store, since programs can have secrets in them.
    pub(super) fn make_folder(&self, folder: &Path) -> std::io::Result<()> {
        StatePath::trusted(&self.path).make_folder()?;
        fs::create_dir_all(folder)
    }

    pub(crate) fn has_mark(&self, key: Digest, mark: Mark) -> bool {
        self.unit(key).join(mark.file_name()).exists()
    }

    pub(crate) fn set_mark(&self, key: Digest, mark: Mark, is_set: bool) {
        let file = self.unit(key).join(mark.file_name());
        let _ = if is_set {
            self.make_folder(&self.unit(key)).and_then(|()| fs::write(file, ""))
        } else {
            fs::remove_file(file)
        };
    }
}

impl Mark {
    fn file_name(self) -> &'static str {
        match self {
            Self::Unshared => "unshared",
            Self::Quick => "quick",
        }
    }
}
