//! `init`, `doctor` and `shim`.

use std::fs::File;
use std::io::{ErrorKind, Write};
use std::path::PathBuf;

use super::Caller;
use crate::model::{Problem, Result};
use crate::project::FILE_NAME;
use crate::setup::doctor::{self, Finding};
use crate::setup::{shim, starter};

/// What `init` does with a file that is already there.
#[derive(Clone, Copy)]
pub(crate) enum IfPresent {
    Refuse,
    Replace,
}

pub(crate) struct InstallReply {
    pub(crate) link: PathBuf,
    /// For the user's shell profile.
    pub(crate) path_line: String,
}

/// Returns the file that it wrote.
pub(crate) fn init(caller: &Caller, template: Option<&str>, if_present: IfPresent) -> Result<PathBuf> {
    let here = caller.folder()?;
    let path = match &caller.config_file {
        Some(file) => here.join(file),
        None => starter::project_root(&here).join(FILE_NAME),
    };
    let contents = match starter::TEMPLATES.iter().find(|(name, _)| Some(*name) == template) {
        Some(&(_, text)) => text.to_owned(),
        None => starter::fitted(path.parent().unwrap_or(&here))?,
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

pub(crate) fn install_shim() -> Result<InstallReply> {
    let link = shim::link()?;
    shim::install(&link)?;
    Ok(InstallReply { path_line: shim::path_line(&link), link })
}

/// Returns the link that it removed, if there was one.
pub(crate) fn uninstall_shim() -> Result<Option<PathBuf>> {
    let link = shim::link()?;
    Ok(shim::uninstall(&link)?.then_some(link))
}
