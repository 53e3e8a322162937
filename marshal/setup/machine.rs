//! What `setup` and `setup --undo` would change on this machine, and changing it.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use super::agents::Agent;
use super::places::Places;
use super::profile;
use super::receipt::{Receipt, TouchedFile};
use super::reversal::Reversal;
use super::settings::{Settings, edited};
use super::user_file::{self, FileEdit, behind_links};
use crate::model::{Problem, Result};
use crate::queue::Queue;
use crate::shim::link;

#[derive(Default)]
pub(crate) struct Proposal {
    pub(crate) changes: Vec<Alteration>,
    /// Of the files that are left alone.
    pub(crate) problems: Vec<Problem>,
    /// Those in the receipt of which nothing is left to take out.
    forgotten: Vec<PathBuf>,
}

pub(crate) enum Alteration {
    /// A sandbox can be given only a folder that exists.
    MakeStateFolder(PathBuf),
    Link(PathBuf),
    Unlink(PathBuf),
    Add(FileEdit, Box<TouchedFile>),
    TakeOut(FileEdit, Box<TouchedFile>),
}

impl Proposal {
    pub(crate) fn to_set_up(queue: &Queue) -> Result<Self> {
        let places = Places::of(queue)?;
        places.refuse_wide_state_folder()?;
        Receipt::read()?;
        let mut proposal = Self::default();
        proposal
            .changes
            .extend((!queue.path().exists()).then(|| Alteration::MakeStateFolder(queue.path().into())));
        let own = std::env::current_exe().ok();
        let links = link::programs_to_shim().map(|program| Path::new(&places.shims).join(program.name()));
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
        let (mut proposal, Receipt { shims, mut files }) = (Self::default(), Receipt::read()?);
        // A block speaks for itself, as in a profile that has come from another machine.
        for path in std::env::home_dir().iter().flat_map(|home| profile::files(home)) {
            if files.iter().all(|file| behind_links(&file.path) != behind_links(&path)) {
                files.push(TouchedFile::found(&path, None, Some(&[])));
            }
        }
        for file in files {
            let removal = removal(&file);
            if matches!(removal, Ok(None)) {
                proposal.forgotten.push(file.path);
            }
            proposal.consider(removal);
        }
        proposal.changes.extend(shims.into_iter().filter(|link| link.is_symlink()).map(Alteration::Unlink));
        Ok(proposal)
    }

    /// Makes each change that can be made, and returns how each went.
    pub(crate) fn carry_out(&self, queue: &Queue) -> Result<Vec<Result<()>>> {
        // Another `setup` may have run while this one asked, or may be running now.
        let _alone =
            std::env::home_dir().and_then(|home| File::open(home).ok()).inspect(|home| _ = home.lock());
        let mut receipt = Receipt::read()?;
        receipt.files.retain(|noted| !self.forgotten.contains(&noted.path));
        receipt.shims.retain(|link| link.is_symlink());
        let mut results: Vec<_> =
            self.changes.iter().map(|change| change.make(&mut receipt, queue)).collect();
        results.extend(receipt.save().err().map(Err));
        // They go only if they are empty.
        link::folder()?.ancestors().take(2).for_each(|folder| _ = fs::remove_dir(folder));
        Ok(results)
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
                receipt.save().and_then(|()| link::install(link))
            }
            Self::Unlink(link) => {
                receipt.shims.retain(|noted| noted != link);
                link::uninstall(link).map(drop)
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
            reversal: None,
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
    touched.reversal = after.as_ref().map(|after| Reversal::of(text, after));
    let edit = |after| FileEdit { path: path.to_owned(), before, after: Some(after) };
    Ok(after.map(edit).map(|edit| Alteration::Add(edit, Box::new(touched))))
}

fn removal(touched: &TouchedFile) -> Result<Option<Alteration>> {
    let Some(before) = user_file::read(&touched.path)? else { return Ok(None) };
    let undo = |settings: &mut dyn Settings| {
        touched.additions.iter().rev().for_each(|addition| addition.undo(settings));
        Ok(())
    };
    let after = match (touched.reversal.as_ref().and_then(|it| it.original(&before)), touched.agent) {
        (Some(original), _) => Ok(Some(original)),
        (None, None) => profile::without_block(&before).map(Some),
        (None, Some(agent)) => edited(&before, agent.parser(), undo),
    };
    let after = after.map_err(|cause| left_alone(&touched.path, &cause))?;
    let Some(after) = after.filter(|after| *after != before) else { return Ok(None) };
    // Whoever has made it a link wants it.
    let is_needless = touched.was_created
        && !touched.path.is_symlink()
        && after.iter().all(|byte| b"{} \r\n".contains(byte));
    let edit =
        FileEdit { path: touched.path.clone(), before: Some(before), after: (!is_needless).then_some(after) };
    Ok(Some(Alteration::TakeOut(edit, Box::new(touched.clone()))))
}

fn left_alone(path: &Path, cause: &str) -> Problem {
    Problem::new(format!("`{}` is left alone: {cause}", path.display()))
        .help("correct it, and run this again")
}
