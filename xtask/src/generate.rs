//! The files that are made from the code.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Result, ensure};

use crate::repository::{Profile, binary, read, root};

/// Each file, and the command that prints it.
const FILES: [(&str, &str); 2] = [("docs/marshal.schema.json", "schema"), ("docs/cargo-marshal.1", "man")];

pub fn rewrite() -> Result<()> {
    fresh()?.into_iter().try_for_each(|(path, text)| Ok(fs::write(path, text)?))
}

pub fn check() -> Result<()> {
    for (path, text) in fresh()? {
        let is_fresh = fs::read_to_string(&path).is_ok_and(|found| found == text);
        ensure!(is_fresh, "{} is out of date; run `cargo xtask generate`", path.display());
    }
    Ok(())
}

fn fresh() -> Result<Vec<(PathBuf, String)>> {
    let marshal = binary(Profile::Debug)?;
    FILES.iter().map(|(file, arg)| Ok((root().join(file), read(Command::new(&marshal).arg(arg))?))).collect()
}
