//! Creating, finding and reading jobs.
//!
//! A job's files are in `jobs/<id>/`. A job in flight also has a wake pipe, `active/<id>`, so that those
//! jobs can be listed without reading all the others.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::time::Duration;

use jiff::Timestamp;
use serde::Deserialize;
use uuid::Uuid;

use super::log::Log;
use super::record::{Description, LOG, State, Status, StoredJob, StoredState};
use crate::model::activity::Phase;
use crate::model::{Ending, Extensible, Problem, Result};
use crate::queue::{Error, Queue};
use crate::sys::StateEntry;
use crate::sys::lock::has_owner;
use crate::sys::record::{self, Record};
use crate::sys::wake_pipe::{WakeMessage, WakePipe};
use crate::sys::{Backoff, StateError, StateFolder, StatePath, Survives};

const DESCRIPTION: &str = "job.json";
const STATUS: &str = "status.json";
/// This file is removed at the end, so that a job which has filled the disk can still record how it ended.
const RESERVE: &str = ".reserve";
const RESERVE_BYTES: usize = 8192;
/// How long a supervisor gets to rewrite a record that is damaged.
const REPAIR_TIMEOUT: Duration = Duration::from_secs(2);

/// The jobs in a queue's state folder.
#[derive(Clone, Copy)]
pub(crate) struct JobStore<'a>(pub(crate) &'a Queue);

/// A job whose description cannot be read, with the time at which its folder last changed.
pub(crate) struct UnreadableJob {
    pub(crate) changed: Timestamp,
    pub(crate) problem: Problem,
}

/// A job that is open for writing its status, first by its submitter and then by its supervisor.
pub(crate) struct OpenJob {
    pub(crate) id: Uuid,
    pub(crate) folder: StatePath,
    /// A `flock` on the folder. The job is dead once every copy of it has closed.
    pub(crate) lock: File,
    pub(crate) wake_pipe: WakePipe,
    wake_pipe_path: StatePath,
    state_folder: StateFolder,
    /// A supervisor keeps the description, so that it can repair the file.
    description: Option<Description>,
    pub(crate) status: Status,
}

