//! The work of the commands `init`, `setup`, `doctor` and `shim`.

use std::fs::File;
use std::io::{ErrorKind, Write};
use std::path::PathBuf;

use super::Caller;
use crate::config::FILE_NAME;
use crate::model::{Problem, Result};
use crate::setup::doctor::{self, Finding};
use crate::setup::machine::Proposal;
use crate::setup::{profile, starter};
use crate::shim::ShimProgram;
use crate::shim::link;

/// What `init` does with a file that is already there.
#[derive(Clone, Copy)]
pub(crate) enum IfPresent {
    Refuse,
    Replace,
}

/// Whether `setup` was given `--undo`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Direction {
    SetUp,
    Undo,
}

pub(crate) struct InstallReply {
    pub(crate) links: Vec<PathBuf>,
    /// The line to add to the user's shell profile.
    pub(crate) path_line: String,
}

/// Writes a first config file, and returns its path.
pub(crate) fn init(caller: &Caller, template: Option<&str>, if_present: IfPresent) -> Result<PathBuf> {
    let here = caller.folder()?;
    let path = match &caller.config_file {
        Some(file) => here.join(file),
        None => starter::project_root(&here).join(FILE_NAME),
    };
    let contents = match starter::TEMPLATES.iter().find(|(name, _)| Some(*name) == template) {
        Some(&(_, text)) => text.to_owned(),
        None => starter::generate(path.parent().unwrap_or(&here))?,
    };
    let opened = match if_present {
        IfPresent::Refuse => File::create_new(&path),
        IfPresent::Replace => File::create(&path),
    };
    match opened.and_then(|mut file| file.write_all(contents.as_bytes())) {
        Ok(()) => Ok(path),
        Err(cause) if cause.kind() == ErrorKind::AlreadyExists => {
            Err(Problem::new(format!("`{}` already exists", path.display())).help("`--force` replaces it"))
        }
        Err(cause) => Err(Problem::cannot("write", &path, cause)),
    }
}

pub(crate) fn doctor(caller: &Caller) -> Result<Vec<Finding>> {
    Ok(doctor::examine(&caller.queue()?, caller.config()))
}

pub(crate) fn propose(caller: &Caller, direction: Direction) -> Result<Proposal> {
    match direction {
        Direction::SetUp => Proposal::for_setup(&caller.queue()?),
        Direction::Undo => Proposal::for_undo(),
    }
}

pub(crate) fn apply(caller: &Caller, proposal: &Proposal) -> Result<Vec<Result<()>>> {
    proposal.apply(&caller.queue()?)
}

pub(crate) fn install_shims() -> Result<InstallReply> {
    let folder = link::folder()?;
    let links: Vec<PathBuf> = link::programs_to_shim().map(|program| folder.join(program.name())).collect();
    for link in &links {
        link::install(link)?;
    }
    Ok(InstallReply { path_line: profile::path_line(&folder), links })
}

/// Removes the shims, and returns the paths of those that existed.
pub(crate) fn uninstall_shims() -> Result<Vec<PathBuf>> {
    let folder = link::folder()?;
    let mut removed = Vec::new();
    for link in ShimProgram::all().map(|program| folder.join(program.name())) {
        if link::uninstall(&link)? {
            removed.push(link);
        }
    }
    Ok(removed)
}
