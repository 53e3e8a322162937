//! Whether an earlier job can answer for a new one. Any doubt makes a new run, since a stale answer
//! is a false pass.

/// How a checkout stands to what it was when a job started.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum CheckoutState {
    Unchanged,
    Changed,
    Unknown,
}

/// A job that was asked to do the very same.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum MatchingJob {
    /// It has read nothing yet.
    InLine,
    Running(CheckoutState),
    /// Its command lives, with no supervisor to record a result.
    Orphaned(CheckoutState),
    /// It has a verdict that nobody has had.
    Unheard(CheckoutState),
    Over,
}

/// A job that has ended, as `wait --all` finds it.
pub(crate) struct EndedJob {
    /// Its command ran to an end of its own.
    pub(crate) has_verdict: bool,
    pub(crate) result_delivered: bool,
    /// The same work has been submitted since.
    pub(crate) was_repeated: bool,
}

impl MatchingJob {
    /// Whether `--share` takes its result.
    pub(crate) fn answers(self) -> bool {
        matches!(
            self,
            Self::InLine | Self::Running(CheckoutState::Unchanged) | Self::Unheard(CheckoutState::Unchanged)
        )
    }

    /// Whether `--durable` must not start a second, which could repeat its effects. One that works on
    /// other code does other work.
    pub(crate) fn forbids_a_retry(self) -> bool {
        matches!(self, Self::Running(state) | Self::Orphaned(state) if state != CheckoutState::Changed)
    }
}

impl EndedJob {
    /// Whether its result is still news. The `checkout` is looked at only if that decides.
    pub(crate) fn still_counts(&self, checkout: impl FnOnce() -> CheckoutState) -> bool {
        match (self.result_delivered, self.was_repeated) {
            (false, false) => true,
            (true, true) => false,
            _ => self.has_verdict && checkout() != CheckoutState::Changed,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::CheckoutState::{Changed, Unchanged, Unknown};
    use super::*;

    #[test]
    fn a_job_that_has_started_answers_only_for_an_unchanged_checkout() {
        let answers =
            |twin: fn(_) -> MatchingJob| [Unchanged, Changed, Unknown].map(|state| twin(state).answers());
        assert_eq!([MatchingJob::Running, MatchingJob::Unheard].map(answers), [[true, false, false]; 2]);
        assert_eq!(answers(MatchingJob::Orphaned), [false; 3]);
        assert_eq!([MatchingJob::InLine, MatchingJob::Over].map(MatchingJob::answers), [true, false]);
    }

    #[test]
    fn a_result_is_old_news_for_any_two_reasons() {
        for reasons in 0..8_u8 {
            let [result_delivered, was_repeated, has_changed] = [1, 2, 4].map(|bit| reasons & bit != 0);
            let job = EndedJob { has_verdict: true, result_delivered, was_repeated };
            let counts = job.still_counts(|| if has_changed { Changed } else { Unknown });
            assert_eq!(counts, reasons.count_ones() < 2, "{reasons:03b}");
        }
    }
}
