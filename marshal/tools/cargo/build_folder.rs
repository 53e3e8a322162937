//! Finding one's way in the folder that cargo builds in.

use std::path::{Path, PathBuf};
use std::{fs, io};

/// Cargo holds these in a profile's folder while it compiles, and takes them in this order. Before
/// version 1.96 it has only the second.
pub(crate) const CARGOS_LOCKS: [&str; 2] = [".cargo-build-lock", ".cargo-lock"];
pub(crate) const FINGERPRINTS: &str = ".fingerprint";
const HASH_DIGITS: usize = 16;

/// The folder of each profile that has been built, at most `depth` levels down.
pub(crate) fn profiles(folder: &Path, depth: usize) -> Vec<PathBuf> {
    if CARGOS_LOCKS.iter().chain([&FINGERPRINTS]).any(|name| folder.join(name).exists()) {
        return vec![folder.to_owned()];
    }
    entries(folder).take_while(|_| depth > 0).flat_map(|(_, below)| profiles(&below, depth - 1)).collect()
}

/// The two parts of `NAME-HASH`.
pub(crate) fn name_and_hash(text: &str) -> Option<(&str, &str)> {
    text.rsplit_once('-').filter(|(_, hash)| is_hash(hash))
}

pub(crate) fn is_hash(text: &str) -> bool {
    text.len() == HASH_DIGITS && text.bytes().all(|digit| digit.is_ascii_hexdigit())
}

/// The name and path of each. A folder that cannot be read has none.
pub(crate) fn entries(folder: &Path) -> impl Iterator<Item = (String, PathBuf)> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().filter_map(io::Result::ok);
    entries.map(|entry| (entry.file_name().to_string_lossy().into_owned(), entry.path()))
}
