//! Finds out whether a macro or a build script can learn things that no tracer sees it learn, such as the time.
//!
//! The linker keeps only the functions that a program can reach, so its symbols show this.

use std::io;
use std::path::Path;

use object::{Object, ObjectSymbol};
use serde::{Deserialize, Serialize};

use crate::cache::folders::Folders;
use crate::cache::memo::{self, Memo};
use crate::cache::miss::Miss;

/// Parts of the mangled names of `SystemTime::now`, on which the date libraries rely, and of `Metadata::modified`.
const CLOCK_FUNCTIONS: [&str; 2] = ["10SystemTime3now", "8Metadata8modified"];
/// Parts of the names of the functions that pass by the hook: those that list the variables or the compiler's
/// arguments, give a source's full path, or load a library.
const UNHOOKED_FUNCTIONS: [&str; 7] = [
    "3env4vars",
    "3env7vars_os",
    "3env4args",
    "3env7args_os",
    "10local_file",
    "10libloading",
    "secure_getenv",
];
/// Every program has these, since a backtrace needs them.
const BACKTRACE_FUNCTIONS: [&str; 2] = ["3env11current_dir", "3env11current_exe"];

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Abilities {
    reads_clock: bool,
    /// Whether the program can read variables or paths without its hook reporting that.
    pub(crate) reads_unseen: bool,
}

impl Memo for Abilities {
    const TOPIC: &str = "abilities";
}

impl Abilities {
    /// Returns an error with the `name` if the program can read the time, since nothing that it makes may then be stored.
    pub(crate) fn check(program: &Path, name: &str, folders: &Folders) -> Result<Self, Miss> {
        let abilities = memo::recall_or(folders, program, || Self::inspect(&std::fs::read(program)?))?;
        if abilities.reads_clock { Err(Miss::ReadsClock(name.to_owned())) } else { Ok(abilities) }
    }

    fn inspect(bytes: &[u8]) -> io::Result<Self> {
        let program = object::File::parse(bytes).map_err(io::Error::other)?;
        let names: Vec<&str> = program.symbols().filter_map(|symbol| symbol.name().ok()).collect();
        let is_among = |name: &str, parts: &[&str]| parts.iter().any(|part| name.contains(part));
        // A stripped program shows only that it uses some clock, which may be one that just measures durations.
        if !names.iter().any(|name| is_among(name, &BACKTRACE_FUNCTIONS)) {
            let reads_clock = program.dynamic_symbols().any(|symbol| symbol.name() == Ok("clock_gettime"));
            return Ok(Self { reads_clock, reads_unseen: true });
        }
        let has_hook =
            program.symbols().any(|symbol| symbol.is_definition() && symbol.name() == Ok("getenv"));
        Ok(Self {
            reads_clock: names.iter().any(|name| is_among(name, &CLOCK_FUNCTIONS)),
            reads_unseen: !has_hook || names.iter().any(|name| is_among(name, &UNHOOKED_FUNCTIONS)),
        })
    }
}
