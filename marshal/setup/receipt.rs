//! The receipt, `setup.json`, records what `setup` has added, so that `--undo` removes that and nothing else.
//!
//! It names files to write, so it is kept beside the shims, where no sandbox can change it.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::agents::Agent;
use super::reverse_diff::ReverseDiff;
use super::settings::{Addition, Parser};
use super::toml_settings;
use super::user_file::{self, FileEdit};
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
    /// The program whose settings these are, or `None` for a profile.
    #[serde(rename = "agent")]
    pub(super) owner: Option<SettingsOwner>,
    pub(super) was_created: bool,
    pub(super) folder_was_created: bool,
    /// Restores the file exactly, if nobody has edited it since.
    pub(super) reversal: Option<ReverseDiff>,
    /// The settings to remove one by one, if somebody has.
    pub(super) additions: Vec<Addition>,
}

/// A program in whose settings `setup` makes changes.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum SettingsOwner {
    Marshal,
    #[serde(untagged)]
    Agent(Agent),
}

impl SettingsOwner {
    pub(super) fn parser(self) -> Parser {
        match self {
            Self::Marshal => toml_settings::parse,
            Self::Agent(agent) => agent.parser(),
        }
    }
}

impl Record for Receipt {
    /// Version 2 has added the `entry` kind of setting, and marshal's own settings.
    const VERSION: u64 = 2;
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

    /// Returns the settings that `setup` has added to a file, oldest first.
    pub(super) fn additions_to(&self, path: &Path) -> &[Addition] {
        self.files.iter().find(|file| file.path == path).map_or(&[], |file| &file.additions)
    }

    /// Records an edit. If the file was edited before, `--undo` still leads back to its state before that.
    pub(super) fn record(&mut self, mut touched: TouchedFile, edit: &FileEdit) {
        let [before, after] = [&edit.before, &edit.after].map(|text| text.as_deref().unwrap_or_default());
        let Some(earlier) = self.files.iter_mut().find(|earlier| earlier.path == touched.path) else {
            touched.reversal = Some(ReverseDiff::new(before, after));
            self.files.push(touched);
            return;
        };
        earlier.additions.extend(touched.additions);
        if let Some(original) = earlier.reversal.as_ref().and_then(|diff| diff.restore(before)) {
            earlier.reversal = Some(ReverseDiff::new(&original, after));
        }
    }

    /// Forgets additions that have been removed from a file.
    pub(super) fn forget(&mut self, path: &Path, removed: &[Addition]) {
        for file in self.files.iter_mut().filter(|file| file.path == path) {
            file.additions.retain(|addition| !removed.contains(addition));
        }
    }
}

impl TouchedFile {
    /// Describes an existing file that has no edits yet.
    pub(super) fn new(path: &Path, owner: Option<SettingsOwner>) -> Self {
        Self {
            path: path.to_owned(),
            owner,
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
