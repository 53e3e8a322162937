//! A step's way to its start: is it up to date, then its wait in line, then its command's launch.

use std::time::Duration;

use super::active::{Active, Judging, Started, StepStage};
use super::errand::FileScan;
use super::event::{Event, StepReport, StepResult, Surface};
use super::preview;
use super::queued::Queued;
use super::runner::{AsJob, Runner};
use super::running::{Launch, Running};
use super::stop::Stop;
use crate::files::up_to_date::UpToDateCheck;
use crate::history::store;
use crate::model::{Blocked, Ending, Moment, Problem, Result, Run};
use crate::pace::usage_estimate;
use crate::process::Slots;
use crate::queue::WaitStatus;
use crate::sys::fail_point;
use crate::team::{JointGuard, JointWaiter, WaitEnd};

impl Runner<'_> {
    /// Calls the whole run off, before its first step, if a later one could not get its budget in time.
    pub(super) fn refuse_what_cannot_be_paid(&mut self) -> Option<Active> {
        let refusal = preview::budget_refusal(self.queue, self.plan)?;
        let (step, resource) = (refusal.index, refusal.blocked.resource());
        self.schedule.halt();
        let warning = format!(
            "no step is started, since the run would have spent {} of `{resource}` with `{}`",
            refusal.total, self.plan.steps[step].label
        );
        self.observer.notify(Event::Warning(&Problem::new(warning)));
        let run = self
            .issue(step)
            .ok()
            .map(|queued| Run { blocked: Some(refusal.blocked.clone()), ..queued.into_run() });
        let stage = self.end(step, run, StepResult::Ended(Ending::not_admitted(refusal.blocked)))?;
        Some(Active { step, woken: false, stage })
    }

    pub(super) fn begin(&mut self, step: usize) -> Option<StepStage> {
        match self.plan.steps[step].up_to_date_check(self.queue, self.plan.force) {
            Some(tracker) => self.start_judging(step, Box::new(tracker), None, self.job.is_some()),
            None => self.enqueue(step),
        }
    }

    /// Whether a step that has yet to start never will.
    pub(super) fn is_called_off(&self, step: usize) -> bool {
        self.called_off.contains(&step) || self.schedule.unwanted(step).is_some()
    }

    fn call_off(&mut self, step: usize, run: Option<Run>) -> Option<StepStage> {
        let result = self.stop.map_or(StepResult::Skipped, |stop| StepResult::Ended(stop.ending()));
        self.end(step, run, result)
    }

    fn start_judging(
        &mut self,
        step: usize,
        mut tracker: Box<UpToDateCheck>,
        after_wait: Option<(Run, Option<Blocked>)>,
        may_be_joined: bool,
    ) -> Option<StepStage> {
        tracker.note_slots(&self.slots_of(step));
        match FileScan::start(tracker, |tracker| tracker.judge().map(|()| tracker.remember())) {
            Ok(errand) => Some(StepStage::Judging(Box::new(Judging { errand, after_wait, may_be_joined }))),
            Err(problem) => self.fail(step, after_wait.map(|(run, _)| run), problem),
        }
    }

    pub(super) fn judge(&mut self, step: usize, judging: Box<Judging>) -> Option<StepStage> {
        if self.is_called_off(step) {
            self.refund(step, None);
            return self.call_off(step, judging.after_wait.map(|(run, _)| run));
        }
        if !judging.errand.is_done() {
            return Some(StepStage::Judging(judging));
        }
        let (tracker, verdict) = judging.errand.finish();
        if verdict.is_ok() && judging.may_be_joined {
            self.observer.notify(Event::Settling);
            return self.start_judging(step, tracker, judging.after_wait, false);
        }
        if verdict.is_ok() {
            self.refund(step, None);
            let waited = Duration::from_millis(judging.after_wait.map_or(0, |(run, _)| run.waited_ms));
            return self.close(StepReport { waited, ..StepReport::new(step, StepResult::UpToDate) }, None);
        }
        self.trackers.insert(step, tracker);
        match judging.after_wait {
            None => self.enqueue(step),
            Some((run, refusal)) => self.after_wait(step, run, refusal),
        }
    }

    fn issue(&self, index: usize) -> Result<Queued> {
        let step = &self.plan.steps[index];
        let subject = usage_estimate::subject(step);
        // The nanoseconds keep steps that wait side by side in the order of the plan.
        let since = self.began + Duration::from_nanos(index as u64);
        let names = step.name.iter().chain(&self.plan.named);
        let mut request = usage_estimate::request(self.queue, step, &subject).since(since).known_as(names);
        if let Some(AsJob { id, tie, .. }) = self.job {
            request = request.for_job(id, tie.inside()).awaited_by(tie.awaited_by().iter().copied());
        }
        let ticket = |step| self.guards.get(&step).map(JointGuard::id);
        if step.is_clean_up() {
            request = request.cleaning_up_after(self.plan.owners_of(index).filter_map(ticket).collect());
        }
        let request = request.awaited_by(step.awaited_by.iter().copied().filter_map(ticket));
        Ok(Queued::new(JointWaiter::new(self.queue, self.plan.server.as_ref(), &request)?, step, subject))
    }

    fn enqueue(&mut self, step: usize) -> Option<StepStage> {
        match self.issue(step) {
            Ok(queued) if self.leaving.is_empty() => self.wait(step, false, Box::new(queued)),
            Ok(mut queued) => {
                queued.waiter.join();
                let mut leaving = self.leaving.iter().filter_map(|leaving| self.guards.get(&leaving.step));
                if leaving.any(JointGuard::has_team_turn) {
                    queued.waiter.join_the_team();
                }
                Some(StepStage::Queued(Box::new(queued)))
            }
            Err(problem) => self.fail(step, None, problem),
        }
    }

    pub(super) fn wait(&mut self, step: usize, woken: bool, mut queued: Box<Queued>) -> Option<StepStage> {
        if self.is_called_off(step) {
            return self.call_off(step, Some(queued.into_run()));
        }
        if let Some(problem) = self.too_late_for(step) {
            return self.fail(step, Some(queued.into_run()), problem);
        }
        // A look may wait for the queue's lock, and a signal must not wait for one look a step.
        if self.signals.are_unread() {
            return Some(StepStage::Queued(queued));
        }
        // It would be refused for the sake of a step of its own run that is about to leave.
        if !self.leaving.is_empty() && queued.run.blocked.is_none() {
            self.release_leaving();
        }
        let refresh =
            Duration::from_millis(if self.observer.surface() == Surface::Bars { 500 } else { 29_000 });
        let has_waited = queued.run.blocked.is_some();
        let refusal = match queued.advance(woken, refresh) {
            Ok(WaitStatus::Asleep) => return Some(StepStage::Queued(queued)),
            Ok(WaitStatus::Waiting(wait)) => {
                self.tell_wait(step, &queued.run, wait, woken);
                return Some(StepStage::Queued(queued));
            }
            Ok(WaitStatus::Granted(guard)) => {
                self.guards.insert(step, guard);
                None
            }
            Ok(WaitStatus::Refused(blocked)) => Some(blocked),
            Err(WaitEnd::Cancelled) => {
                self.halt(Stop::Cancelled, &mut []);
                return self.call_off(step, Some(queued.into_run()));
            }
            Err(WaitEnd::Failed(problem)) => return self.fail(step, Some(queued.into_run()), problem),
        };
        // Whoever it waited for may have done its work, and its sources may have changed.
        let lacked_a_slot = self.trackers.get(&step).is_some_and(|tracker| tracker.unknown_slot().is_some());
        match (has_waited || lacked_a_slot).then(|| self.trackers.remove(&step)).flatten() {
            Some(tracker) => {
                self.start_judging(step, tracker, Some((queued.into_run(), refusal)), self.job.is_some())
            }
            None => self.after_wait(step, queued.into_run(), refusal),
        }
    }

    fn after_wait(&mut self, step: usize, run: Run, refusal: Option<Blocked>) -> Option<StepStage> {
        if let Some(blocked) = refusal {
            self.trackers.remove(&step);
            return self.end(step, Some(run), StepResult::Ended(Ending::not_admitted(blocked)));
        }
        self.confirm_turns(step);
        if let Some(problem) = self.too_late_for(step) {
            return self.fail(step, Some(run), problem);
        }
        let activity = self.tell_start(step, &run);
        store::add(self.queue, &run);
        match self.launch(step)? {
            Ok(running) => {
                fail_point::reach("spawn");
                self.job_control.after_start();
                self.schedule.note_started(step);
                let started =
                    Started { running, run, activity, told: Moment::now(), unwanted: None, fault: None };
                Some(StepStage::Started(Box::new(started)))
            }
            Err(problem) => self.fail(step, Some(run), problem),
        }
    }

    fn too_late_for(&self, step: usize) -> Option<Problem> {
        let (label, cause) = (&self.plan.steps[step].label, &self.lost_turn(step)?.cause);
        Some(Problem::new(format!("`{label}` is not started, since its turn is lost: {cause}")))
    }

    /// Those of its services, its owners and itself, as far as they are granted. The nearest wins.
    fn slots_of(&self, step: usize) -> Slots {
        let owners: Vec<usize> = self.plan.owners_of(step).collect();
        let lenders = self.plan.steps[step].links.services.iter().chain(owners.iter().rev()).chain([&step]);
        lenders.filter_map(|lender| self.guards.get(lender)).flat_map(JointGuard::slots).collect()
    }

    fn launch(&mut self, index: usize) -> Option<Result<Running>> {
        let step = &self.plan.steps[index];
        let (invocation, guard) = (step.invocation.as_ref()?, self.guards.get(&index)?);
        let mut owners: Vec<&JointGuard> =
            self.plan.owners_of(index).filter_map(|owner| self.guards.get(&owner)).collect();
        owners.reverse();
        let launch = Launch {
            step,
            invocation,
            guard,
            slots: self.slots_of(index),
            owners,
            services: step.links.services.iter().filter_map(|service| self.guards.get(service)).collect(),
            called_from: &self.plan.called_from,
            surface: self.observer.surface(),
            has_stdin: self.job.is_none_or(|job| job.has_stdin),
            repeats_last_lines: self.observer.repeats_last_lines(),
            is_quiet: self.observer.is_quiet(),
        };
        let mut start = || {
            let taken_over =
                step.shared_target.as_ref().map(|target| target.take_over(self.queue, guard.id()));
            if let Some(warning) = taken_over.transpose()?.flatten() {
                self.observer.notify(Event::Warning(&warning));
            }
            self.trackers.get_mut(&index).map(|tracker| tracker.begin()).transpose()?;
            self.job_control.before_start();
            Running::start(self.queue, &launch)
        };
        Some(start())
    }
}
