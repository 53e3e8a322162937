//! A step whose command runs: ending it when the plan says so, and telling when a service is ready or lost.

use nix::sys::signal::Signal;

use super::active::{Draining, Started, StepStage};
use super::event::{Event, StepResult};
use super::queued::milliseconds;
use super::runner::Runner;
use super::running::Over;
use super::schedule::Unwanted;
use crate::model::{Ending, Run};
use crate::plan::CargoRun;
use crate::team::{JointGuard, LeaseLoss};

impl<'a> Runner<'a> {
    pub(super) fn watch(&mut self, step: usize, mut started: Box<Started>) -> Option<StepStage> {
        self.end_if_unwanted(step, &mut started);
        if started.running.tree().is_none() {
            self.confirm_turns(step);
        }
        let loss = self.lost_turn(step).cloned();
        loss.iter().for_each(|loss| started.running.end_by(loss.kill_at, Ending::lost_turn(&loss.cause)));
        let over = started.running.advance(step, self.observer, self.job_control.terminal());
        if self.plan.steps[step].service.is_some() {
            self.tend_service(step, &mut started);
        }
        let Some(Over { mut ending, cpu }) = over else {
            if started.running.has_just_compiled() {
                self.schedule.note_compiled(step);
                if self.plan.steps[step].cargo_run == Some(CargoRun::FreesItsNeeds) {
                    started.running.stop_borrowing();
                    started.record_use();
                    self.release(step, Some(&mut started.run));
                }
            }
            self.tell_progress(&mut started);
            return Some(StepStage::Started(started));
        };
        let has_company = self.plan.steps.len() > 1;
        let left_in = self.job_control.after_end(started.running.pid(), &ending, has_company);
        let was_ended = started.running.is_ending();
        ending.killed_at_bytes = started.record_use().filter(|_| !was_ended);
        if !self.must_hold(step) && !self.schedule.has_pending() {
            self.release(step, Some(&mut started.run));
        }
        self.observer.notify(Event::Silent(step));
        left_in.into_iter().for_each(|left_in| self.observer.notify(Event::Restored(left_in)));
        let result = match (loss, started.unwanted, started.fault) {
            (Some(loss), ..) => StepResult::Ended(Ending::lost_turn(&loss.cause)),
            (None, Some(Unwanted::Unused), _) => StepResult::Stopped,
            (None, Some(_), _) => StepResult::CutShort(ending),
            (None, None, Some(fault)) => StepResult::Ended(ending.with_error(fault.to_owned())),
            (None, None, None) => StepResult::Ended(ending),
        };
        let run = Run { cpu_ms: Some(milliseconds(cpu)), ..started.run };
        self.deliver(step, Box::new(Draining { run, result, gives_up_at: None }))
    }

    /// Of any turn of the team's that the step runs in.
    pub(super) fn lost_turn(&self, step: usize) -> Option<&LeaseLoss> {
        self.turns_of(step).find_map(|holder| self.guards.get(&holder)?.loss())
    }

    /// Call it before a command starts, and before it passes. The machine may just have woken.
    pub(super) fn confirm_turns(&mut self, step: usize) {
        self.turns_of(step)
            .for_each(|holder| self.guards.get_mut(&holder).into_iter().for_each(JointGuard::confirm));
    }

    /// The step, those that it cleans up after, and its services.
    fn turns_of(&self, step: usize) -> impl Iterator<Item = usize> + use<'a> {
        let plan = self.plan;
        std::iter::once(step)
            .chain(plan.owners_of(step))
            .chain(plan.steps[step].links.services.iter().copied())
    }

    fn end_if_unwanted(&mut self, step: usize, started: &mut Started) {
        let unwanted = self.schedule.unwanted(step).filter(|_| started.running.is_undisturbed());
        let ending = match unwanted {
            None | Some(Unwanted::Halted) => return,
            Some(Unwanted::Unused) => Ending::SUCCESS,
            Some(Unwanted::FailFast) => Ending::CANCELLED,
            Some(Unwanted::ServiceDown(service)) => Ending::SUCCESS
                .with_error(format!("its service `{}` is down", self.plan.steps[service].label)),
        };
        started.running.end(Signal::SIGTERM, ending);
        started.unwanted = unwanted;
    }

    fn tend_service(&mut self, step: usize, started: &mut Started) {
        let running = &mut started.running;
        if running.tree().is_some() && !running.is_ending() {
            match running.has_just_got_ready() {
                Ok(false) => {}
                Ok(true) => {
                    self.schedule.note_ready(step);
                    self.observer.notify(Event::Ready { step, after: running.began.elapsed() });
                }
                Err(cause) => running.end(Signal::SIGTERM, Ending::SUCCESS.with_error(cause)),
            }
        }
        let has_gone = running.tree().is_none() || running.is_ending();
        if has_gone && started.unwanted != Some(Unwanted::Unused) && self.schedule.note_down(step) {
            let fault = if running.is_ready() {
                "the service ended while it was needed"
            } else {
                "the service ended before it was ready"
            };
            let has_failed = self.schedule.is_needed(step) || (!running.is_ready() && self.stop.is_none());
            started.fault = (has_failed && !running.is_ending()).then_some(fault);
        }
    }
}
