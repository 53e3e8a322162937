//! Turns what a macro or a build script was seen to do into its inputs, or into a reason not to store its result.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::input::{Input, JOB_VARIABLES, UnitInputs};
use crate::cache::folders::Folders;
use crate::cache::miss::Miss;
use crate::process::trace::{Access, Watcher};
use crate::sys::cargo::real_path;

/// These describe the machine and the process itself.
const SYSTEM_FOLDERS: [&str; 3] = ["/dev", "/proc", "/sys"];
/// These files in `/proc` tell a process its arguments, its working folder and its variables.
const OWN_PROCESS_FILES: [&str; 3] = ["cmdline", "cwd", "environ"];

pub(crate) struct Observer<'a> {
    folders: &'a Folders,
    /// The folders that belong to the unit or its compiler, without symlinks. What it does there is not an input.
    own_folders: Vec<PathBuf>,
    /// Each path that was read, and whether it existed then.
    reads: BTreeMap<PathBuf, bool>,
    listings: BTreeSet<PathBuf>,
    variables: BTreeSet<String>,
    /// The paths that the unit made elsewhere. They are harmless if they are gone at its end.
    created: BTreeSet<PathBuf>,
    refusal: Option<Miss>,
    /// Whether being watched may have changed what the unit did.
    pub(crate) was_hindered: bool,
    /// Whether the unit may have learned something that differs between builds and is not among its inputs: its own
    /// path, the number of jobs, or whatever a program that it started could tell it.
    pub(crate) saw_unrecorded_input: bool,
}

impl<'a> Observer<'a> {
    pub(crate) fn new(folders: &'a Folders, own_folders: impl IntoIterator<Item = PathBuf>) -> Self {
        let own_folders = own_folders.into_iter().map(|folder| real_path(&folder)).collect();
        let (reads, listings, variables, created) = Default::default();
        Self {
            folders,
            own_folders,
            reads,
            listings,
            variables,
            created,
            refusal: None,
            was_hindered: false,
            saw_unrecorded_input: false,
        }
    }

    /// Notes that the unit's result must not be stored. The first reason counts.
    pub(crate) fn refuse(&mut self, reason: Miss) {
        self.refusal.get_or_insert(reason);
    }

    /// Returns each path that the unit found to exist.
    pub(crate) fn found_paths(&self) -> impl Iterator<Item = &Path> {
        self.reads.iter().filter(|(_, exists)| **exists).map(|(path, _)| path.as_path())
    }

    /// Adds what the unit read to its `inputs`.
    pub(crate) fn add_to(&self, inputs: &mut UnitInputs) -> Result<(), Miss> {
        let folders = self.folders;
        if let Some(reason) = &self.refusal {
            return Err(reason.clone());
        }
        if let Some(left) = self.created.iter().find(|path| path.symlink_metadata().is_ok()) {
            return Err(Miss::Writes(folders.shown(left)));
        }
        // Resolving a path looks at each folder above it.
        let is_on_the_way = |path: &Path| {
            let worktree = [&folders.checkout, &folders.build].map(Path::new);
            worktree
                .into_iter()
                .chain(self.own_folders.iter().map(PathBuf::as_path))
                .any(|folder| folder.starts_with(path))
        };
        for (path, &existed) in &self.reads {
            if is_on_the_way(path) || self.is_no_input(path) {
                continue;
            }
            if existed
                && path.symlink_metadata().is_err_and(|error| error.kind() == std::io::ErrorKind::NotFound)
            {
                return Err(Miss::ChangedMeanwhile(folders.shown(path)));
            }
            inputs.add(Input::File, path, folders)?;
            inputs.named.extend(self.as_found_from_above(path));
        }
        for folder in self.listings.iter().filter(|folder| !self.is_no_input(folder)) {
            inputs.add(Input::Listing, folder, folders)?;
        }
        for name in &self.variables {
            if !inputs.named.contains(&Input::Ambient(name.clone())) {
                inputs.named.insert(Input::Variable(name.clone()));
            }
        }
        Ok(())
    }

    fn is_no_input(&self, path: &Path) -> bool {
        if is_system_path(path) {
            return true;
        }
        let real = real_path(path);
        self.is_own(&real) || real.ancestors().any(|above| self.created.contains(above))
    }

    fn is_own(&self, real_path: &Path) -> bool {
        self.own_folders.iter().any(|folder| real_path.starts_with(folder))
    }

    /// A path outside the checkout may have been reached by climbing out of it, as in a search for `.env`. From
    /// another worktree, the same climb leads through other folders.
    fn as_found_from_above(&self, path: &Path) -> Option<Input> {
        if self.folders.contain(path) || path.starts_with(&self.folders.cargo_home) {
            return None;
        }
        let shared = Path::new(&self.folders.checkout).ancestors().find(|above| path.starts_with(above))?;
        let rest = path.strip_prefix(shared).ok()?;
        let is_of_the_system = shared.parent().is_none() && rest.iter().count() > 1;
        if is_of_the_system { None } else { Some(Input::Above(rest.to_str()?.to_owned())) }
    }
}

impl Watcher for Observer<'_> {
    fn see(&mut self, program: &Path, access: Access) {
        match access {
            Access::Read { path, exists } => {
                self.saw_unrecorded_input |=
                    path.starts_with("/proc") && OWN_PROCESS_FILES.iter().any(|name| path.ends_with(name));
                *self.reads.entry(path).or_default() |= exists;
            }
            Access::Variable(name) if JOB_VARIABLES.contains(&name.as_str()) => {
                self.saw_unrecorded_input = true
            }
            Access::Variable(name) => {
                self.saw_unrecorded_input |= std::env::var_os(&name)
                    .is_some_and(|value| self.folders.are_named_in(&value.to_string_lossy()));
                self.variables.insert(name);
            }
            Access::WorkingFolder(folder) => self.saw_unrecorded_input |= self.folders.contain(&folder),
            Access::List(folder) => _ = self.listings.insert(folder),
            Access::Execute(started) if started.ends_with("date") => {
                self.refuse(Miss::ReadsClock("date".to_owned()));
            }
            Access::Execute(started) => {
                self.saw_unrecorded_input = true;
                self.reads.insert(started, true);
            }
            Access::Write { path, .. } if is_system_path(&path) || self.is_own(&path) => {}
            Access::Write { path, existed } => {
                if existed && !path.ancestors().any(|above| self.created.contains(above)) {
                    return self.refuse(Miss::Writes(self.folders.shown(path)));
                }
                self.created.insert(path);
            }
            Access::Network => self.refuse(Miss::UsesNetwork),
            Access::NeedsNoTracer => {
                // A marshal under the unit does without its own tracer.
                self.was_hindered |= std::env::current_exe().is_ok_and(|own| own != program);
                self.refuse(Miss::NotObserved);
            }
            Access::Unknown => self.refuse(Miss::NotObserved),
        }
    }
}

/// `/dev/shm` holds ordinary files, and people keep checkouts there.
fn is_system_path(path: &Path) -> bool {
    SYSTEM_FOLDERS.iter().any(|folder| path.starts_with(folder)) && !path.starts_with("/dev/shm")
}
