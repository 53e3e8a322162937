//! A step in line, and the record of its wait.

use std::time::Duration;

use crate::model::{HistoryKey, Moment, Points, Result, Run};
use crate::plan::Step;
use crate::policy;
use crate::queue::WaitStatus;
use crate::team::{JointGuard, JointWaiter, WaitEnd};

pub(super) struct Queued {
    pub(super) waiter: JointWaiter,
    pub(super) run: Run,
    /// Its ticket has the time at which its whole run began.
    arrived: Moment,
    looked: Moment,
}

impl Queued {
    pub(super) fn new(waiter: JointWaiter, step: &Step, subject: HistoryKey) -> Self {
        let ticket = waiter.ticket();
        let run = Run {
            id: ticket.id().to_string(),
            label: ticket.owner.label.clone(),
            step: step.name.clone(),
            part_of: ticket
                .owner
                .names
                .iter()
                .filter(|&name| Some(name) != step.name.as_ref())
                .cloned()
                .collect(),
            cwd: ticket.owner.cwd.clone().unwrap_or_default(),
            provenance: ticket.owner.provenance.clone(),
            job: ticket.owner.job,
            resources: step.needs.iter().map(|need| need.name().to_owned()).collect(),
            queued: ticket.owner.since,
            granted: false,
            rank: Points::default(),
            blocked: None,
            waited_ms: 0,
            paced_ms: 0,
            waited_for_ms: Default::default(),
            ran_ms: None,
            cpu_ms: None,
            peak_bytes: None,
            compiled: None,
            subject: Some(subject),
            budgets: Vec::new(),
            ending: None,
        };
        let arrived = Moment::now();
        Self { arrived, looked: arrived, waiter, run }
    }

    /// Only the front of a line is woken when the holder changes, so a look is also due every `refresh`.
    pub(super) fn advance(
        &mut self,
        woken: bool,
        refresh: Duration,
    ) -> Result<WaitStatus<JointGuard>, WaitEnd> {
        let turn = self.waiter.advance(woken || self.looked.elapsed() >= refresh)?;
        if !matches!(turn, WaitStatus::Asleep) {
            self.record_wait();
        }
        match &turn {
            WaitStatus::Granted(_) => self.run.granted = true,
            WaitStatus::Waiting(wait) => self.run.blocked = Some(wait.blocked.clone()),
            WaitStatus::Refused(blocked) => self.run.blocked = Some(blocked.clone()),
            WaitStatus::Asleep => {}
        }
        Ok(turn)
    }

    /// Leaves the line, if it is still in it.
    pub(super) fn into_run(mut self) -> Run {
        self.record_wait();
        self.run
    }

    /// Adds the time since the last look to the wait for the resource that was short.
    fn record_wait(&mut self) {
        let name = self.waiter.ticket().name;
        let waited_ms = milliseconds(self.arrived.elapsed());
        if let Some(blocked) = &self.run.blocked {
            *self.run.waited_for_ms.entry(blocked.resource().to_owned()).or_default() +=
                waited_ms - self.run.waited_ms;
        }
        let rank = policy::rank(&name, Moment::now());
        self.run.id = name.id.to_string();
        self.run.rank = Points { priority: rank.priority, aged: rank.aged };
        (self.run.waited_ms, self.looked) = (waited_ms, Moment::now());
    }
}

pub(super) fn milliseconds(length: Duration) -> u64 {
    u64::try_from(length.as_millis()).unwrap_or(u64::MAX)
}
