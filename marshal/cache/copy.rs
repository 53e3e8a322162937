//! Copying one unit, so that cargo finds either all of it or no fingerprint.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::symlink;
use std::path::Path;

use super::unit::{FileContent, FinishedUnit};
use crate::sys::fail_point;

/// The folders that a copy goes from, through and to.
pub(super) struct Route<'a> {
    pub(super) sibling: &'a Path,
    pub(super) staging: &'a Path,
    pub(super) own: &'a Path,
}

impl Route<'_> {
    pub(super) fn copy(&self, unit: &FinishedUnit) -> io::Result<()> {
        self.stage(unit)?;
        fail_point::reach("warm-copy");
        if !unit.is_unchanged(self.sibling) {
            return Err(io::Error::other("it changed while it was copied"));
        }
        unit.parts.iter().rev().try_for_each(|part| remove(&self.own.join(part)))?;
        for part in &unit.parts {
            make_parent(&self.own.join(part))?;
            fs::rename(self.staging.join(part), self.own.join(part))?;
            fail_point::reach("warm-publish");
        }
        Ok(())
    }

    /// `fs::copy` clones where the file system can. No file is ever linked to the sibling's.
    fn stage(&self, unit: &FinishedUnit) -> io::Result<()> {
        unit.parts.iter().try_for_each(|part| make_parent(&self.staging.join(part)))?;
        let mut copies = HashMap::new();
        for file in &unit.files {
            let staged = self.staging.join(&file.path);
            match &file.content {
                FileContent::Folder => fs::create_dir(staged)?,
                FileContent::Link(target) => symlink(target, staged)?,
                FileContent::Bytes { inode, .. } => match copies.insert(inode, staged.clone()) {
                    Some(twin) => fs::hard_link(twin, staged)?,
                    None => _ = fs::copy(self.sibling.join(&file.path), staged)?,
                },
            }
        }
        // Cargo compares the times of a unit and of what it was built on.
        let mut timed = unit.files.iter().filter(|file| !matches!(file.content, FileContent::Link(_)));
        timed.try_for_each(|file| File::open(self.staging.join(&file.path))?.set_modified(file.modified))
    }
}

pub(super) fn make_parent(path: &Path) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)
}

fn remove(path: &Path) -> io::Result<()> {
    match path.symlink_metadata() {
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(()),
        Ok(found) if found.is_dir() => fs::remove_dir_all(path),
        _ => fs::remove_file(path),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cache::layout::{FolderListing, units_in};
    use crate::cache::unit::Fingerprint;

    const FINGERPRINT: &str = "debug/.fingerprint/a-0123456789abcdef/lib-a";
    const LIBRARY: &str = "debug/deps/liba-0123456789abcdef.rlib";

    fn is_copied_after(change: fn(&Path)) -> bool {
        let root = tempfile::tempdir().unwrap();
        let [sibling, staging, own] = ["sibling", "staging", "own"].map(|name| root.path().join(name));
        let details = format!("{FINGERPRINT}.json");
        for (file, text) in [
            (LIBRARY, "old"),
            (FINGERPRINT, "0000000000000001"),
            (&details, r#"{"rustc":1,"deps":[],"local":[]}"#),
        ] {
            make_parent(&sibling.join(file)).unwrap();
            fs::write(sibling.join(file), text).unwrap();
        }
        let id = units_in(&sibling).pop_first().unwrap();
        let fingerprint = Fingerprint::read(&sibling, &id).unwrap();
        let unit = FinishedUnit::read(&mut FolderListing::of(&sibling), &id, fingerprint).unwrap();
        change(&sibling);
        let is_copied = Route { sibling: &sibling, staging: &staging, own: &own }.copy(&unit).is_ok();
        assert_eq!([own.join(FINGERPRINT).exists(), own.join(LIBRARY).exists()], [is_copied; 2]);
        is_copied
    }

    #[test]
    fn a_unit_that_changes_after_it_was_vetted_is_not_published() {
        assert!(is_copied_after(|_| {}));
        assert!(!is_copied_after(|sibling| fs::write(sibling.join(FINGERPRINT), "").unwrap()));
        assert!(!is_copied_after(|sibling| fs::write(sibling.join(LIBRARY), "newer").unwrap()));
        assert!(!is_copied_after(|sibling| fs::remove_file(sibling.join(LIBRARY)).unwrap()));
    }
}
