//! Pauses between attempts, for everything that has no descriptor to wait on.
//!
//! This is the only file that sleeps. Code in an event loop asks for [`Backoff::next_pause`] instead, and
//! gives that to its `poll`.

use std::time::Duration;

use super::clock::TimeLimit;

/// A series of pauses that may grow, with an optional limit on the whole wait.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Backoff {
    first: Duration,
    longest: Duration,
    next: Duration,
    growth_percent: u32,
    limit: Option<TimeLimit>,
}

impl Backoff {
    /// Pauses that all have the same length.
    pub(crate) const fn fixed(pause: Duration) -> Self {
        Self::doubling(pause, pause)
    }

    /// Pauses that start at `first`, and double until they reach `longest`.
    pub(crate) const fn doubling(first: Duration, longest: Duration) -> Self {
        Self { first, longest, next: first, growth_percent: 200, limit: None }
    }

    /// Pauses that grow by half each time, which overshoots less when the wait is short.
    pub(crate) const fn gentle(first: Duration, longest: Duration) -> Self {
        Self { growth_percent: 150, ..Self::doubling(first, longest) }
    }

    /// Limits the whole wait to `length`, counted from now.
    pub(crate) fn within(self, length: Duration) -> Self {
        Self { limit: Some(TimeLimit::new(length)), ..self }
    }

    /// Returns the pause before the next attempt, and lengthens the one after it.
    pub(crate) fn next_pause(&mut self) -> Duration {
        let pause = self.next;
        self.next = (pause.saturating_mul(self.growth_percent) / 100).min(self.longest);
        self.limit.map_or(pause, |limit| pause.min(limit.left()))
    }

    /// Goes back to the first pause, as is right after a success.
    pub(crate) fn reset(&mut self) {
        self.next = self.first;
    }

    /// Sleeps until the next attempt. Returns `false` at once if the time limit has run out.
    pub(crate) fn sleep(&mut self) -> bool {
        if self.limit.is_some_and(TimeLimit::is_up) {
            return false;
        }
        std::thread::sleep(self.next_pause());
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn milliseconds(backoff: &mut Backoff) -> [u128; 4] {
        std::array::from_fn(|_| backoff.next_pause().as_millis())
    }

    #[test]
    fn pauses_grow_to_the_longest_and_start_over_after_a_reset() {
        let (first, longest) = (Duration::from_millis(8), Duration::from_millis(20));
        assert_eq!(milliseconds(&mut Backoff::fixed(first)), [8, 8, 8, 8]);
        assert_eq!(milliseconds(&mut Backoff::gentle(first, longest)), [8, 12, 18, 20]);

        let mut doubling = Backoff::doubling(first, longest);
        assert_eq!(milliseconds(&mut doubling), [8, 16, 20, 20]);
        doubling.reset();
        assert_eq!(doubling.next_pause(), first);
    }

    #[test]
    fn no_pause_goes_past_the_limit() {
        let mut backoff = Backoff::fixed(Duration::from_secs(3600)).within(Duration::ZERO);
        assert_eq!(backoff.next_pause(), Duration::ZERO);
        assert!(!backoff.sleep());
    }
}
