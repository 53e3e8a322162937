//! A step's way from the end of its command: its output, its report, its clean-up, its stamp, and its slot.

use std::time::Duration;

use super::active::{Active, Draining, StepStage};
use super::errand::FileScan;
use super::event::{Event, StepReport, StepResult};
use super::runner::{Outgoing, PATIENCE, Runner};
use super::schedule::Standing;
use crate::files::up_to_date::UpToDateCheck;
use crate::history::store;
use crate::model::{Ending, Moment, Outcome, Problem, Run};
use crate::policy::RunEnd;
use crate::sys::fail_point;
use crate::sys::stdio::Author;

/// How long a slot is kept while the next steps' files are read.
const LONGEST_HAND_OVER: Duration = Duration::from_secs(2);

impl Runner<'_> {
    /// Whether something is yet to be done in the step's slot once its command is over.
    pub(super) fn must_hold(&self, step: usize) -> bool {
        let step = &self.plan.steps[step];
        !step.links.clean_up.is_empty() || !step.users().is_empty() || step.tracked.is_some()
    }

    pub(super) fn deliver(&mut self, step: usize, mut draining: Box<Draining>) -> Option<StepStage> {
        let was_ended =
            !matches!(&draining.result, StepResult::Ended(ending) if ending.outcome != Outcome::Overran);
        if self.stop.is_some() || was_ended {
            self.gave_up_at = Some(*draining.gives_up_at.get_or_insert(Moment::now() + PATIENCE));
        }
        let is_patient = draining.gives_up_at.is_none_or(|moment| Moment::now() < moment);
        if is_patient && self.outbox.holds(Author::Step(step)) {
            if !self.must_hold(step) {
                self.release(step, Some(&mut draining.run));
            }
            return Some(StepStage::Draining(draining));
        }
        let Draining { run, mut result, .. } = *draining;
        if let Err(cause) = self.outbox.close(Author::Step(step))
            && !matches!(result, StepResult::CutShort(_))
        {
            result = StepResult::Ended(result.ending().with_lost_output(&cause.to_string()));
        }
        fail_point::reach("record");
        self.end(step, Some(run), result)
    }

    pub(super) fn end(&mut self, step: usize, run: Option<Run>, result: StepResult) -> Option<StepStage> {
        self.close(StepReport::new(step, result), run)
    }

    /// For a step whose command never started.
    pub(super) fn fail(&mut self, step: usize, mut run: Option<Run>, problem: Problem) -> Option<StepStage> {
        self.refund(step, run.as_mut());
        let result = StepResult::Ended(Ending::not_started(&problem.message));
        self.close(StepReport { problem: Some(problem), ..StepReport::new(step, result) }, run)
    }

    pub(super) fn close(&mut self, mut report: StepReport, mut run: Option<Run>) -> Option<StepStage> {
        let step = report.step;
        if let Some(run) = &mut run {
            (report.waited, report.ran) =
                (Duration::from_millis(run.waited_ms), run.ran_ms.map(Duration::from_millis));
            run.ending = Some(report.result.ending());
            // A run has one last line in history, and its costs are known only once it is released.
            if !(self.guards.contains_key(&step) && self.plan.steps[step].spends()) {
                store::add(self.queue, run);
            }
        }
        if report.ran.is_none() {
            self.trackers.remove(&step);
        }
        if report.result.failure().is_some() {
            self.schedule.note_failure();
        }
        let has_passed = report.result.ending().is_success();
        self.schedule.note_ended(step, if has_passed { Standing::Passed } else { Standing::Unsuccessful });
        self.report(report);
        self.hold(step, run.map(Box::new))
    }

    pub(super) fn report(&mut self, report: StepReport) {
        self.observer.notify(Event::Ended(&report));
        self.reports.push(report);
    }

    pub(super) fn hold(&mut self, step: usize, run: Option<Box<Run>>) -> Option<StepStage> {
        let Some(standing) = self.schedule.result(step) else { return Some(StepStage::Holding(run)) };
        match self.trackers.remove(&step) {
            // A command may exit with 0 when it is interrupted.
            Some(tracker) if standing == Standing::Passed && self.stop.is_none() => {
                match FileScan::start(tracker, UpToDateCheck::record) {
                    Ok(errand) => return Some(StepStage::Recording(errand, run)),
                    Err(problem) => self.observer.notify(Event::Warning(&problem)),
                }
            }
            Some(_) | None => {}
        }
        self.leave(step, run, standing)
    }

    pub(super) fn record(
        &mut self,
        step: usize,
        errand: FileScan,
        run: Option<Box<Run>>,
    ) -> Option<StepStage> {
        if errand.is_done() {
            errand
                .finish()
                .1
                .unwrap_or_else(|cause| self.observer.notify(Event::Unrecorded { step, cause: &cause }));
        } else if self.stop.is_none() {
            return Some(StepStage::Recording(errand, run));
        }
        self.leave(step, run, Standing::Passed)
    }

    fn leave(&mut self, step: usize, run: Option<Box<Run>>, standing: Standing) -> Option<StepStage> {
        self.schedule.note_over(step, standing);
        if self.guards.contains_key(&step) {
            self.leaving.push(Outgoing { step, run, at_the_latest: Moment::now() + LONGEST_HAND_OVER });
        }
        None
    }

    /// Frees the slots of the steps that are over, unless some step is about to join the line.
    pub(super) fn hand_over(&mut self, active: &[Active]) {
        let is_about_to_join =
            |one: &Active| matches!(&one.stage, StepStage::Judging(judging) if judging.after_wait.is_none());
        let is_late = self.leaving.first().is_some_and(|leaving| leaving.at_the_latest <= Moment::now());
        if is_late || !active.iter().any(is_about_to_join) {
            self.release_leaving();
        }
    }

    pub(super) fn release_leaving(&mut self) {
        for Outgoing { step, mut run, .. } in std::mem::take(&mut self.leaving) {
            self.release(step, run.as_deref_mut());
            if let Some(run) = run.filter(|_| self.plan.steps[step].spends()) {
                store::add(self.queue, &run);
            }
        }
    }

    pub(super) fn release(&mut self, step: usize, run: Option<&mut Run>) {
        self.let_go(step, run, RunEnd::Ran);
    }

    pub(super) fn refund(&mut self, step: usize, run: Option<&mut Run>) {
        self.let_go(step, run, RunEnd::NeverStarted);
    }

    fn let_go(&mut self, step: usize, run: Option<&mut Run>, end: RunEnd) {
        let Some((debits, problems)) = self.guards.remove(&step).map(|guard| guard.release(end)) else {
            return;
        };
        problems.iter().for_each(|problem| self.observer.notify(Event::Warning(problem)));
        let Some(run) = run else { return };
        for debit in debits {
            if debit.beyond_tolerance {
                self.observer.notify(Event::Drifted { step, debit: &debit });
            }
            run.budgets.push(debit.into());
        }
    }
}
