//! Makes a release archive, and checks it outside the checkout.
//!
//! The archive has one folder, laid out like `/usr/local`, so unpacking it into a prefix installs it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::package;
use crate::repository::{Profile, binary, read, root, run};

/// Each file that marshal prints itself, and the arguments that make it do so.
const PRINTED_FILES: [(&str, &str); 4] = [
    ("share/man/man1/cargo-marshal.1", "man"),
    ("share/bash-completion/completions/cargo-marshal", "completions bash"),
    ("share/zsh/site-functions/_cargo-marshal", "completions zsh"),
    ("share/fish/vendor_completions.d/cargo-marshal.fish", "completions fish"),
];
const MANUAL_FOLDER: &str = "share/doc/cargo-marshal";
const MANUAL: [&str; 4] = ["README.md", "CHANGELOG.md", "LICENSE", "docs"];

pub fn make_and_check(profile: Profile) -> Result<()> {
    // CI checks the archive with a debug build, which must not be left where it could be published.
    let temporary = tempfile::tempdir()?;
    let output =
        if profile == Profile::Release { root().join("target/dist") } else { temporary.path().into() };
    let archive = make(&binary(profile)?, &output)?;
    check(&archive)?;
    println!("{}", archive.display());
    Ok(())
}

/// Writes the archive into the folder `output`, and returns its path.
fn make(marshal: &Path, output: &Path) -> Result<PathBuf> {
    let version = read(Command::new(marshal).arg("--version"))?;
    let target = read(Command::new("rustc").args(["--print", "host-tuple"]).current_dir(root()))?;
    let name = format!("{}-{}", version.trim().replace(' ', "-"), target.trim());

    let staging = tempfile::tempdir()?;
    let place = |path: &str| -> Result<PathBuf> {
        let path = staging.path().join(&name).join(path);
        fs::create_dir_all(path.parent().context("a file of the archive has no folder")?)?;
        Ok(path)
    };
    fs::copy(marshal, place("bin/cargo-marshal")?)?;
    for (path, args) in PRINTED_FILES {
        fs::write(place(path)?, read(Command::new(marshal).args(args.split(' ')))?)?;
    }
    for part in MANUAL {
        run(Command::new("cp")
            .arg("-R")
            .arg(root().join(part))
            .arg(place(&format!("{MANUAL_FOLDER}/{part}"))?))?;
    }

    fs::create_dir_all(output)?;
    let archive = output.join(format!("{name}.tar.gz"));
    let mut tar = Command::new("tar");
    // The files must not belong to the builder's user id when root unpacks them. The variable keeps macOS from
    // adding a `._` file for each file's attributes.
    tar.args(["--owner=0", "--group=0", "--numeric-owner"]).env("COPYFILE_DISABLE", "1");
    run(tar.arg("-czf").arg(&archive).arg(&name).current_dir(&staging))?;
    Ok(archive)
}

/// Installs the archive into a temporary prefix, as the first day's guide says, and uses it.
fn check(archive: &Path) -> Result<()> {
    let prefix = tempfile::tempdir()?;
    run(Command::new("tar").arg("-xzf").arg(archive).arg("--strip-components=1").current_dir(&prefix))?;
    for (path, _) in PRINTED_FILES {
        let text = fs::read_to_string(prefix.path().join(path))?;
        ensure!(text.contains("marshal"), "`{path}` in the archive is not marshal's");
    }
    package::use_as_newcomer(prefix.path())
}
