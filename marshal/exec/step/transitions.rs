//! The state machine of one step, up to the end of its command.
//!
//! Each private method handles one [`Stage`] and returns the next. Where the next stage has nothing to wait
//! for, the method calls its handler directly. They are in the order that a step goes through them.

use std::time::Duration;

use super::checking::{self, Checking, FinishedWait};
use super::context::{StepContext, StepEvent};
use super::draining::Draining;
use super::leases;
use super::queued::Queued;
use super::retrying::{RetryState, Retrying};
use super::running::{AttemptEnd, Running, needs_slot_after_command};
use super::stage::Stage;
use super::starting::{self, Starting};
use super::step_run::StepRun;
use super::target_folders;
use crate::exec::event::{Event, StepReport, StepResult};
use crate::exec::schedule::{Leaving, Milestones, Unwanted};
use crate::exec::service_reuse::ReusedService;
use crate::exec::task::Task;
use crate::files::up_to_date::UpToDateCheck;
use crate::history::savings::{self, SavingKind};
use crate::model::{Ending, Fault, Problem, RunRecord, WaitReason};
use crate::policy::RunEnd;
use crate::queue::WaitStatus;
use crate::sys::fail_point;
use crate::team::WaitError;

impl StepRun<'_> {
    pub(crate) fn begin(&mut self, context: &mut StepContext) {
        self.stage = match self.step.narrowing.as_ref().and_then(|narrowing| narrowing.recheck.clone()) {
            Some(known) => match checking::spawn(move || known.why_outdated()) {
                Ok(task) => Stage::Rechecking(task),
                Err(problem) => self.fail(problem, None, context),
            },
            None => self.begin_as_planned(context),
        };
    }

    /// Ends the step as not admitted, without its ever joining the queue.
    pub(crate) fn refuse(&mut self, reason: WaitReason, context: &mut StepContext) {
        let mut record =
            Queued::new(self.index, context).ok().map(|queued| self.leave_queue(*queued, context));
        if let Some(record) = &mut record {
            record.blocked = Some(reason.clone());
        }
        self.stage = self.end(StepResult::Ended(Ending::not_admitted(reason)), record, context);
    }

    /// Does whatever the step can do without waiting.
    pub(crate) fn advance(&mut self, context: &mut StepContext) {
        self.slot.advance(context.run);
        self.write_history_if_complete(context.run);
        self.stage = match std::mem::replace(&mut self.stage, Stage::New) {
            Stage::Rechecking(task) => self.finish_recheck(task, context),
            Stage::Checking(checking) => self.finish_check(checking, context),
            Stage::AwaitingBaseline(check, wait) => self.await_baseline(check, wait, context),
            Stage::Joining(queued) => self.join(queued, context),
            Stage::Queued(queued) => self.wait(queued, context),
            Stage::Reusing(service) => self.reuse(service, context),
            Stage::Starting(starting) => self.start(starting, context),
            Stage::Running(running) => self.watch(running, context),
            Stage::Retrying(retrying) => self.retry(retrying, context),
            Stage::Draining(draining) => self.drain(draining, context),
            Stage::Holding(verdict) => self.hold(verdict, context),
            Stage::Stamping(task) => self.finish_stamp(task, context),
            idle @ (Stage::New | Stage::HandingOver { .. } | Stage::Done(_)) => idle,
        };
        self.is_woken = false;
    }

    /// Frees the slot of a step that is handing over.
    pub(crate) fn hand_over(&mut self, context: &mut StepContext) {
        if let Stage::HandingOver { verdict, .. } = self.stage {
            self.slot.release(RunEnd::Ran, context.run);
            self.write_history_if_complete(context.run);
            self.stage = Stage::Done(verdict);
        }
    }

    fn finish_recheck(&mut self, task: Task<Option<String>>, context: &mut StepContext) -> Stage {
        if self.is_called_off(context.schedule) {
            return self.call_off(None, context);
        }
        match task.take_result() {
            None => Stage::Rechecking(task),
            Some(None) => self.begin_as_planned(context),
            // The step's recipe is that of the narrowed command, so the whole one is neither skipped nor stamped.
            Some(Some(cause)) => {
                context.run.widened.insert(self.index);
                context.run.observer.notify(Event::Widened { step: self.index, cause: &cause });
                self.enqueue(context)
            }
        }
    }

    fn begin_as_planned(&mut self, context: &mut StepContext) -> Stage {
        if self.step.is_unaffected() {
            return self.end(StepResult::Unaffected, None, context);
        }
        match context.run.plan.up_to_date_check(self.index, context.run.queue) {
            Some(check) => self.start_check(Box::new(check), None, context),
            None => match self.join_running_service(context) {
                Some(service) => self.begin_reusing(service, context),
                None => self.enqueue(context),
            },
        }
    }

    fn start_check(
        &mut self,
        mut check: Box<UpToDateCheck>,
        wait: Option<FinishedWait>,
        context: &mut StepContext,
    ) -> Stage {
        check.set_lanes(&context.related.variables(self.slot.guard()));
        let began_while_joinable = context.run.is_joinable();
        match checking::spawn_check(check) {
            Ok(task) => Stage::Checking(Box::new(Checking { task, wait, began_while_joinable })),
            Err(problem) => self.fail(problem, wait.map(|wait| wait.record), context),
        }
    }

    fn finish_check(&mut self, checking: Box<Checking>, context: &mut StepContext) -> Stage {
        if self.is_called_off(context.schedule) {
            return self.call_off(checking.wait.map(|wait| wait.record), context);
        }
        let Some((check, result)) = checking.task.take_result() else { return Stage::Checking(checking) };
        let Checking { wait, began_while_joinable, .. } = *checking;
        if let Err(reason) = result {
            tracing::debug!(step = self.step.name, ?reason, "the step is not up to date");
            self.check = Some(check);
            return match wait {
                None => self.enqueue(context),
                Some(wait) => self.after_wait(wait, context),
            };
        }
        if began_while_joinable {
            return self.await_baseline(check, wait, context);
        }
        tracing::debug!(step = self.step.name, "the step is up to date");
        self.slot.release(RunEnd::NeverStarted, context.run);
        savings::add(context.run.queue, SavingKind::SkippedStep, &self.step.needs);
        let waited = Duration::from_millis(wait.map_or(0, |wait| wait.record.waited_ms));
        self.report(StepReport { waited, ..StepReport::new(self.index, StepResult::UpToDate) }, None, context)
    }

    fn await_baseline(
        &mut self,
        check: Box<UpToDateCheck>,
        wait: Option<FinishedWait>,
        context: &mut StepContext,
    ) -> Stage {
        if self.is_called_off(context.schedule) {
            return self.call_off(wait.map(|wait| wait.record), context);
        }
        if context.run.is_joinable() {
            context.events.push(StepEvent::NeedsBaseline);
            return Stage::AwaitingBaseline(check, wait);
        }
        self.start_check(check, wait, context)
    }

    fn enqueue(&mut self, context: &mut StepContext) -> Stage {
        let mut queued = match Queued::new(self.index, context) {
            Ok(queued) => queued,
            Err(problem) => return self.fail(problem, None, context),
        };
        // Joining before the earlier steps have left keeps their slots for this run.
        let leaving = context.schedule.leaving();
        if leaving >= Leaving::LocalQueue {
            queued.waiter.join_local_queue();
        }
        if leaving == Leaving::TeamQueue {
            queued.waiter.join_team_queue();
        }
        self.join(queued, context)
    }

    fn join(&mut self, mut queued: Box<Queued>, context: &mut StepContext) -> Stage {
        queued.waiter.update_join();
        let must_wait = context.schedule.leaving() != Leaving::Nothing || context.run.signals.are_unread();
        if must_wait && !self.is_called_off(context.schedule) {
            return Stage::Joining(queued);
        }
        self.wait(queued, context)
    }

    fn wait(&mut self, mut queued: Box<Queued>, context: &mut StepContext) -> Stage {
        if self.is_called_off(context.schedule) {
            let record = self.leave_queue(*queued, context);
            return self.call_off(Some(record), context);
        }
        if let Some(problem) = self.lost_lease(context) {
            let record = self.leave_queue(*queued, context);
            return self.fail(problem, Some(record), context);
        }
        if let Some(service) = self.join_running_service(context) {
            self.leave_queue(*queued, context);
            return self.begin_reusing(service, context);
        }
        // Each waiter may wait a moment for the queue's lock, and a signal must not wait for them all.
        if context.run.signals.are_unread() {
            return Stage::Queued(queued);
        }
        let has_waited = queued.has_been_blocked();
        let refusal = match queued.advance(self.is_woken, context.run) {
            Ok(WaitStatus::Asleep | WaitStatus::Waiting(_)) => return Stage::Queued(queued),
            Ok(WaitStatus::Granted(guard)) => {
                self.slot.hold(guard);
                None
            }
            Ok(WaitStatus::Refused(reason)) => Some(Box::new(reason)),
            Err(WaitError::Cancelled) => {
                context.events.push(StepEvent::Cancelled);
                let record = self.leave_queue(*queued, context);
                return self.end(StepResult::Ended(Ending::CANCELLED), Some(record), context);
            }
            Err(WaitError::Failed(problem)) => {
                let record = self.leave_queue(*queued, context);
                return self.fail(problem, Some(record), context);
            }
        };
        let wait = FinishedWait { record: self.leave_queue(*queued, context), refusal };
        // A step that names its lane could not be found up to date before it had one.
        match self.check.take_if(|check| has_waited || check.unknown_lane().is_some()) {
            Some(check) => self.start_check(check, Some(wait), context),
            None => self.after_wait(wait, context),
        }
    }

    fn join_running_service(&self, context: &StepContext) -> Option<Box<ReusedService>> {
        ReusedService::join(context.run.queue, self.step.reuse_key()?).map(Box::new)
    }

    fn begin_reusing(&mut self, service: Box<ReusedService>, context: &mut StepContext) -> Stage {
        tracing::debug!(step = self.step.name, owner = %service.service.ticket, "reusing a service");
        self.milestones = Milestones { is_ready: true, is_reused: true, ..self.milestones };
        context.run.observer.notify(Event::Reusing { step: self.index, owner: &service.service.run });
        Stage::Reusing(service)
    }

    fn reuse(&mut self, service: Box<ReusedService>, context: &mut StepContext) -> Stage {
        if context.schedule.unwanted(self.index) == Some(Unwanted::Unused) {
            self.end(StepResult::Reused, None, context)
        } else if service.is_up() {
            Stage::Reusing(service)
        } else {
            let fault = Fault::service_down("the service ended while it was needed");
            self.end(StepResult::Ended(Ending::failed(fault)), None, context)
        }
    }

    fn leave_queue(&mut self, queued: Queued, context: &mut StepContext) -> Box<RunRecord> {
        let (record, departure) = queued.finish();
        self.slot.depart(departure, context.run);
        record
    }

    fn after_wait(
        &mut self,
        FinishedWait { record, refusal }: FinishedWait,
        context: &mut StepContext,
    ) -> Stage {
        match refusal {
            Some(reason) => self.end(StepResult::Ended(Ending::not_admitted(*reason)), Some(record), context),
            None => self.start(Starting::new(record), context),
        }
    }

    fn start(&mut self, mut starting: Box<Starting>, context: &mut StepContext) -> Stage {
        if self.is_called_off(context.schedule) {
            return self.call_off(Some(starting.record), context);
        }
        if context.run.is_joinable() {
            context.events.push(StepEvent::NeedsBaseline);
            return Stage::Starting(starting);
        }
        if !context.schedule.may_start(self.index) || context.run.is_paused() {
            return Stage::Starting(Starting::new(starting.record));
        }
        if self.step.is_clean_up() && starting::has_lost_its_folder(self.step, context.run.plan) {
            self.slot.release(RunEnd::NeverStarted, context.run);
            return self.end(StepResult::FolderGone, Some(starting.record), context);
        }
        let Some(guard) = self.slot.guard() else {
            return self.fail(
                Problem::new("the step no longer has its slot"),
                Some(starting.record),
                context,
            );
        };
        match starting.finds_no_stranger(self.index, guard, context) {
            Ok(true) if starting.lease_check.is_complete(&self.slot, context) => {}
            Ok(_) => return Stage::Starting(starting),
            Err(problem) => return self.fail(problem, Some(starting.record), context),
        }
        if let Some(problem) = self.lost_lease(context) {
            return self.fail(problem, Some(starting.record), context);
        }
        match Running::start(self.index, starting.record, guard, self.check.as_deref_mut(), context) {
            Ok(running) => {
                tracing::debug!(step = self.step.name, pid = %running.command.pid(), "started the command");
                self.milestones.has_started = true;
                target_folders::free_if_interactive(self.step, &mut self.slot, context.run);
                Stage::Running(running)
            }
            Err((record, problem)) => self.fail(*problem, Some(record), context),
        }
    }

    fn lost_lease(&self, context: &StepContext) -> Option<Problem> {
        let cause = leases::first_loss(&self.slot, context)?.cause;
        Some(Problem::new(format!(
            "`{}` is not started, since the run lost its lease: {cause}",
            self.step.label
        )))
    }

    fn watch(&mut self, mut running: Box<Running>, context: &mut StepContext) -> Stage {
        match running.advance(&mut self.slot, &mut self.milestones, context) {
            Some(AttemptEnd::Final(result)) => {
                self.drain(Draining::new(self.index, running.into_record(), result), context)
            }
            Some(AttemptEnd::Retry(ending)) => {
                self.retry(Retrying::new(self.index, running.into_record(), ending), context)
            }
            None => Stage::Running(running),
        }
    }

    fn retry(&mut self, mut retrying: Box<Retrying>, context: &mut StepContext) -> Stage {
        let guard = match retrying.advance(&mut self.slot, context) {
            RetryState::NotYet => return Stage::Retrying(retrying),
            RetryState::Ready => self.slot.guard(),
            RetryState::GivenUp => None,
        };
        let Retrying { mut record, ending, .. } = *retrying;
        if let Some(guard) = guard {
            record.retries += 1;
            let attempt = record.attempts();
            context.run.observer.notify(Event::Retrying { step: self.index, ending: &ending, attempt });
            match Running::start(self.index, record, guard, None, context) {
                Ok(running) => return Stage::Running(running),
                Err((unused, problem)) => {
                    context.run.warn(&problem);
                    record = unused;
                    record.retries -= 1;
                }
            }
        }
        self.drain(Draining::new(self.index, record, StepResult::Ended(ending)), context)
    }

    fn drain(&mut self, mut draining: Box<Draining>, context: &mut StepContext) -> Stage {
        if !draining.is_over(context.run) {
            // A slow reader must not keep other runs waiting.
            if !needs_slot_after_command(self.step) {
                self.slot.release(RunEnd::Ran, context.run);
            }
            return Stage::Draining(draining);
        }
        let (record, result) = draining.finish(context.run);
        fail_point::reach("record");
        self.end(result, Some(record), context)
    }
}
