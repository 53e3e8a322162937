//! Tells whether a build folder is in use: by a build, by a program that came from it, or by a run.

use std::collections::HashSet;
use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use nix::unistd::Pid;
use serde::Serialize;

use super::cargo_output::CargoOutput;
use crate::model::{Result, Ticket};
use crate::queue::Queue;
use crate::sys::process_info::LoadedFile;
use crate::sys::{StatePath, git, platform};
use crate::worktrees::KnownWorktree;

/// These go on using their output after they have released cargo's lock, between one test and the next.
const TEST_RUNNERS: [&str; 2] = ["cargo", "cargo-nextest"];

/// Why a build folder that `gc` would empty is left alone.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(tag = "reason", rename_all = "kebab-case")]
pub(crate) enum KeptBecause {
    Locked,
    /// A running program or library came from it, or a cargo is running in its worktree.
    Process {
        pid: i32,
    },
    /// Its worktree has a run that is waiting or going on.
    Run,
    /// It has been built into since the plan was made.
    BuiltMeanwhile,
    /// Only sandboxed runs have named its worktree.
    Unconfirmed,
}

/// What is going on across the machine.
pub(super) struct Activity {
    tickets: Vec<Ticket>,
    loaded_files: Vec<(Pid, LoadedFile)>,
    /// The test runners, each with the folder that it works in.
    runners: Vec<(Pid, PathBuf)>,
}

impl Activity {
    pub(super) fn read(queue: &Queue) -> Result<Self> {
        let tickets = queue.inspect()?.tickets().cloned().collect();
        let mut activity = Self { tickets, loaded_files: Vec::new(), runners: Vec::new() };
        for pid in platform::pids() {
            activity.loaded_files.extend(platform::loaded_files(pid).into_iter().map(|file| (pid, file)));
            let executable = platform::executable(pid).unwrap_or_default();
            if TEST_RUNNERS.iter().any(|name| executable.ends_with(name)) {
                activity.runners.extend(platform::folder_of(pid).map(|folder| (pid, folder)));
            }
        }
        Ok(activity)
    }

    /// Takes cargo's locks on the folder, unless it is in use. No build can start there while they are held.
    pub(super) fn lock_if_unused(
        &self,
        folder: &Path,
        output: &CargoOutput,
        users: &[&KnownWorktree],
    ) -> Result<Vec<File>, KeptBecause> {
        let lock = |path: &PathBuf| {
            StatePath::without_links(path).open().ok().filter(|file| file.try_lock().is_ok())
        };
        let locks = output.lock_files.iter().map(lock).collect::<Option<_>>().ok_or(KeptBecause::Locked)?;
        if let Some(pid) = self.program_from(folder, output).or_else(|| self.runner_in(users)) {
            return Err(KeptBecause::Process { pid: pid.as_raw() });
        }
        let uses_folder = |ticket: &Ticket| {
            users.iter().any(|worktree| worktree.has_run(ticket))
                || ticket
                    .needs()
                    .iter()
                    .any(|need| need.resource.folder.as_ref().is_some_and(|held| folder == held))
        };
        if self.tickets.iter().any(uses_folder) { Err(KeptBecause::Run) } else { Ok(locks) }
    }

    /// A container sees the folder at another path, so a file's name and inode count too.
    fn program_from(&self, folder: &Path, output: &CargoOutput) -> Option<Pid> {
        let names: HashSet<_> = self.loaded_files.iter().map(|(_, file)| file.path.file_name()).collect();
        let namesakes = output.paths.iter().filter(|path| names.contains(&path.file_name()));
        let outputs: Vec<_> =
            namesakes.filter_map(|path| Some((path.file_name(), fs::metadata(path).ok()?.ino()))).collect();
        let is_from_folder = |file: &LoadedFile| {
            file.path.starts_with(folder) || outputs.contains(&(file.path.file_name(), file.inode))
        };
        self.loaded_files.iter().find(|(_, file)| is_from_folder(file)).map(|&(pid, _)| pid)
    }

    fn runner_in(&self, users: &[&KnownWorktree]) -> Option<Pid> {
        let is_in = |folder: &Path, root: &Path| {
            folder.starts_with(root) && git::worktree_root(folder).is_none_or(|nearest| nearest == root)
        };
        let is_in_any =
            |folder: &Path| users.iter().filter_map(|user| user.root()).any(|root| is_in(folder, root));
        self.runners.iter().find(|(_, folder)| is_in_any(folder)).map(|&(pid, _)| pid)
    }
}
