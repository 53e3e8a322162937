//! On whose behalf a plan is carried out.

use super::clean_up_watcher::Abandoned;
use super::job::Job;
use super::shim_process::WaitingShim;

pub(crate) enum RunKind {
    Foreground,
    Job(Job),
    /// The one command runs in a shim's own process. The handle is taken when the command starts.
    ForShim(Option<WaitingShim>),
    /// Only the clean-up of one step runs, because the marshal that ran that step was killed.
    CleanUp(Abandoned),
}

impl RunKind {
    pub(super) fn job(&self) -> Option<&Job> {
        if let Self::Job(job) = self { Some(job) } else { None }
    }

    pub(super) fn job_mut(&mut self) -> Option<&mut Job> {
        if let Self::Job(job) = self { Some(job) } else { None }
    }

    pub(super) fn abandoned(&self) -> Option<&Abandoned> {
        if let Self::CleanUp(abandoned) = self { Some(abandoned) } else { None }
    }

    pub(super) fn take_waiting_shim(&mut self) -> Option<WaitingShim> {
        if let Self::ForShim(shim) = self { shim.take() } else { None }
    }
}
