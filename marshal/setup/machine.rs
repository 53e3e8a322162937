//! Works out what `setup` or `setup --undo` would change on this machine, and makes those changes.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use super::agents::{Agent, all_profiles};
use super::folders::Folders;
use super::receipt::{Receipt, SettingsOwner, TouchedFile};
use super::settings::{Addition, CopiedPath, RequiredSetting, Settings, edit_text, keys, parse_bytes};
use super::shell::Profile;
use super::user_file::{self, FileEdit, resolve_links};
use super::{codex, profile};
use crate::config::user_file_path;
use crate::model::{Problem, Result};
use crate::queue::Queue;
use crate::shim::link;

/// The changes that `setup` shows to the user before it makes them.
#[derive(Default)]
pub(crate) struct Proposal {
    pub(crate) changes: Vec<Change>,
    /// Why some files have to be left alone, and what only the user can put right.
    pub(crate) problems: Vec<Problem>,
    /// The files in the receipt that have nothing left to undo.
    already_undone: Vec<PathBuf>,
}

/// One change to the machine.
pub(crate) enum Change {
    /// The state folder is created early, because a sandbox can be given only a folder that exists.
    MakeStateFolder(PathBuf),
    /// Installs a shim.
    InstallShim(PathBuf),
    /// Removes a shim.
    RemoveShim(PathBuf),
    /// Adds marshal's settings to a file.
    AddSettings(FileEdit, Box<ReceiptUpdate>),
    /// Removes marshal's settings from a file.
    RemoveSettings(FileEdit, Box<TouchedFile>),
}

/// What the receipt must learn about an edit that adds settings.
pub(crate) struct ReceiptUpdate {
    touched: TouchedFile,
    /// The additions of an earlier release that the edit removes.
    withdrawn: Vec<Addition>,
}

impl Proposal {
    /// `tools` are the programs that `[shim.tools]` queues.
    pub(crate) fn for_setup(queue: &Queue, tools: &[String]) -> Result<Self> {
        let folders = Folders::find(queue)?;
        folders.check_state_folder_is_separate()?;
        // Nothing is proposed unless the receipt can be read, since no change could be undone without it.
        let receipt = Receipt::read()?;
        let mut proposal = Self::default();
        if !queue.path().exists() {
            proposal.changes.push(Change::MakeStateFolder(queue.path().into()));
        }
        let own_binary = std::env::current_exe().ok();
        for name in link::names_to_shim(tools)? {
            let link = Path::new(&folders.shims).join(name);
            if link.canonicalize().ok() != own_binary {
                proposal.changes.push(Change::InstallShim(link));
            }
        }

        let agents: Vec<_> =
            Agent::ALL.into_iter().filter(|agent| agent.is_installed(&folders.home)).collect();
        for profile in all_profiles(&folders.home, &agents) {
            proposal.add(propose_block(&profile, &folders));
        }
        for &agent in &agents {
            proposal.add(propose_settings(agent, &folders, &receipt));
        }
        proposal.add(propose_warm_start());
        if let Some(config) = read_settings(Agent::Codex, &folders) {
            let file = Agent::Codex.settings_file(&folders.home);
            proposal.problems.extend(codex::problems(
                &*config,
                &file,
                receipt.additions_to(&file),
                &folders.state,
            ));
        }
        Ok(proposal)
    }

    pub(crate) fn for_undo() -> Result<Self> {
        let Receipt { shims, mut files } = Receipt::read()?;
        // The marked block can be removed without a receipt, as from a profile that came from another
        // machine.
        for Profile { path, .. } in
            std::env::home_dir().iter().flat_map(|home| all_profiles(home, &Agent::ALL))
        {
            if files.iter().all(|file| resolve_links(&file.path) != resolve_links(&path)) {
                files.push(TouchedFile::new(&path, None));
            }
        }
        let mut proposal = Self::default();
        // The file for which a folder was created goes last, so that the folder is empty by then.
        for file in files.into_iter().rev() {
            match propose_removal(&file) {
                Ok(None) => proposal.already_undone.push(file.path),
                removal => proposal.add(removal),
            }
        }
        proposal.changes.extend(shims.into_iter().filter(|link| link.is_symlink()).map(Change::RemoveShim));
        Ok(proposal)
    }

