//! The stages in which a step's files are read: to tell whether it is up to date, and to write its stamp.

use std::time::Duration;

use super::context::{StepContext, StepEvent};
use super::stage::{Checking, FinishedWait, Stage};
use super::step_run::StepRun;
use crate::exec::event::{Event, StepReport, StepResult};
use crate::exec::schedule::StepVerdict;
use crate::exec::task::Task;
use crate::files::up_to_date::UpToDateCheck;
use crate::model::{Problem, Staleness};
use crate::policy::RunEnd;

impl StepRun<'_> {
    pub(super) fn start_check(
        &mut self,
        mut check: Box<UpToDateCheck>,
        wait: Option<FinishedWait>,
        context: &mut StepContext,
    ) -> Stage {
        check.set_lanes(&context.related.variables(self.slot.guard()));
        let task = Task::spawn(move || {
            let result = check.evaluate();
            if result.is_ok() {
                check.save_hashes();
            }
            (check, result)
        });
        let began_while_joinable = context.run.is_joinable();
        match task {
            Ok(task) => Stage::Checking(Box::new(Checking { task, wait, began_while_joinable })),
            Err(cause) => self.fail(cannot_read_files(&cause), wait.map(|wait| wait.record), context),
        }
    }

    pub(super) fn finish_check(&mut self, checking: Box<Checking>, context: &mut StepContext) -> Stage {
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
        let waited = Duration::from_millis(wait.map_or(0, |wait| wait.record.waited_ms));
        self.report(StepReport { waited, ..StepReport::new(self.index, StepResult::UpToDate) }, None, context)
    }

    pub(super) fn await_baseline(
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

    pub(super) fn finish_stamp(
        &mut self,
        task: Task<Result<(), Staleness>>,
        context: &mut StepContext,
    ) -> Stage {
        match task.take_result() {
            Some(Err(cause)) => {
                context.run.observer.notify(Event::NotStamped { step: self.index, cause: &cause })
            }
            None if context.run.stop().is_none() => return Stage::Stamping(task),
            Some(Ok(())) | None => {}
        }
        self.done(StepVerdict::Passed)
    }
}

pub(super) fn cannot_read_files(cause: &std::io::Error) -> Problem {
    Problem::new(format!("cannot start to read a step's files: {cause}"))
}
