//! What the event loop needs to know when its run is a job.
//!
//! An identical submission may join a job for as long as the job has read nothing of its checkout. So before
//! the first step starts or is found up to date, the job records the checkout's files as its baseline, and
//! stops being joinable.

use std::io;

use nix::poll::PollFd;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::task::Task;
use crate::model::TicketId;
use crate::sys::wake_pipe::WakePipe;

/// The job that a run belongs to.
pub(crate) struct Job {
    pub(super) id: Uuid,
    /// Others write to this pipe to cancel the job, or to have its record rewritten.
    pub(super) wake_pipe: WakePipe,
    pub(super) lifetime: JobLifetime,
    pub(super) has_stdin: bool,
    baseline: Baseline,
}

/// How a job's life depends on its caller's. The tickets are those of the runs that the caller is inside.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum JobLifetime {
    Detached,
    /// The job can outlive its caller. Those runs cannot end while the caller follows the job.
    Followed(Vec<TicketId>),
    /// The job ends with its caller, so it may borrow lanes from those runs.
    Bound(Vec<TicketId>),
}

enum Baseline {
    NotRecorded(Box<dyn FnOnce() + Send>),
    Recording(Task<()>),
    Recorded,
}

impl JobLifetime {
    /// The runs that the job counts as nested in.
    pub(crate) fn ancestors(&self) -> &[TicketId] {
        if let Self::Bound(runs) = self { runs } else { &[] }
    }

    /// The runs that cannot end before the job has, although it may not borrow from them.
    pub(super) fn awaited_by(&self) -> &[TicketId] {
        if let Self::Followed(runs) = self { runs } else { &[] }
    }
}

impl Job {
    /// `record_baseline` is called at most once, on another thread.
    pub(crate) fn new(
        id: Uuid,
        wake_pipe: WakePipe,
        lifetime: JobLifetime,
        has_stdin: bool,
        record_baseline: impl FnOnce() + Send + 'static,
    ) -> Self {
        Self {
            id,
            wake_pipe,
            lifetime,
            has_stdin,
            baseline: Baseline::NotRecorded(Box::new(record_baseline)),
        }
    }

    pub(super) fn is_joinable(&self) -> bool {
        !matches!(self.baseline, Baseline::Recorded)
    }

    /// Starts to record the baseline, unless that has begun. After an error the job goes on without one,
    /// which only keeps its result from being shared.
    pub(super) fn record_baseline(&mut self) -> io::Result<()> {
        self.baseline = match std::mem::replace(&mut self.baseline, Baseline::Recorded) {
            Baseline::NotRecorded(record) => Baseline::Recording(Task::spawn(record)?),
            begun => begun,
        };
        Ok(())
    }

    /// Returns `true` once, when the recording has finished.
    pub(super) fn has_just_recorded_baseline(&mut self) -> bool {
        let is_done = matches!(&self.baseline, Baseline::Recording(task) if task.take_result().is_some());
        if is_done {
            self.baseline = Baseline::Recorded;
        }
        is_done
    }

    pub(super) fn poll_fds(&self) -> impl Iterator<Item = PollFd<'_>> {
        let recording =
            if let Baseline::Recording(task) = &self.baseline { Some(task.poll_fd()) } else { None };
        std::iter::once(self.wake_pipe.poll_fd()).chain(recording)
    }
}
