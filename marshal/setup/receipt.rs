//! The receipt, `setup.json`, records what `setup` has added, so that `--undo` removes that and nothing else.
//!
//! It names files to write, so it is kept beside the shims, where no sandbox can change it.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::agents::Agent;
use super::reverse_diff::ReverseDiff;
use super::settings::Addition;
use super::user_file;
use crate::model::{Problem, Result};
use crate::shim::link;
use crate::sys::record::{self, Record};

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Receipt {
    /// The shims that `setup` created, as opposed to those that were already there.
    pub(super) shims: Vec<PathBuf>,
    pub(super) files: Vec<TouchedFile>,
}

/// A file that `setup` has edited, with what is needed to undo the edit.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct TouchedFile {
    pub(super) path: PathBuf,
    /// The agent whose settings these are, or `None` for a shell's profile.
    pub(super) agent: Option<Agent>,
    pub(super) was_created: bool,
    pub(super) folder_was_created: bool,
    /// Restores the file exactly, if nobody has edited it since.
    pub(super) reversal: Option<ReverseDiff>,
    /// The settings to remove one by one, if somebody has.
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

    /// Writes the receipt, or removes its file if it is empty.
    pub(super) fn save(&self) -> Result<()> {
        let path = path()?;
        let saved = if *self != Self::default() {
            record::encode(self).and_then(|bytes| user_file::replace(&path, &bytes))
        } else if path.exists() {
            std::fs::remove_file(&path)
        } else {
            Ok(())
        };
        saved.map_err(|cause| Problem::cannot("write", &path, cause))
    }

    /// Records an edit. If the file was edited before, the record of its original state is kept.
    pub(super) fn record(&mut self, touched: TouchedFile) {
        match self.files.iter_mut().find(|earlier| earlier.path == touched.path) {
            Some(earlier) => earlier.additions.extend(touched.additions),
            None => self.files.push(touched),
        }
    }
}

impl TouchedFile {
    /// Describes an existing file that has no edits yet.
    pub(super) fn new(path: &Path, agent: Option<Agent>) -> Self {
        Self {
            path: path.to_owned(),
            agent,
            was_created: false,
            folder_was_created: !path.parent().is_some_and(Path::exists),
            reversal: None,
            additions: Vec::new(),
        }
    }
}

fn path() -> Result<PathBuf> {
    Ok(link::data_folder()?.join("setup.json"))
}
