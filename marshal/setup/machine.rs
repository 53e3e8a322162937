//! What `setup` and `setup --undo` would change on this machine, and changing it.

use std::fs;
use std::path::{Path, PathBuf};

use super::agents::Agent;
use super::receipt::{Receipt, TouchedFile};
use super::settings::{Settings, edited};
use super::spacing::Spacing;
use super::user_file::{self, FileEdit, behind_links};
use super::{profile, shim};
use crate::model::{Problem, Result};
use crate::pace::wrapper_path::cache_folder;
use crate::project::user_file_path;
use crate::queue::Queue;

pub(crate) struct Proposal {
    pub(crate) changes: Vec<Alteration>,
    /// Of the files that are left alone.
    pub(crate) problems: Vec<Problem>,
    receipt: Receipt,
}

pub(crate) enum Alteration {
    /// A sandbox can be given only a folder that exists.
    MakeStateFolder(PathBuf),
    Link(PathBuf),
    Unlink(PathBuf),
    Add(FileEdit, Box<TouchedFile>),
    TakeOut(FileEdit, Box<TouchedFile>),
}

/// The folders that the settings name.
pub(super) struct Places {
    pub(super) home: PathBuf,
    pub(super) shims: String,
    pub(super) state: String,
}

impl Places {
    pub(super) fn of(queue: &Queue) -> Result<Self> {
        let home = std::env::home_dir().filter(|home| home.is_absolute());
        let as_text = |folder: &Path, unfit: &[char]| {
            let text = folder.to_str().filter(|text| !text.contains(unfit)).map(str::to_owned);
            text.ok_or_else(|| {
                Problem::cannot("use", folder, format!("its name must be UTF-8 with none of {unfit:?}"))
            })
        };
        Ok(Self {
            home: home.ok_or_else(|| Problem::new("cannot find a home folder to set up"))?,
            shims: as_text(&shim::folder()?, &[':', '\n'])?,
            // To Claude Code these would make it a pattern.
            state: as_text(&behind_links(queue.path()), &['*', '?', '[', '\n'])?,
        })
    }

    /// The sandboxes may write all that is in the state folder.
    fn refuse_wide_state_folder(&self) -> Result<()> {
        let mut trusted = vec![self.home.clone(), self.shims.clone().into()];
        trusted.extend(std::env::current_exe().into_iter().chain(profile::files(&self.home)));
        trusted.extend(Agent::ALL.map(|agent| agent.file(&self.home)));
        trusted.extend(user_file_path().into_iter().chain(cache_folder()));
        match trusted.iter().find(|path| behind_links(path).starts_with(&self.state)) {
            Some(path) => Err(Problem::new(format!(
                "the state folder `{}` holds `{}`, which no sandbox may write",
                self.state,
                path.display()
            ))
            .help("set MARSHAL_DIR to a folder that is marshal's alone")),
            None => Ok(()),
        }
    }
}

impl Proposal {
    pub(crate) fn to_set_up(queue: &Queue) -> Result<Self> {
        let places = Places::of(queue)?;
        places.refuse_wide_state_folder()?;
        let mut proposal = Self::empty()?;
        proposal
            .changes
            .extend((!queue.path().exists()).then(|| Alteration::MakeStateFolder(queue.path().into())));
        let own = std::env::current_exe().ok();
        let links = shim::wanted().map(|program| Path::new(&places.shims).join(program.name()));
        proposal.changes.extend(links.filter(|link| link.canonicalize().ok() != own).map(Alteration::Link));

        let mut profiles = profile::files(&places.home);
        profiles.dedup_by_key(|file| behind_links(file));
        for file in profiles {
            proposal.consider(addition(&file, None, &places));
        }
        for agent in Agent::ALL.into_iter().filter(|agent| agent.is_installed(&places.home)) {
            proposal.consider(addition(&agent.file(&places.home), Some(agent), &places));
        }
        Ok(proposal)
    }

    pub(crate) fn to_undo() -> Result<Self> {
        let mut proposal = Self::empty()?;
        let Receipt { shims, mut files } = proposal.receipt.clone();
        // A block speaks for itself, as in a profile that has come from another machine.
        for path in std::env::home_dir().iter().flat_map(|home| profile::files(home)) {
            if files.iter().all(|file| behind_links(&file.path) != behind_links(&path)) {
                files.push(TouchedFile::found(&path, None, Some(&[])));
            }
        }
        for file in files {
            let removal = removal(&file);
            if matches!(removal, Ok(None)) {
                proposal.receipt.files.retain(|noted| noted.path != file.path);
            }
            proposal.consider(removal);
        }
        proposal.receipt.shims.retain(|link| link.is_symlink());
        proposal.changes.extend(shims.into_iter().filter(|link| link.is_symlink()).map(Alteration::Unlink));
        Ok(proposal)
    }

