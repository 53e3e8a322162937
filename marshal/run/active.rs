//! The steps that have begun and not yet ended, and sleeping until one has something to do.

use nix::poll::{PollFd, PollTimeout, poll};

use super::queued::{Queued, milliseconds};
use super::running::Running;
use crate::model::{BUILD, Blocked, Ending, MEMORY, Run};
use crate::pace::gauge::Measurements;
use crate::queue::{Guard, Waiter};
use crate::records::Activity;
use crate::sys::Moment;

pub(super) struct Active {
    pub(super) step: usize,
    /// One of its ticket's descriptors is ready.
    pub(super) woken: bool,
    pub(super) stage: StepStage,
}

pub(super) enum StepStage {
    Queued(Box<Queued>),
    Started(Box<Started>),
    Draining(Box<Draining>),
}

pub(super) struct Started {
    pub(super) running: Running,
    /// None once the shim's `cargo run` has compiled.
    pub(super) guard: Option<Guard>,
    pub(super) run: Run,
    /// As the observer was last told, and when.
    pub(super) activity: Activity,
    pub(super) told: Moment,
}

/// Its command is over and its slot is free. It has not passed until its output is written.
pub(super) struct Draining {
    pub(super) run: Run,
    pub(super) ending: Ending,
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
            StepStage::Queued(_) | StepStage::Draining(_) => None,
        }
    }
}

pub(super) fn running(active: &mut [Active]) -> impl Iterator<Item = &mut Running> {
    active.iter_mut().filter_map(Active::started).map(|started| &mut started.running)
}

pub(super) fn waiters(active: &mut [Active]) -> impl Iterator<Item = &mut Waiter> {
    active.iter_mut().filter_map(|step| match &mut step.stage {
        StepStage::Queued(queued) => Some(&mut queued.waiter),
        StepStage::Started(_) | StepStage::Draining(_) => None,
    })
}

/// Returns at `wake_at` or when one of `others` is ready, if no step calls for it sooner.
pub(super) fn sleep(active: &mut [Active], others: Vec<PollFd>, mut wake_at: Option<Moment>) {
    let (mut fds, mut ticket_fds) = (others, Vec::new());
    for Active { stage, .. } in active.iter() {
        let first = fds.len();
        let due = match stage {
            StepStage::Queued(queued) => {
                fds.extend(queued.waiter.poll_fds());
                ticket_fds.push(first..fds.len());
                Some(queued.waiter.wake_at())
            }
            StepStage::Started(started) => {
                fds.extend(started.guard.as_ref().and_then(Guard::poll_fd));
                ticket_fds.push(first..fds.len());
                fds.extend(started.running.poll_fds());
                started.running.wake_at().into_iter().chain(started.guard.as_ref().map(Guard::wake_at)).min()
            }
            StepStage::Draining(draining) => {
                ticket_fds.push(first..first);
                draining.gives_up_at
            }
        };
        wake_at = wake_at.into_iter().chain(due).min();
    }
    // A signal interrupts it, and is then found on its pipe.
    let _ = poll(&mut fds, wake_at.map_or(PollTimeout::NONE, Moment::poll_timeout));
    let is_ready: Vec<bool> = fds.iter().map(|fd| fd.any() != Some(false)).collect();
    for (step, own) in active.iter_mut().zip(ticket_fds) {
        step.woken = is_ready[own].contains(&true);
    }
}
