//! The parts of the stores that `gc` can remove one at a time.

use std::fs;
use std::path::PathBuf;

use jiff::Timestamp;

use super::entry;
use super::location::Store;
use super::space::StoreSize;
use crate::queue::Queue;
use crate::sys::StateEntry;
use crate::sys::StatePath;
use crate::tools::cargo::build_dir::entries;

/// One result in the user's store, or the whole store of one repository's sandboxes.
pub(crate) struct StoredItem {
    pub(crate) folder: PathBuf,
    pub(crate) last_use: Timestamp,
    pub(crate) bytes: u64,
    /// A sandbox may have put links in its store, so that is removed through the state folder's own paths.
    sandbox_store: Option<StatePath>,
}

impl StoredItem {
    pub(crate) fn list(queue: &Queue) -> Vec<Self> {
        let describe = |folder: PathBuf, last_use: Option<Timestamp>, sandbox_store| Self {
            bytes: StoreSize::of(&folder).bytes,
            last_use: last_use.unwrap_or_default(),
            folder,
            sandbox_store,
        };
        let units = Store::of_user().into_iter().flat_map(|store| entries(&store.units()));
        let results = units.flat_map(|(_, unit)| entry::by_last_use(&unit));
        let mut items: Vec<Self> =
            results.map(|(used, folder)| describe(folder, used.try_into().ok(), None)).collect();
        let sandbox_stores = queue.folder().join(StateEntry::SandboxStores);
        for store in sandbox_stores.names().unwrap_or_default().iter().map(|name| sandbox_stores.join(name)) {
            items.push(describe(store.shown().into(), store.modified(), Some(store)));
        }
        items
    }

    pub(crate) fn is_sandboxed(&self) -> bool {
        self.sandbox_store.is_some()
    }

    /// A build that is reading the item just then compiles its crate instead.
    pub(crate) fn remove(&self) {
        match &self.sandbox_store {
            Some(store) => _ = store.remove_tree(),
            None => {
                entry::remove(&self.folder);
                // The unit's folder goes too if that was its last result.
                let _ = self.folder.parent().map(fs::remove_dir);
            }
        }
    }
}
