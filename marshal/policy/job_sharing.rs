//! Decides whether an earlier job's result can stand in for a new run.
//!
//! Any doubt leads to a new run, because a stale result would be a false pass.

/// Whether a checkout's files have changed since a job started.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum CheckoutState {
    Unchanged,
    Changed,
    Unknown,
}

/// The state of an earlier job that was asked to do exactly the same work.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum MatchingJob {
    /// The job is still in the queue, so it has read no file yet.
    Queued,
    Running(CheckoutState),
    /// The job's command is alive, but has no supervisor to record its result.
    Orphaned(CheckoutState),
    /// The job has ended, and its result has not been delivered to anyone.
    ResultUndelivered(CheckoutState),
    /// The job has ended, and has no undelivered result.
    Ended,
}

/// A job that has ended, as `wait --all` finds it.
pub(crate) struct EndedJob {
    /// Whether the command ran to an end of its own, so that the result says something about the work.
    pub(crate) reflects_the_work: bool,
    pub(crate) result_delivered: bool,
    /// Whether the same work has been submitted again since.
    pub(crate) was_repeated: bool,
}

impl MatchingJob {
    /// Returns whether `--share` may use this job's result.
    pub(crate) fn can_share_result(self) -> bool {
        matches!(
            self,
            Self::Queued
                | Self::Running(CheckoutState::Unchanged)
                | Self::ResultUndelivered(CheckoutState::Unchanged)
        )
    }

    /// Returns whether `--durable` must not start a second job, which could repeat this one's effects. A
    /// job that works on different code does different work, and forbids nothing.
    pub(crate) fn forbids_a_retry(self) -> bool {
        matches!(self, Self::Running(state) | Self::Orphaned(state) if state != CheckoutState::Changed)
    }
}

impl EndedJob {
    /// Returns whether `wait --all` should still report the job's result.
    ///
    /// A result is out of date once two of these are true: it was delivered, the work was repeated, and the
    /// checkout has changed. Without a verdict, one is enough. `checkout` reads files, so it is called only
    /// if it decides the answer.
    pub(crate) fn should_report(&self, checkout: impl FnOnce() -> CheckoutState) -> bool {
        match (self.result_delivered, self.was_repeated) {
            (false, false) => true,
            (true, true) => false,
            _ => self.reflects_the_work && checkout() != CheckoutState::Changed,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::CheckoutState::{Changed, Unchanged, Unknown};
    use super::*;

    #[test]
    fn a_job_that_has_started_answers_only_for_an_unchanged_checkout() {
        let answers = |job: fn(_) -> MatchingJob| {
            [Unchanged, Changed, Unknown].map(|state| job(state).can_share_result())
        };
        assert_eq!(
            [MatchingJob::Running, MatchingJob::ResultUndelivered].map(answers),
            [[true, false, false]; 2]
        );
        assert_eq!(answers(MatchingJob::Orphaned), [false; 3]);
        assert_eq!(
            [MatchingJob::Queued, MatchingJob::Ended].map(MatchingJob::can_share_result),
            [true, false]
        );
    }

    #[test]
    fn a_result_is_out_of_date_for_any_two_reasons() {
        for reasons in 0..8_u8 {
            let [result_delivered, was_repeated, has_changed] = [1, 2, 4].map(|bit| reasons & bit != 0);
            let job = EndedJob { reflects_the_work: true, result_delivered, was_repeated };
            let counts = job.should_report(|| if has_changed { Changed } else { Unknown });
            assert_eq!(counts, reasons.count_ones() < 2, "{reasons:03b}");
        }
    }
}