impl JobStore<'_> {
    /// Builds the job's folder under a hidden name, with its lock held, and then publishes it by a rename.
    pub(crate) fn create(self, description: &Description) -> Result<OpenJob> {
        let id = description.id;
        let draft = self.0.folder().join(StateEntry::Jobs).join(format!(".{id}"));
        let create = || {
            draft.make_folder()?;
            let lock = draft.open()?;
            lock.lock()?;
            record::replace(&draft.join(DESCRIPTION), description, Survives::Crash)?;
            draft.join(LOG).open_new()?;
            io::Write::write_all(&mut draft.join(RESERVE).open_new()?, &[0; RESERVE_BYTES])?;
            let mut job = OpenJob { folder: draft.clone(), ..self.open(id, lock, WakePipe::create)? };
            job.save()?;
            job.folder = self.folder(id);
            draft.rename(&job.folder)?;
            Ok(job)
        };
        create().map_err(|cause: io::Error| {
            let _ = draft.remove_tree();
            let _ = self.wake_pipe_path(id).remove();
            self.0.folder().error(cause).into()
        })
    }

    /// Opens a job for its supervisor, which has inherited the `lock`.
    pub(crate) fn adopt(self, id: Uuid, lock: File) -> Result<OpenJob> {
        let mut job = self.open(id, lock, WakePipe::open).map_err(|cause| self.0.folder().error(cause))?;
        job.status.pid = Some(std::process::id());
        job.description = self.required(&job.folder.join(DESCRIPTION)).ok();
        Ok(job)
    }

    fn open(
        self,
        id: Uuid,
        lock: File,
        wake_pipe: fn(&StatePath) -> io::Result<WakePipe>,
    ) -> io::Result<OpenJob> {
        let status = Status {
            progress: StoredState::Launching,
            pid: None,
            heartbeat: Timestamp::now(),
            active: Vec::new(),
            is_paused: false,
            ending: None,
        };
        let wake_pipe_path = self.wake_pipe_path(id);
        let (wake_pipe, state_folder) = (wake_pipe(&wake_pipe_path)?, self.0.folder().clone());
        Ok(OpenJob {
            id,
            folder: self.folder(id),
            lock,
            wake_pipe,
            wake_pipe_path,
            state_folder,
            description: None,
            status,
        })
    }

    /// The folders of the jobs that `wanted` could mean: an id, a prefix of one, or a folder.
    pub(crate) fn matching(self, wanted: &OsStr) -> Result<Vec<StatePath>> {
        let prefix = wanted.as_encoded_bytes();
        if prefix.contains(&b'/') || matches!(prefix, b"." | b"..") {
            let folder =
                Path::new(wanted).canonicalize().ok().filter(|folder| folder.join(DESCRIPTION).exists());
            return Ok(folder.into_iter().map(StatePath::trusted).collect());
        }
        let ids = self
            .ids(StateEntry::Jobs)?
            .into_iter()
            .filter(|id| !prefix.is_empty() && id.to_string().as_bytes().starts_with(prefix));
        Ok(ids.map(|id| self.folder(id)).collect())
    }

    /// The description of every job, oldest first, and the jobs whose description cannot be read.
    pub(crate) fn descriptions(self) -> Result<(Vec<Description>, Vec<UnreadableJob>)> {
        let (mut all, mut unreadable) = (Vec::<Description>::new(), Vec::new());
        for (id, folder) in self.ids(StateEntry::Jobs)?.into_iter().map(|id| (id, self.folder(id))) {
            let repaired = |_| self.read(&folder).map(|job| job.description);
            match self.required(&folder.join(DESCRIPTION)).or_else(repaired) {
                Ok(description) => all.push(Description { id, ..description }),
                Err(problem) => {
                    unreadable.extend(folder.modified().map(|changed| UnreadableJob { changed, problem }))
                }
            }
        }
        all.sort_by_key(|description| description.created);
        Ok((all, unreadable))
    }

    pub(crate) fn read(self, folder: &StatePath) -> Result<StoredJob> {
        Ok(self.read_or_repair(folder)?)
    }

    pub(crate) fn open_log(self, folder: &StatePath) -> Result<Log> {
        Log::open(&folder.join(LOG))
    }

    /// Whether the job's supervisor or its command is alive. This works even if its files are damaged.
    pub(crate) fn lives(self, folder: &StatePath) -> Result<bool> {
        let is_supervised = has_owner(folder).map_err(|cause| self.0.folder().error(cause))?;
        Ok(is_supervised || id_of(folder).map_or(Ok(false), |id| self.has_holder(id))?)
    }

    pub(crate) fn is_completed(self, folder: &StatePath) -> bool {
        self.classify(folder).is_ok_and(|job| job.state == State::Completed)
    }

    /// A living job whose record is damaged, and that could be the one that `is_wanted`.
    pub(crate) fn damaged_match(self, is_wanted: impl Fn(&Description) -> bool) -> Result<Option<Uuid>> {
        for id in self.ids(StateEntry::ActiveJobs)? {
            let folder = self.folder(id);
            let description = self.required::<Description>(&folder.join(DESCRIPTION));
            let could_match = description.ok().is_none_or(|description| is_wanted(&description));
            if could_match
                && matches!(self.classify(&folder), Err(Error::Damaged { .. }))
                && self.lives(&folder)?
            {
                return Ok(Some(id));
            }
        }
        Ok(None)
    }

    /// Reads a job. If it is damaged, this asks its supervisor, which knows all that the files should say,
    /// to write them again.
    fn read_or_repair(self, folder: &StatePath) -> Result<StoredJob, Error> {
        let mut retry = Backoff::fixed(Duration::from_millis(10)).within(REPAIR_TIMEOUT);
        loop {
            let read = self.classify(folder);
            let (Err(Error::Damaged { .. }), Some(id)) = (&read, id_of(folder)) else { return read };
            if !has_owner(folder).unwrap_or(false) {
                // The supervisor's last write may have come since the first read.
                return self.classify(folder);
            }
            WakePipe::send(&self.wake_pipe_path(id), WakeMessage::Wake);
            if !retry.sleep() {
                return read;
            }
        }
    }

    pub(super) fn classify(self, folder: &StatePath) -> Result<StoredJob, Error> {
        // The lock is tested first, since a supervisor writes `completed` before it lets go.
        let supervised = has_owner(folder).map_err(|cause| self.0.folder().error(cause))?;
        let description: Description = self.required(&folder.join(DESCRIPTION))?;
        let status: Status = self.required(&folder.join(STATUS))?;
        let state = match (status.progress, &status.ending) {
            (StoredState::Completed, Some(_)) => State::Completed,
            (StoredState::Completed, None) => {
                return Err(Error::Damaged {
                    path: folder.join(STATUS).shown().into(),
                    cause: "it has no ending".into(),
                });
            }
            (progress, _) if supervised => State::InFlight(progress),
            (StoredState::Unknown, _) => State::Unknown,
            _ => State::Dead,
        };
        let command_alive = match state {
            State::Completed => false,
            State::InFlight(_) => status.active.iter().any(|activity| activity.phase == Phase::Running),
            State::Dead | State::Unknown => self.has_holder(description.id)?,
        };
        Ok(StoredJob { folder: folder.clone(), description, status, state, command_alive })
    }

    pub(super) fn has_holder(self, id: Uuid) -> Result<bool, Error> {
        Ok(self.0.holders()?.iter().any(|holder| holder.owner.job == Some(id)))
    }

    /// The newest `limit` jobs that can be read, and what is wrong with any that cannot.
    pub(crate) fn newest(self, limit: usize) -> Result<(Vec<StoredJob>, Vec<Problem>)> {
        #[derive(Deserialize)]
        struct Dated {
            created: Timestamp,
        }
        let mut text = Vec::new();
        let mut created = |id: Uuid| {
            text.clear();
            // `take` hides the file, whose own `read_to_end` spends two more calls on its size.
            self.folder(id).join(DESCRIPTION).open().ok()?.take(u64::MAX).read_to_end(&mut text).ok()?;
            serde_json::from_slice(&text).ok().map(|Dated { created }| created)
        };
        // Jobs with no date sort first, so that they are read in full and their problem is reported.
        let mut dated: Vec<_> = self
            .ids(StateEntry::Jobs)?
            .into_iter()
            .map(|id| (created(id).map(std::cmp::Reverse), id))
            .collect();
        dated.sort_unstable();
        Ok(self.read_many(dated.into_iter().map(|(_, id)| id), limit))
    }

    /// The jobs whose supervisor or command lives, oldest first.
    pub(crate) fn living(self) -> Result<(Vec<StoredJob>, Vec<Problem>)> {
        let (mut jobs, problems) = self.read_many(self.ids(StateEntry::ActiveJobs)?.into_iter(), usize::MAX);
        jobs.retain(StoredJob::lives);
        jobs.sort_by_key(|job| job.description.created);
        Ok((jobs, problems))
    }

    /// Sends a message to the job's supervisor.
    pub(crate) fn send_message(self, id: Uuid, message: WakeMessage) {
        WakePipe::send(&self.wake_pipe_path(id), message);
    }

    fn read_many(self, ids: impl Iterator<Item = Uuid>, limit: usize) -> (Vec<StoredJob>, Vec<Problem>) {
        let (mut jobs, mut problems) = (Vec::new(), Vec::new());
        for folder in ids.map(|id| self.folder(id)) {
            if jobs.len() == limit {
                break;
            }
            match self.read(&folder) {
                Ok(job) => jobs.push(job),
                Err(problem) if folder.exists() => problems.push(problem),
                // The job is not yet published, or has just been pruned.
                Err(_) => {}
            }
        }
        (jobs, problems)
    }

    fn required<T: Record>(self, path: &StatePath) -> Result<T, Error> {
        record::read(self.0.folder(), path)?
            .ok_or_else(|| Error::Damaged { path: path.shown().into(), cause: "it is missing".into() })
    }

    pub(super) fn ids(self, subfolder: StateEntry) -> Result<Vec<Uuid>> {
        let names = self.0.folder().list(subfolder)?;
        Ok(names.iter().filter_map(|name| Uuid::try_parse_ascii(name.as_encoded_bytes()).ok()).collect())
    }

    pub(crate) fn folder(self, id: Uuid) -> StatePath {
        self.0.folder().join(StateEntry::Jobs).join(id.to_string())
    }

    pub(super) fn wake_pipe_path(self, id: Uuid) -> StatePath {
        self.0.folder().join(StateEntry::ActiveJobs).join(id.to_string())
    }
}

