//! What the compiler's command line says of the work.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use uuid::Uuid;

use crate::model::CompileKind;
use crate::sys::process_info::CRATE_VARIABLE;

/// The options that make up a profile, as far as memory goes.
const OF_THE_PROFILE: [&str; 6] = ["--emit=", "--test", "opt-level=", "debuginfo=", "lto", "codegen-units="];

/// One crate that cargo has the compiler build.
pub(super) struct Compilation {
    /// Stands for the crate and the profile.
    pub(super) key: Uuid,
    pub(super) kind: CompileKind,
}

impl Compilation {
    /// None for a question to the compiler, and for what a build script runs.
    pub(super) fn read(words: &[OsString]) -> Option<Self> {
        let name = std::env::var_os(CRATE_VARIABLE)?;
        let begins = |word: &OsString, start: &str| word.as_bytes().starts_with(start.as_bytes());
        if words.iter().any(|word| word == "-vV" || word == "--version" || begins(word, "--print")) {
            return None;
        }
        let after = |option: &str| words.iter().skip_while(|word| *word != option).nth(1);
        let package = std::env::var_os("CARGO_PKG_NAME").unwrap_or_default();
        let profile = words.iter().filter(|word| OF_THE_PROFILE.iter().any(|start| begins(word, start)));
        let parts = [&package, &name].into_iter().chain(after("--crate-type")).chain(profile);
        let parts: Vec<&[u8]> = parts.map(|part| part.as_bytes()).collect();

        // The compiler leaves a list of the crate's sources beside what it makes.
        let suffix = words.iter().find_map(|word| word.as_bytes().strip_prefix(b"extra-filename="));
        let sources = [name.as_bytes(), suffix.unwrap_or_default(), b".d"].concat();
        let is_rebuild = after("--out-dir")
            .is_some_and(|folder| Path::new(folder).join(OsStr::from_bytes(&sources)).exists());
        let kind = match after("--cap-lints") {
            _ if is_rebuild => CompileKind::Rebuild,
            // Cargo silences the lints of what is not the user's own.
            Some(_) => CompileKind::Dependency,
            None => CompileKind::FirstBuild,
        };
        Some(Self { key: Uuid::new_v5(&Uuid::NAMESPACE_OID, &parts.join(&0)), kind })
    }
}
