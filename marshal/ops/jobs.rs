//! `jobs` and `clean`, and finding a log.

use std::ffi::OsStr;
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;
use uuid::Uuid;

use super::fields::EndingFields;
use super::{Caller, lookup};
use crate::jobs::log::Log;
use crate::jobs::prune::{self, Pruned};
use crate::jobs::{JobStore, State, StoredJob};
use crate::model::{Ending, Problem, Provenance, Result, WaitReason};
use crate::sys::StatePath;

#[derive(Serialize)]
#[serde(transparent)]
pub(crate) struct JobsReply {
    /// Newest first.
    pub(crate) jobs: Vec<JobReply>,
    /// Of the jobs that cannot be read.
    #[serde(skip)]
    pub(crate) warnings: Vec<Problem>,
}

#[derive(Serialize)]
pub(crate) struct JobReply {
    pub(crate) id: Uuid,
    run: Uuid,
    pub(crate) state: State,
    #[serde(flatten)]
    ending_fields: EndingFields,
    blocked: Option<WaitReason>,
    error: Option<String>,
    pub(crate) label: String,
    resources: Vec<String>,
    pub(crate) cwd: String,
    #[serde(flatten)]
    pub(crate) provenance: Provenance,
    pid: Option<u32>,
    pub(crate) command_alive: bool,
    pub(crate) created: Timestamp,
    heartbeat: Timestamp,
    pub(crate) stale: bool,
    dir: String,
    log: String,
    #[serde(skip)]
    pub(crate) ending: Option<Ending>,
}

pub(crate) fn jobs(caller: &Caller, limit: usize) -> Result<JobsReply> {
    let (jobs, warnings) = JobStore(&caller.queue()?).newest(limit)?;
    Ok(JobsReply { jobs: jobs.iter().map(JobReply::from).collect(), warnings })
}

/// A job's folder and its log, which can be read whatever has become of its record.
pub(crate) fn find_log(caller: &Caller, wanted: &OsStr) -> Result<(StatePath, Log)> {
    let queue = caller.queue()?;
    let folder = lookup::job(caller, &queue, wanted)?;
    let log = JobStore(&queue).open_log(&folder)?;
    Ok((folder, log))
}

pub(crate) fn clean(caller: &Caller, older_than: Option<Duration>) -> Result<Pruned> {
    prune::prune(&caller.queue()?, older_than)
}

impl From<&StoredJob> for JobReply {
    fn from(job: &StoredJob) -> Self {
        let StoredJob { description, status, .. } = job;
        let mut resources: Vec<String> = description.all_needs().map(|need| need.name().to_owned()).collect();
        resources.sort_unstable();
        resources.dedup();
        Self {
            id: description.id,
            run: description.id,
            state: job.state,
            ending_fields: EndingFields::of(status.ending.as_ref()),
            blocked: job.blocked().cloned(),
            error: status.ending.as_ref().and_then(Ending::error_message),
            label: description.label.clone(),
            resources,
            cwd: description.cwd.clone(),
            provenance: description.provenance.clone(),
            pid: status.pid,
            command_alive: job.command_alive,
            created: description.created,
            heartbeat: status.heartbeat,
            stale: job.is_stale(),
            dir: job.folder.shown().to_string_lossy().into_owned(),
            log: job.log().shown().to_string_lossy().into_owned(),
            ending: status.ending.clone(),
        }
    }
}
