//! Guesses from past runs, for the bars. With nothing to go on, there is no guess.

use std::cell::OnceCell;
use std::time::Duration;

use jiff::Timestamp;

use crate::job::Activity;
use crate::job::history::{self, Run};
use crate::job::totals::{Projects, median};
use crate::queue::{Blocked, Party, Queue, Wait};

/// Some hundreds of runs, so that a guess costs the same however long the history grows.
const HISTORY_BYTES: u64 = 512 * 1024;
const RUNS_COMPARED: usize = 5;
/// Further back than this, a guess is worth less than reading the line costs.
const FURTHEST_PLACE: usize = 32;

pub(crate) struct Forecast<'a> {
    queue: &'a Queue,
    past: OnceCell<Vec<Run>>,
    projects: Projects,
}

impl<'a> Forecast<'a> {
    pub(crate) fn new(queue: &'a Queue) -> Self {
        Self { queue, past: OnceCell::new(), projects: Projects::default() }
    }

    /// When a wait or a run that began in `cwd` is likely to end.
    pub(crate) fn end_of(&mut self, activity: &Activity, cwd: &str) -> Option<Timestamp> {
        match activity.wait() {
            Some(wait) => self.start_of(&activity.ticket, wait),
            None => activity.since.checked_add(self.typical(&activity.label, cwd)?).ok(),
        }
    }

    /// Each waiter ahead takes the slot that frees first.
    fn start_of(&mut self, ticket: &str, wait: &Wait) -> Option<Timestamp> {
        let holders = match &wait.blocked {
            Blocked::NoCapacity { holders, .. } => holders.as_slice(),
            Blocked::ResourceHeld { by, .. } => std::slice::from_ref(by),
            other => return other.ends(),
        };
        let now = Timestamp::now();
        let end = |holder: &Party| {
            holder.since.checked_add(self.typical_for(holder)?).ok().filter(|end| *end > now)
        };
        let mut frees: Vec<Timestamp> = holders.iter().map(end).collect::<Option<_>>()?;
        if wait.place > FURTHEST_PLACE {
            return None;
        }
        let line = if wait.place > 1 { self.queue.survey().ok()?.waiters } else { Vec::new() };
        for ahead in line.iter().take_while(|waiter| waiter.party.id != ticket) {
            if !ahead.suspended && ahead.needs.iter().any(|need| need.name() == wait.blocked.resource()) {
                let slot = frees.iter_mut().min()?;
                *slot = slot.checked_add(self.typical_for(&ahead.party)?).ok()?;
            }
        }
        frees.into_iter().min()
    }

    fn typical_for(&mut self, party: &Party) -> Option<Duration> {
        self.typical(&party.label, party.cwd.as_deref()?)
    }

    /// The median of the last few successes with this label, in any worktree of the repository.
    fn typical(&mut self, label: &str, cwd: &str) -> Option<Duration> {
        let past = self.past.get_or_init(|| history::recent_successes(self.queue, HISTORY_BYTES));
        let own = self.projects.of(cwd);
        let alike = past.iter().filter(|run| run.label == label && self.projects.of(&run.cwd) == own);
        median(alike.filter_map(|run| run.ran_ms).take(RUNS_COMPARED).collect()).map(Duration::from_millis)
    }
}