    /// Makes each change that can be made, and returns the result of each.
    pub(crate) fn apply(&self, queue: &Queue) -> Result<Vec<Result<()>>> {
        // Another `setup` may be running, or may have run while this one was waiting for the user's answer.
        // So the home folder is locked, and the receipt is read again.
        let home = std::env::home_dir().and_then(|home| File::open(home).ok());
        if let Some(home) = &home {
            let _ = home.lock();
        }
        let mut receipt = Receipt::read()?;
        receipt.files.retain(|file| !self.already_undone.contains(&file.path));
        receipt.shims.retain(|link| link.is_symlink());
        let mut results: Vec<_> =
            self.changes.iter().map(|change| change.apply(&mut receipt, queue)).collect();
        if let Err(problem) = receipt.save() {
            results.push(Err(problem));
        }
        // This removes the shims' folder and marshal's data folder only if they are empty.
        for folder in link::folder()?.ancestors().take(2) {
            let _ = fs::remove_dir(folder);
        }
        Ok(results)
    }

    fn add(&mut self, change: Result<Option<Change>>) {
        match change {
            Ok(Some(change)) => self.changes.push(change),
            Ok(None) => {}
            Err(problem) => self.problems.push(problem),
        }
    }
}

impl Change {
    /// Makes the change and updates `receipt`, which stays as it was if the change fails.
    ///
    /// An addition is saved in the receipt before it is made, so that no crash leaves one that cannot be
    /// undone.
    fn apply(&self, receipt: &mut Receipt, queue: &Queue) -> Result<()> {
        let mut updated = receipt.clone();
        match self {
            Self::MakeStateFolder(_) => {
                queue.folder().root().make_folder().map_err(|cause| queue.folder().error(cause))?;
            }
            Self::InstallShim(link) => {
                if link.symlink_metadata().is_err() && !updated.shims.contains(link) {
                    updated.shims.push(link.clone());
                }
                updated.save()?;
                link::install(link)?;
            }
            Self::RemoveShim(link) => {
                updated.shims.retain(|shim| shim != link);
                link::uninstall(link)?;
            }
            Self::AddSettings(edit, update) => {
                updated.record(update.touched.clone(), edit);
                updated.save()?;
                edit.apply()?;
                updated.forget(&edit.path, &update.withdrawn);
            }
            Self::RemoveSettings(edit, touched) => {
                updated.files.retain(|file| file.path != edit.path);
                edit.apply()?;
                if touched.folder_was_created
                    && let Some(folder) = edit.path.parent()
                {
                    let _ = fs::remove_dir(folder);
                }
            }
        }
        *receipt = updated;
        Ok(())
    }
}

/// Returns the edit that adds the marked block to a profile, or `None` if the profile already has it.
pub(super) fn propose_block(profile: &Profile, folders: &Folders) -> Result<Option<Change>> {
    propose_addition(&profile.path, None, |text, _| {
        profile::with_block(text, profile.syntax, folders.shims.as_ref()).map(Some)
    })
}

/// Returns the edit that gives an agent marshal's settings, or `None` if it already has them all. The edit also
/// removes a copy of `PATH` that an earlier release wrote.
pub(super) fn propose_settings(agent: Agent, folders: &Folders, receipt: &Receipt) -> Result<Option<Change>> {
    let path = agent.settings_file(&folders.home);
    propose_addition(&path, Some(SettingsOwner::Agent(agent)), |text, update| {
        edit_text(text, agent.parser(), |settings| {
            for earlier in receipt.additions_to(&path) {
                if earlier.copied_path(settings) == Some(CopiedPath::Unchanged) {
                    earlier.undo(settings);
                    update.withdrawn.push(earlier.clone());
                }
            }
            for setting in agent.required_settings(settings, &folders.shims, &folders.state) {
                update.touched.additions.extend(setting.add_to(settings)?);
            }
            Ok(())
        })
    })
}

