//! Finds out whether a macro or a build script can read the time, which takes no system call that a tracer could see.
//!
//! The linker keeps only the functions that a program can reach, so its symbols show this.

use std::io;
use std::path::Path;

use object::{Object, ObjectSymbol};
use serde::{Deserialize, Serialize};

use super::input::crate_name_of;
use crate::cache::folders::Folders;
use crate::cache::memo::{self, Memo};
use crate::cache::miss::Miss;

/// Parts of the mangled names of `SystemTime::now`, on which the date libraries rely, and of `Metadata::modified`.
const CLOCK_FUNCTIONS: [&str; 2] = ["10SystemTime3now", "8Metadata8modified"];

#[derive(Clone, Serialize, Deserialize)]
struct ReadsClock(bool);

impl Memo for ReadsClock {
    const TOPIC: &str = "clock";
}

pub(crate) fn refuse_if_reads_clock(program: &Path, folders: &Folders) -> Result<(), Miss> {
    let ReadsClock(reads_clock) = memo::recall_or(folders, program, || inspect(&std::fs::read(program)?))?;
    if reads_clock { Err(Miss::ReadsClock(crate_name_of(program))) } else { Ok(()) }
}

fn inspect(bytes: &[u8]) -> io::Result<ReadsClock> {
    let program = object::File::parse(bytes).map_err(io::Error::other)?;
    // A stripped program shows only that it uses some clock, which may be one that just measures durations.
    if program.symbol_table().is_none() {
        return Ok(ReadsClock(program.dynamic_symbols().any(|symbol| symbol.name() == Ok("clock_gettime"))));
    }
    let mut names = program.symbols().filter_map(|symbol| symbol.name().ok());
    Ok(ReadsClock(names.any(|name| CLOCK_FUNCTIONS.iter().any(|function| name.contains(function)))))
}
