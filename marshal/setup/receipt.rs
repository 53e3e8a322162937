//! `setup.json`: what `setup` has added, so that `--undo` takes out that and no more.
//!
//! It names files to write, so it is kept beside the shims, where no sandbox can change it.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::agents::Agent;
use super::reversal::Reversal;
use super::settings::Addition;
use super::user_file;
use crate::model::{Problem, Result};
use crate::shim::link;
use crate::sys::record::{self, Record};

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Receipt {
    pub(super) shims: Vec<PathBuf>,
    pub(super) files: Vec<TouchedFile>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct TouchedFile {
    pub(super) path: PathBuf,
    /// None for a shell's profile.
    pub(super) agent: Option<Agent>,
    pub(super) was_created: bool,
    pub(super) folder_was_created: bool,
    pub(super) reversal: Option<Reversal>,
    pub(super) additions: Vec<Addition>,
}

impl Record for Receipt {
    const VERSION: u64 = 1;
}

impl Receipt {
    pub(super) fn read() -> Result<Self> {
        let path = path()?;
        let Some(bytes) = user_file::read(&path)? else { return Ok(Self::default()) };
        record::decode(&bytes, &path).map_err(|error| match Problem::from(error) {
            problem @ Problem { help: None, .. } => {
                problem.help("remove it; `--undo` then leaves the agents' settings and the shims to you")
            }
            problem => problem,
        })
    }

    pub(super) fn save(&self) -> Result<()> {
        let path = path()?;
        let saved = match *self == Self::default() {
            true if path.exists() => std::fs::remove_file(&path),
            true => Ok(()),
            false => record::encode(self).and_then(|bytes| user_file::replace(&path, &bytes)),
        };
        saved.map_err(|cause| Problem::cannot("write", &path, cause))
    }

    /// What was so before the first change stays as it was noted.
    pub(super) fn note(&mut self, touched: TouchedFile) {
        match self.files.iter_mut().find(|earlier| earlier.path == touched.path) {
            Some(earlier) => earlier.additions.extend(touched.additions),
            None => self.files.push(touched),
        }
    }
}

fn path() -> Result<PathBuf> {
    Ok(link::data_folder()?.join("setup.json"))
}
