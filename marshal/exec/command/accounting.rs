//! What marshal keeps track of for a running command: its usage, its borrowed CPUs, its `max-run`, and its pauses.

use nix::unistd::Pid;

use super::watchdog::Watchdog;
use crate::model::{Moment, TicketId};
use crate::pace::lending::Borrower;
use crate::pace::usage_monitor::UsageMonitor;
use crate::process::run_limit::RunLimit;
use crate::process::tree::Tree;
use crate::queue::Queue;

/// A method that takes an optional `tree` is given `None` once the command has been reaped.
pub(super) struct Accounting {
    pub(super) ticket: TicketId,
    pub(super) limit: Option<RunLimit>,
    pub(super) watchdog: Option<Watchdog>,
    pub(super) borrower: Option<Borrower>,
    /// This is `None` once the command has ended.
    pub(super) usage_monitor: Option<UsageMonitor>,
    /// When the command was paused, if it is paused now.
    pub(super) paused_at: Option<Moment>,
}

impl Accounting {
    /// Measures the command, and adjusts the CPUs that it is lent. Returns whether the command is still up and
    /// has reached its `max-run`.
    pub(super) fn advance(&mut self, tree: Option<&Tree>, is_up: bool) -> bool {
        if self.is_paused() {
            return false;
        }
        // A fresh measurement may find time for which the command was held back, which does not count.
        let seems_late = self.is_late() && is_up;
        if seems_late || self.usage_monitor.as_ref().is_some_and(|monitor| monitor.wake_at() <= Moment::now())
        {
            self.measure(tree);
        }
        if let (Some(limit), Some(watchdog)) = (&mut self.limit, &self.watchdog)
            && let Some(time_left) = limit.take_correction()
        {
            watchdog.set_time_left(time_left);
        }
        if let (Some(borrower), Some(monitor)) = (&mut self.borrower, &self.usage_monitor) {
            borrower.balance(monitor);
        }
        seems_late && self.is_late()
    }

    pub(super) fn wake_at(&self, tree: Option<&Tree>) -> Option<Moment> {
        let mut due = Vec::from_iter(self.borrower.as_ref().map(Borrower::wake_at));
        due.extend(self.limit.as_ref().map(|limit| Moment::now() + limit.next_check()));
        if tree.is_some() {
            due.extend(self.usage_monitor.as_ref().map(UsageMonitor::wake_at));
        }
        due.into_iter().min()
    }

    pub(super) fn is_paused(&self) -> bool {
        self.paused_at.is_some()
    }

    /// Stops the clock, and gives up the command's CPUs. Call this before the tree is stopped, so that a
    /// watchdog is there to continue the tree if marshal is killed.
    pub(super) fn pause(&mut self, queue: &Queue, tree: &Tree) {
        // This brings the limit up to date, so that all the time from here on is left out.
        self.is_late();
        self.measure(Some(tree));
        self.paused_at = Some(Moment::now());
        self.tell_watchdog_of_pause(queue, tree.root());
        self.borrower.iter_mut().for_each(Borrower::pause);
        self.usage_monitor.iter_mut().for_each(UsageMonitor::pause);
    }

    pub(super) fn resume(&mut self) {
        let Some(paused_at) = self.paused_at.take() else { return };
        self.limit.iter_mut().for_each(RunLimit::skip_pause);
        if let Some(watchdog) = &self.watchdog {
            watchdog.set_paused(false);
        }
        if let Some(monitor) = &mut self.usage_monitor {
            monitor.resume(paused_at.elapsed());
        }
    }

    fn tell_watchdog_of_pause(&mut self, queue: &Queue, command: Pid) {
        if self.watchdog.is_none() {
            self.watchdog = Watchdog::attach(queue, command, self.ticket).ok();
        }
        let Some(watchdog) = &self.watchdog else { return };
        watchdog.set_paused(true);
        if let Some(limit) = &self.limit {
            watchdog.set_time_left(limit.left());
        }
    }

    fn is_late(&mut self) -> bool {
        self.limit.as_mut().is_some_and(RunLimit::is_up)
    }

    fn measure(&mut self, tree: Option<&Tree>) {
        let (Some(monitor), Some(tree)) = (&mut self.usage_monitor, tree) else { return };
        let held_back_before = monitor.held_back;
        monitor.measure(tree.roots());
        if let Some(limit) = &mut self.limit
            && monitor.held_back > held_back_before
        {
            limit.give_back(monitor.held_back - held_back_before);
        }
    }
}
