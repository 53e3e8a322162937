//! Reads from the compiler's command line which crate it is about to compile, and how.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use uuid::Uuid;

use crate::model::{CompileKind, CompiledUnit};
use crate::sys::process_info::CRATE_VARIABLE;

/// The beginnings of the arguments that affect how much memory a compile takes.
const PROFILE_OPTIONS: [&str; 6] = ["--emit=", "--test", "opt-level=", "debuginfo=", "lto", "codegen-units="];

/// One compile of a crate that cargo asks for.
pub(super) struct Compilation {
    /// A hash of the crate and the profile, under which the compile's peak memory is stored.
    pub(super) key: Uuid,
    pub(super) kind: CompileKind,
    pub(super) unit: Option<CompiledUnit>,
}

impl Compilation {
    /// Returns `None` if the compiler is only asked for information, or is run by a build script.
    pub(super) fn parse(args: &[OsString]) -> Option<Self> {
        let crate_name = std::env::var_os(CRATE_VARIABLE)?;
        let starts_with = |arg: &OsString, prefix: &str| arg.as_bytes().starts_with(prefix.as_bytes());
        if args.iter().any(|arg| arg == "-vV" || arg == "--version" || starts_with(arg, "--print")) {
            return None;
        }
        let value_of = |option: &str| args.iter().skip_while(|arg| *arg != option).nth(1);
        let package = std::env::var_os("CARGO_PKG_NAME").unwrap_or_default();
        let profile = args.iter().filter(|arg| PROFILE_OPTIONS.iter().any(|prefix| starts_with(arg, prefix)));
        let key_parts = [&package, &crate_name].into_iter().chain(value_of("--crate-type")).chain(profile);
        let key_parts: Vec<&[u8]> = key_parts.map(|part| part.as_bytes()).collect();

        // An earlier compile of the crate has left its dep-info file in the output folder.
        let suffix = args.iter().find_map(|arg| arg.as_bytes().strip_prefix(b"extra-filename="));
        let dep_info = [crate_name.as_bytes(), suffix.unwrap_or_default(), b".d"].concat();
        let is_rebuild = value_of("--out-dir")
            .is_some_and(|folder| Path::new(folder).join(OsStr::from_bytes(&dep_info)).exists());
        let kind = if is_rebuild { CompileKind::Rebuild } else { CompileKind::FirstBuild };
        let unit = suffix.zip(value_of("--out-dir")).map(|(suffix, out_dir)| CompiledUnit {
            name: format!("{}{}", package.display(), String::from_utf8_lossy(suffix)),
            out_dir: out_dir.to_string_lossy().into_owned(),
        });
        Some(Self { key: Uuid::new_v5(&Uuid::NAMESPACE_OID, &key_parts.join(&0)), kind, unit })
    }
}
