//! Generates the schema and the man page from the code, and checks that the committed copies are current.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Result, ensure};

use crate::repository::{Profile, binary, read, root};

/// Each generated file, and the marshal command that prints it.
const FILES: [(&str, &str); 2] = [("docs/marshal.schema.json", "schema"), ("docs/cargo-marshal.1", "man")];

pub fn rewrite() -> Result<()> {
    for (path, text) in generate_all()? {
        fs::write(path, text)?;
    }
    Ok(())
}

pub fn check() -> Result<()> {
    for (path, text) in generate_all()? {
        let is_fresh = fs::read_to_string(&path).is_ok_and(|found| found == text);
        ensure!(is_fresh, "{} is out of date; run `cargo xtask generate`", path.display());
    }
    Ok(())
}

fn generate_all() -> Result<Vec<(PathBuf, String)>> {
    let marshal = binary(Profile::Debug)?;
    FILES.iter().map(|(file, arg)| Ok((root().join(file), read(Command::new(&marshal).arg(arg))?))).collect()
}
