//! Estimates from past runs, for the bars. With no such runs, there is no estimate.

use std::cell::OnceCell;
use std::time::Duration;

use jiff::Timestamp;

use super::totals::{Lengths, Projects};
use super::{Activity, history};
use crate::model::{Run, Ticket, Wait};
use crate::queue::Queue;

const RUNS_COMPARED: usize = 5;
/// Further back than this, an estimate is worth less than reading the line costs.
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
    pub(crate) fn end_of(&self, activity: &Activity, cwd: &str) -> Option<Timestamp> {
        match activity.wait() {
            Some(wait) => self.start_of(&activity.ticket, wait),
            None => activity.since.checked_add(self.usual_length(&activity.label, cwd)?).ok(),
        }
    }

    fn start_of(&self, ticket: &str, wait: &Wait) -> Option<Timestamp> {
        if wait.blocked.ends().is_some() || wait.place > FURTHEST_PLACE || self.past().is_empty() {
            return wait.blocked.ends();
        }
        let usual_length =
            |Ticket { owner, .. }: &Ticket| self.usual_length(&owner.label, owner.cwd.as_deref()?);
        self.queue.expected_start(ticket.parse().ok()?, usual_length).ok()?
    }

    fn past(&self) -> &[Run] {
        self.past.get_or_init(|| history::recent(self.queue).into_iter().filter(Run::succeeded).collect())
    }

    /// The median of the last few successes with this label, in any worktree of the repository.
    fn usual_length(&self, label: &str, cwd: &str) -> Option<Duration> {
        let project = self.projects.of(cwd);
        let alike =
            self.past().iter().filter(|run| run.label == label && self.projects.of(&run.cwd) == project);
        let lengths = alike.filter_map(|run| run.ran_ms).take(RUNS_COMPARED);
        lengths.collect::<Lengths>().median().map(Duration::from_millis)
    }
}
