//! The variables that the build will have, with those that rustup and cargo's config add.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::Path;
use std::{fs, io};

use serde::{Deserialize, Serialize};

use crate::model::Digest;

/// A trial's compiler has other values for these than cargo has.
const SET_FOR_THE_COMPILER: [&str; 7] = [
    "CARGO",
    "DYLD_FALLBACK_LIBRARY_PATH",
    "LD_LIBRARY_PATH",
    "MARSHAL_",
    "OUT_DIR",
    "RUSTC_WRAPPER",
    "RUSTDOC",
];

/// It has only digests, since a killed trial leaves its files behind.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct CargoVariables(BTreeMap<String, Digest>);

impl CargoVariables {
    /// This process's. Several compilers may do so at once.
    pub(super) fn write(file: &Path) -> io::Result<()> {
        let all =
            std::env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, digest(&value))));
        let mut whole = tempfile::NamedTempFile::new_in(file.parent().unwrap_or(file))?;
        io::Write::write_all(&mut whole, &serde_json::to_vec(&Self(all.collect()))?)?;
        Ok(whole.persist(file).map(drop)?)
    }

    pub(super) fn read(file: &Path) -> Option<Self> {
        serde_json::from_slice(&fs::read(file).ok()?).ok()
    }

    /// None stands for a variable that is not set.
    pub(super) fn has(&self, name: &str, value: Option<&str>) -> bool {
        let own = match SET_FOR_THE_COMPILER.iter().any(|start| name.starts_with(start)) {
            true => std::env::var_os(name).map(|value| digest(&value)),
            false => self.0.get(name).copied(),
        };
        own == value.map(|value| digest(value.as_ref()))
    }
}

fn digest(value: &OsStr) -> Digest {
    Digest::from_parts([value.as_encoded_bytes()])
}
