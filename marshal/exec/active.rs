//! The steps that have begun and not yet ended, and sleeping until one has something to do.

use std::collections::BTreeMap;

use nix::poll::{PollFd, PollTimeout, poll};

use super::errand::FileScan;
use super::event::StepResult;
use super::queued::{Queued, milliseconds};
use super::running::Running;
use super::schedule::Unwanted;
use crate::model::{Activity, BUILD, Blocked, MEMORY, Moment, Run};
use crate::pace::usage_monitor::Measurements;
use crate::team::{JointGuard, JointWaiter};

pub(super) struct Active {
    pub(super) step: usize,
    /// One of its ticket's descriptors is ready.
    pub(super) woken: bool,
    pub(super) stage: StepStage,
}

/// In the order that a step goes through them. Few steps have them all.
pub(super) enum StepStage {
    Judging(Box<Judging>),
    Queued(Box<Queued>),
    Started(Box<Started>),
    Draining(Box<Draining>),
    /// It keeps its slot until its clean-up is over, and a service until its users are.
    Holding(Option<Box<Run>>),
    /// It has passed, and its files are being read for its stamp.
    Recording(FileScan, Option<Box<Run>>),
}

/// Its files are being read, to tell whether it is up to date.
pub(super) struct Judging {
    pub(super) errand: FileScan,
    /// The second time: its wait, and the refusal that ended it if it has no grant.
    pub(super) after_wait: Option<(Run, Option<Blocked>)>,
    /// A retry may join the job meanwhile, after an edit that this judgement misses.
    pub(super) may_be_joined: bool,
}

pub(super) struct Started {
    pub(super) running: Running,
    pub(super) run: Run,
    /// As the observer was last told, and when.
    pub(super) activity: Activity,
    pub(super) told: Moment,
    /// Why marshal is ending it, if that is for the sake of the plan.
    pub(super) unwanted: Option<Unwanted>,
    /// Of a service: it ended while it was needed, and so has failed whatever its exit code.
    pub(super) fault: Option<&'static str>,
}

/// Its command is over. It has not passed until its output is written.
pub(super) struct Draining {
    pub(super) run: Run,
    pub(super) result: StepResult,
    pub(super) gives_up_at: Option<Moment>,
}

impl Started {
    /// Brings the activity up to date with whom its compilers yield to, and says whether that has changed.
    pub(super) fn note_yielding(&mut self) -> bool {
        let gauge = self.running.gauge.as_ref();
        let yields_to = gauge.and_then(|gauge| gauge.yields_to.as_ref());
        if yields_to == self.activity.yields_to.as_deref() {
            return false;
        }
        self.activity.yields_to = yields_to.cloned().map(Box::new);
        self.activity.held_back = gauge.map_or(self.activity.held_back, |gauge| gauge.held_back);
        self.run.blocked = yields_to.cloned().or(self.run.blocked.take());
        true
    }

    /// Puts its length and what was measured in its record. Returns its peak, if it was killed for memory.
    pub(super) fn record_use(&mut self) -> Option<u64> {
        let Measurements { held_back, peak_bytes, compiled, ran_out_of_memory } =
            self.running.finish_measuring()?;
        let run = &mut self.run;
        run.ran_ms = Some(milliseconds(self.running.began.elapsed().saturating_sub(held_back)));
        (run.peak_bytes, run.compiled) = (Some(peak_bytes), compiled);
        run.paced_ms = milliseconds(held_back);
        if run.paced_ms > 0 {
            let cause = run.blocked.as_ref().map(Blocked::resource).filter(|&name| name == MEMORY);
            *run.waited_for_ms.entry(cause.unwrap_or(BUILD).to_owned()).or_default() += run.paced_ms;
            run.waited_ms += run.paced_ms;
        }
        ran_out_of_memory.then_some(peak_bytes)
    }
}

impl Active {
    pub(super) fn started(&mut self) -> Option<&mut Started> {
        match &mut self.stage {
            StepStage::Started(started) => Some(started),
            _ => None,
        }
    }
}

pub(super) fn running(active: &mut [Active]) -> impl Iterator<Item = &mut Running> {
    active.iter_mut().filter_map(Active::started).map(|started| &mut started.running)
}

pub(super) fn waiters<'a>(
    active: impl IntoIterator<Item = &'a mut Active>,
) -> impl Iterator<Item = &'a mut JointWaiter> {
    active.into_iter().filter_map(|step| match &mut step.stage {
        StepStage::Queued(queued) => Some(&mut queued.waiter),
        _ => None,
    })
}

/// Returns at `wake_at` or when one of `others` is ready, if no step calls for it sooner.
pub(super) fn sleep(
    active: &mut [Active],
    guards: &BTreeMap<usize, JointGuard>,
    others: Vec<PollFd>,
    mut wake_at: Option<Moment>,
) {
    let (mut fds, mut ticket_fds) = (others, Vec::new());
    for Active { step, stage, .. } in active.iter() {
        let (first, guard) = (fds.len(), guards.get(step));
        fds.extend(guard.into_iter().flat_map(JointGuard::poll_fds));
        if let StepStage::Queued(queued) = stage {
            fds.extend(queued.waiter.poll_fds());
        }
        ticket_fds.push(first..fds.len());
        let due = match stage {
            StepStage::Queued(queued) => Some(queued.waiter.wake_at()),
            StepStage::Started(started) => {
                fds.extend(started.running.poll_fds());
                started.running.wake_at()
            }
            StepStage::Judging(judging) => {
                fds.push(judging.errand.poll_fd());
                None
            }
            StepStage::Recording(errand, _) => {
                fds.push(errand.poll_fd());
                None
            }
            StepStage::Draining(draining) => draining.gives_up_at,
            StepStage::Holding(_) => None,
        };
        wake_at = wake_at.into_iter().chain(due).chain(guard.map(JointGuard::wake_at)).min();
    }
    // A signal interrupts it, and is then found on its pipe.
    let _ = poll(&mut fds, wake_at.map_or(PollTimeout::NONE, Moment::poll_timeout));
    let is_ready: Vec<bool> = fds.iter().map(|fd| fd.any() != Some(false)).collect();
    for (step, own) in active.iter_mut().zip(ticket_fds) {
        step.woken = is_ready[own].contains(&true);
    }
}
