//! The stretches of time in which a command had started and could not work.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::milliseconds;

/// A line of history keeps no more stalls than this.
const MAX_STALLS: usize = 16;
/// Stalls are found by measuring twice a second, so two that lie closer together than this are one.
const MIN_GAP_MS: u64 = 250;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Stall {
    /// How long after the command's start it began.
    pub(crate) after_ms: u64,
    pub(crate) length_ms: u64,
    pub(crate) cause: StallCause,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum StallCause {
    Paused,
    /// None of the command's compilers was allowed to run. An unknown cause is read as this too.
    #[serde(other)]
    HeldBack,
}

/// The stalls of one command, in order. Joining two of them moves the later one, so the total stays exact.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Stalls(Vec<Stall>);

impl Stall {
    pub(crate) fn end_ms(self) -> u64 {
        self.after_ms.saturating_add(self.length_ms)
    }
}

impl Stalls {
    /// Adds a stall that ended at `end`, which counts from the command's start.
    pub(crate) fn add(&mut self, cause: StallCause, length: Duration, end: Duration) {
        if length.is_zero() {
            return;
        }
        let after_ms =
            milliseconds(end.saturating_sub(length)).max(self.0.last().map_or(0, |last| last.end_ms()));
        self.0.push(Stall { after_ms, length_ms: milliseconds(length), cause });

        let gap_before = |index: usize| self.0[index].after_ms.saturating_sub(self.0[index - 1].end_ms());
        let joinable = (1..self.0.len()).filter(|&index| self.0[index].cause == self.0[index - 1].cause);
        match joinable.min_by_key(|&index| gap_before(index)) {
            Some(index) if gap_before(index) < MIN_GAP_MS || self.0.len() > MAX_STALLS => {
                let later = self.0.remove(index);
                self.0[index - 1].length_ms = self.0[index - 1].length_ms.saturating_add(later.length_ms);
            }
            _ => {}
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = Stall> {
        self.0.iter().copied()
    }
}

#[cfg(test)]
mod tests {
    use super::StallCause::{HeldBack, Paused};
    use super::*;

    fn spans(added: &[(StallCause, u64, u64)]) -> Vec<(u64, u64)> {
        let mut stalls = Stalls::default();
        for &(cause, length, end) in added {
            stalls.add(cause, Duration::from_millis(length), Duration::from_millis(end));
        }
        stalls.iter().map(|stall| (stall.after_ms, stall.end_ms())).collect()
    }

    #[test]
    fn measurements_of_one_wait_become_one_stall() {
        let added =
            [(HeldBack, 400, 1000), (HeldBack, 500, 1510), (Paused, 500, 2010), (HeldBack, 300, 5000)];
        assert_eq!(spans(&added), [(600, 1500), (1510, 2010), (4700, 5000)]);
    }

    #[test]
    fn many_short_waits_keep_their_total_in_a_bounded_list() {
        let added: Vec<_> = (1..=200).map(|second| (HeldBack, 100, second * 1000)).collect();
        let found = spans(&added);
        assert_eq!(found.len(), MAX_STALLS);
        assert_eq!(found.iter().map(|(start, end)| end - start).sum::<u64>(), 20_000);
        assert!(found.is_sorted_by(|earlier, later| earlier.1 <= later.0));
    }
}