/// Returns the edit that turns `warm-start` on for the whole machine, or `None` if the user's own file has that key.
fn propose_warm_start() -> Result<Option<Change>> {
    let Some(path) = user_file_path() else { return Ok(None) };
    let (owner, key) = (SettingsOwner::Marshal, keys("warm-start"));
    propose_addition(&path, Some(owner), |text, update| {
        edit_text(text, owner.parser(), |settings| {
            if settings.get(&key).is_none() {
                update
                    .touched
                    .additions
                    .extend(RequiredSetting::Entry { key, value: true.into() }.add_to(settings)?);
            }
            Ok(())
        })
    })
}

/// Returns an agent's settings, or `None` if it has none that can be read. `propose_settings` says why.
pub(super) fn read_settings(agent: Agent, folders: &Folders) -> Option<Box<dyn Settings>> {
    let bytes = user_file::read(&agent.settings_file(&folders.home)).ok()??;
    parse_bytes(&bytes, agent.parser()).ok()
}

/// Returns the change that `edit` makes to the contents of a file, if it makes one.
fn propose_addition(
    path: &Path,
    owner: Option<SettingsOwner>,
    edit: impl FnOnce(&[u8], &mut ReceiptUpdate) -> Result<Option<Vec<u8>>, String>,
) -> Result<Option<Change>> {
    let before = user_file::read(path)?;
    let text = before.as_deref().unwrap_or_default();
    let touched = TouchedFile { was_created: before.is_none(), ..TouchedFile::new(path, owner) };
    let mut update = ReceiptUpdate { touched, withdrawn: Vec::new() };
    let edited = edit(text, &mut update).map_err(|cause| left_alone(path, &cause))?;
    let Some(after) = edited.filter(|after| after != text) else { return Ok(None) };
    let edit = FileEdit { path: path.to_owned(), before, after: Some(after) };
    Ok(Some(Change::AddSettings(edit, Box::new(update))))
}

/// Returns the edit that undoes `setup` in a file, or `None` if there is nothing left to undo.
fn propose_removal(touched: &TouchedFile) -> Result<Option<Change>> {
    let Some(before) = user_file::read(&touched.path)? else { return Ok(None) };
    let undo_additions = |settings: &mut dyn Settings| {
        for addition in touched.additions.iter().rev() {
            addition.undo(settings);
        }
        Ok(())
    };
    let original = touched.reversal.as_ref().and_then(|diff| diff.restore(&before));
    let edited = match (original, touched.owner) {
        (Some(original), _) => Ok(Some(original)),
        (None, None) => profile::without_block(&before).map(Some),
        (None, Some(owner)) => edit_text(&before, owner.parser(), undo_additions),
    };
    let edited = edited.map_err(|cause| left_alone(&touched.path, &cause))?;
    let Some(after) = edited.filter(|after| *after != before) else { return Ok(None) };
    // A file that `setup` created is deleted once it is empty, unless the user has since made it a symlink.
    let is_empty = after.iter().all(|byte| b"{} \r\n".contains(byte));
    let should_delete = touched.was_created && is_empty && !touched.path.is_symlink();
    let after = if should_delete { None } else { Some(after) };
    let edit = FileEdit { path: touched.path.clone(), before: Some(before), after };
    Ok(Some(Change::RemoveSettings(edit, Box::new(touched.clone()))))
}

fn left_alone(path: &Path, cause: &str) -> Problem {
    Problem::new(format!("`{}` is left alone: {cause}", path.display()))
        .help("correct it, and run this again")
}
