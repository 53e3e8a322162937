//! Finds the units that a running cargo has yet to compile.
//!
//! Before its first compiler starts, cargo makes a fingerprint folder for every unit that it needs, and empties
//! the fingerprint of each unit that is out of date. It writes a fingerprint when its unit is finished. So the
//! build folder shows the whole plan, with the features, targets and packages that were asked for.
//!
//! Cargo does not promise any of this. If it changes, builds have no estimate, and nothing else is affected.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::build_dir::{FINGERPRINTS, entries, is_profile, unit_folders};
use crate::model::CompileKind;

/// A compiler's output folder is at most this far below its profile's folder.
const DEEPEST_OUT_DIR: usize = 4;
/// No more units than this are looked at in one profile, which bounds the time that a listing takes.
const MAX_UNITS: usize = 20_000;

/// One unit that cargo has planned in a profile's folder, now or in an earlier build.
pub(crate) struct Unit {
    /// Cargo's `PACKAGE-HASH`.
    pub(crate) name: String,
    fingerprint_folder: PathBuf,
}

/// What is known of a unit that is not finished.
pub(crate) struct Unfinished {
    pub(crate) kind: CompileKind,
    /// When cargo planned to compile it. An earlier build that failed leaves such units behind too.
    pub(crate) planned: SystemTime,
}

/// Returns the folder of the profile that a compiler's `--out-dir` belongs to.
pub(crate) fn profile_of(out_dir: &Path) -> Option<&Path> {
    out_dir.ancestors().take(DEEPEST_OUT_DIR + 1).find(|folder| is_profile(folder))
}

/// Returns the units of a profile, in either of cargo's layouts.
pub(crate) fn in_profile(profile: &Path) -> impl Iterator<Item = Unit> + use<> {
    let by_unit = unit_folders(profile)
        .map(|(package, hash, folder)| (format!("{package}-{hash}"), folder.join("fingerprint")));
    let all = entries(&profile.join(FINGERPRINTS)).chain(by_unit).take(MAX_UNITS);
    all.map(|(name, fingerprint_folder)| Unit { name, fingerprint_folder })
}

impl Unit {
    /// Returns `None` if the unit is finished, or its files cannot be read.
    pub(crate) fn unfinished(&self) -> Option<Unfinished> {
        // The fingerprint is beside a JSON file of the same name, which explains it.
        let explanation = entries(&self.fingerprint_folder).find(|(name, _)| name.ends_with(".json"));
        let Some((_, explanation)) = explanation else {
            let folder = self.fingerprint_folder.metadata().ok()?;
            let planned = folder.created().or_else(|_| folder.modified()).ok()?;
            return Some(Unfinished { kind: CompileKind::FirstBuild, planned });
        };
        let fingerprint = explanation.with_extension("").metadata().ok()?;
        let planned = fingerprint.modified().ok()?;
        (fingerprint.len() == 0).then_some(Unfinished { kind: CompileKind::Rebuild, planned })
    }
}
