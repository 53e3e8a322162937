//! Estimates of when a wait or a run will end, made from past runs. Work that has never run gets no
//! estimate.

use std::cell::RefCell;
use std::collections::HashMap;
use std::time::Duration;

use jiff::Timestamp;

use super::past_runs;
use crate::model::{Activity, HistoryKey, Party, Ticket, Wait, between};
use crate::policy::RunHistory;
use crate::queue::Queue;

/// Further back in the queue than this, an estimate is not worth the cost of reading all the tickets ahead.
const MAX_PLACE: usize = 32;

/// Makes estimates, and reads the history of each step only once.
pub(crate) struct Forecast<'a> {
    queue: &'a Queue,
    /// The past runs of each label and folder that has been asked about.
    cache: RefCell<HashMap<(String, String), (HistoryKey, RunHistory)>>,
}

impl<'a> Forecast<'a> {
    pub(crate) fn new(queue: &'a Queue) -> Self {
        Self { queue, cache: RefCell::default() }
    }

    /// When a wait or a run that began in `cwd` is likely to end.
    pub(crate) fn end_of(&self, activity: &Activity, cwd: &str) -> Option<Timestamp> {
        match activity.wait() {
            Some(wait) => self.start_of(&activity.ticket, wait),
            None => {
                let began = activity.since.checked_add(activity.held_back).ok()?;
                began.checked_add(self.usual_length(&activity.label, cwd, Some(began))?).ok()
            }
        }
    }

    fn start_of(&self, ticket: &str, wait: &Wait) -> Option<Timestamp> {
        let usual_length = |Ticket { owner, grant, .. }: &Ticket| {
            self.usual_length(&owner.label, owner.cwd.as_deref()?, grant.as_ref().map(|grant| grant.since))
        };
        let is_known = |holder: &Party| {
            holder
                .cwd
                .as_ref()
                .and_then(|cwd| self.usual_length(&holder.label, cwd, Some(holder.since)))
                .is_some()
        };
        if wait.blocked.known_end().is_some()
            || wait.position > MAX_PLACE
            || !wait.blocked.holders().iter().all(is_known)
        {
            return wait.blocked.known_end();
        }
        self.queue.expected_start(ticket.parse().ok()?, usual_length).ok()?
    }

    fn usual_length(&self, label: &str, cwd: &str, began: Option<Timestamp>) -> Option<Duration> {
        self.length_after(label, cwd, began.map_or(Duration::ZERO, |began| between(began, Timestamp::now())))
    }

    /// How long a run in `cwd` is likely to take in all, given that it has worked for `so_far`.
    pub(crate) fn length_after(&self, label: &str, cwd: &str, so_far: Duration) -> Option<Duration> {
        let mut cache = self.cache.borrow_mut();
        let (key, past) = cache.entry((label.to_owned(), cwd.to_owned())).or_insert_with(|| {
            let key = past_runs::history_key_at(cwd.as_ref());
            let past = past_runs::of_step(self.queue, label, &key);
            (key, past)
        });
        past.usual_length(key, so_far)
    }
}