    /// Makes each change that can be made, and returns how each went.
    pub(crate) fn carry_out(&mut self, queue: &Queue) -> Vec<Result<()>> {
        let mut results: Vec<_> =
            self.changes.iter().map(|change| change.make(&mut self.receipt, queue)).collect();
        results.extend(self.receipt.save().err().map(Err));
        if let Ok(shims) = shim::folder() {
            // They go only if they are empty.
            shims.ancestors().take(2).for_each(|folder| _ = fs::remove_dir(folder));
        }
        results
    }

    fn empty() -> Result<Self> {
        Ok(Self { changes: Vec::new(), problems: Vec::new(), receipt: Receipt::read()? })
    }

    fn consider(&mut self, change: Result<Option<Alteration>>) {
        match change {
            Ok(change) => self.changes.extend(change),
            Err(problem) => self.problems.push(problem),
        }
    }
}

impl Alteration {
    /// An addition is noted before it is made, so that no crash leaves one that cannot be undone.
    fn make(&self, receipt: &mut Receipt, queue: &Queue) -> Result<()> {
        let before = receipt.clone();
        let made = match self {
            Self::MakeStateFolder(_) => {
                queue.folder().root().make_folder().map_err(|cause| queue.folder().error(cause).into())
            }
            Self::Link(link) => {
                if link.symlink_metadata().is_err() && !receipt.shims.contains(link) {
                    receipt.shims.push(link.clone());
                }
                receipt.save().and_then(|()| shim::install(link))
            }
            Self::Unlink(link) => {
                receipt.shims.retain(|noted| noted != link);
                shim::uninstall(link).map(drop)
            }
            Self::Add(edit, touched) => {
                receipt.note(TouchedFile::clone(touched));
                receipt.save().and_then(|()| edit.apply())
            }
            Self::TakeOut(edit, touched) => {
                receipt.files.retain(|noted| noted.path != edit.path);
                let folder = edit.path.parent().filter(|_| touched.folder_was_created);
                edit.apply().map(|()| drop(folder.map(fs::remove_dir)))
            }
        };
        made.inspect_err(|_| *receipt = before)
    }
}

impl TouchedFile {
    fn found(path: &Path, agent: Option<Agent>, contents: Option<&[u8]>) -> Self {
        Self {
            path: path.to_owned(),
            agent,
            was_created: contents.is_none(),
            folder_was_created: !path.parent().is_some_and(Path::exists),
            spacing: None,
            additions: Vec::new(),
        }
    }
}

/// None if the file has all that it should.
pub(super) fn addition(path: &Path, agent: Option<Agent>, places: &Places) -> Result<Option<Alteration>> {
    let before = user_file::read(path)?;
    let (mut touched, text) =
        (TouchedFile::found(path, agent, before.as_deref()), before.as_deref().unwrap_or_default());
    let after = match agent {
        None => profile::with_block(text, places.shims.as_ref()).map(Some),
        Some(agent) => edited(text, agent.parser(), |settings| {
            let mut wishes = agent.wishes(&places.shims, &places.state).into_iter();
            wishes.try_for_each(|wish| wish.grant(settings).map(|added| touched.additions.extend(added)))
        }),
    };
    let after = after.map_err(|cause| left_alone(path, &cause))?.filter(|after| after != text);
    touched.spacing = after.as_ref().map(|after| Spacing::of(text, after));
    let edit = |after| FileEdit { path: path.to_owned(), before, after: Some(after) };
    Ok(after.map(edit).map(|edit| Alteration::Add(edit, Box::new(touched))))
}

fn removal(touched: &TouchedFile) -> Result<Option<Alteration>> {
    let Some(before) = user_file::read(&touched.path)? else { return Ok(None) };
    let undo = |settings: &mut dyn Settings| {
        touched.additions.iter().rev().for_each(|addition| addition.undo(settings));
        Ok(())
    };
    let after = match touched.agent {
        None => profile::without_block(&before).map(Some),
        Some(agent) => edited(&before, agent.parser(), undo),
    };
    let after = after.map_err(|cause| left_alone(&touched.path, &cause))?;
    let Some(after) = after.filter(|after| *after != before) else { return Ok(None) };
    let after = touched
        .spacing
        .as_ref()
        .and_then(|spacing| spacing.restore(&before, &after).or_else(|| spacing.restore(&before, b"")))
        .unwrap_or(after);
    let is_needless = touched.was_created && after.iter().all(|byte| b"{} \r\n".contains(byte));
    let edit =
        FileEdit { path: touched.path.clone(), before: Some(before), after: (!is_needless).then_some(after) };
    Ok(Some(Alteration::TakeOut(edit, Box::new(touched.clone()))))
}

fn left_alone(path: &Path, cause: &str) -> Problem {
    Problem::new(format!("`{}` is left alone: {cause}", path.display()))
        .help("correct it, and run this again")
}
