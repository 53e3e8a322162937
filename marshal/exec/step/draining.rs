//! A step whose command is over, but whose output is not all written. It has not passed until it is.

use std::time::Duration;

use crate::exec::context::{OutputWait, RunContext};
use crate::exec::event::StepResult;
use crate::model::{Fault, Moment, Outcome, RunRecord};
use crate::sys::stdio::Author;

/// How long output waits for a reader once its step or the whole run has been told to end.
pub(crate) const OUTPUT_TIMEOUT: Duration = Duration::from_secs(2);

pub(crate) struct Draining {
    author: Author,
    record: Box<RunRecord>,
    result: StepResult,
    /// A step that nobody has told to end has no deadline, and waits for as long as its reader takes.
    deadline: Option<Moment>,
}

impl Draining {
    pub(super) fn new(step: usize, record: Box<RunRecord>, result: StepResult) -> Box<Self> {
        Box::new(Self { author: Author::Step(step), record, result, deadline: None })
    }

    /// Whether the output is written, or has been given up.
    pub(super) fn is_over(&mut self, run: &mut RunContext) -> bool {
        let ended_by_itself =
            matches!(&self.result, StepResult::Ended(ending) if ending.outcome != Outcome::Overran);
        if run.stop().is_some() || !ended_by_itself {
            self.deadline.get_or_insert(Moment::now() + OUTPUT_TIMEOUT);
        }
        let is_written = !run.outbox.holds(self.author);
        let is_given_up = !is_written && self.deadline.is_some_and(|deadline| deadline <= Moment::now());
        if is_given_up {
            run.output_wait = OutputWait::GivenUp;
        } else if !ended_by_itself && self.result != StepResult::Stopped {
            run.output_wait = run.output_wait.max(OutputWait::Limited);
        }
        is_written || is_given_up
    }

    pub(super) fn wake_at(&self, run: &RunContext) -> Option<Moment> {
        if run.outbox.holds(self.author) { self.deadline } else { Some(Moment::now()) }
    }

    /// Returns the record and the result, which is a failure if any output was lost.
    pub(super) fn finish(self, run: &RunContext) -> (Box<RunRecord>, StepResult) {
        let result = match (run.outbox.close(self.author), self.result) {
            (Ok(()), result) | (Err(_), result @ StepResult::CutShort(_)) => result,
            (Err(cause), result) => {
                StepResult::Ended(result.ending().with_fault(Fault::output_lost(&cause.to_string())))
            }
        };
        (self.record, result)
    }
}
