//! Tells a run that is short of disk what `gc` would free. Finding that out takes long, so it is done once, off the
//! event loop.

use std::time::Duration;

use nix::poll::PollFd;

use super::task::Task;
use crate::gc::automatic;
use crate::model::WaitReason;
use crate::plan::{Plan, Step};
use crate::queue::Queue;
use crate::sys::files::free_disk;

/// A run that has been refused waits no longer than this for the advice.
pub(super) const MAX_WAIT: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) enum DiskAdvice {
    #[default]
    NotAsked,
    Pending(Task<Option<String>>),
    Over,
}

impl DiskAdvice {
    /// Asks for the advice, if the `reason` that keeps `step` out is its `min-free-disk`.
    pub(super) fn ask_if_short(&mut self, queue: &Queue, plan: &Plan, step: &Step, reason: &WaitReason) {
        let (Self::NotAsked, WaitReason::LowFreeSpace { resource, .. }) = (&self, reason) else { return };
        let Some(need) = step.needs.iter().find(|need| need.name() == resource) else { return };
        let minimum = &need.limits.min_free;
        let Some(wanted) = minimum.disk else { return };
        if minimum.folders.iter().any(|folder| free_disk(folder.as_ref()).is_some_and(|free| free < wanted)) {
            let (queue, current) =
                (queue.clone(), plan.worktree.as_ref().map(|worktree| worktree.root().into()));
            *self = Task::spawn(move || automatic::advice(&queue, current, wanted))
                .map_or(Self::Over, Self::Pending);
        }
    }

    /// Returns the advice once, when it is known.
    pub(super) fn take(&mut self) -> Option<String> {
        let Self::Pending(task) = self else { return None };
        let advice = task.take_result()?;
        *self = Self::Over;
        advice
    }

    /// Returns `None` unless the advice is being worked out.
    pub(super) fn poll_fd(&self) -> Option<PollFd<'_>> {
        if let Self::Pending(task) = self { Some(task.poll_fd()) } else { None }
    }
}