pub(crate) fn id_of(folder: &StatePath) -> Option<Uuid> {
    Uuid::try_parse_ascii(folder.shown().file_name()?.as_encoded_bytes()).ok()
}

impl OpenJob {
    pub(crate) fn log(&self) -> io::Result<File> {
        self.folder.join(LOG).append()
    }

    /// Writes the status with a fresh heartbeat, and the description if that is damaged.
    pub(crate) fn save(&mut self) -> io::Result<()> {
        self.write(Survives::Crash)
    }

    pub(crate) fn complete(mut self, ending: Ending) -> io::Result<()> {
        let _ = self.folder.join(RESERVE).remove();
        self.status.progress = StoredState::Completed;
        self.status.ending = Some(ending);
        self.status.active.clear();
        self.write(Survives::PowerCut)?;
        self.wake_pipe_path.remove()
    }

    fn write(&mut self, survives: Survives) -> io::Result<()> {
        // Writing would bring back a part of a job that someone has deleted.
        self.folder.stat()?;
        self.status.heartbeat = Timestamp::now();
        let path = self.folder.join(DESCRIPTION);
        if let Some(description) = &self.description
            && matches!(
                record::read::<Description>(&self.state_folder, &path),
                Ok(None) | Err(StateError::Damaged { .. })
            )
        {
            let _ = record::replace(&path, description, survives);
        }
        let path = self.folder.join(STATUS);
        let stored = record::read_for_rewrite::<Status>(&self.state_folder, &path).ok().flatten();
        record::replace(&path, &Extensible::replacing(stored, self.status.clone()), survives)
    }
}
