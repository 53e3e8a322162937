//! Lends spare CPUs to steps, through a jobserver for each.
//!
//! Each borrower holds a lane whose registry entry says what it has been lent. The kernel frees the
//! lane when the borrower dies, and its pipe dies with it, so no crash can lose a CPU.

use std::process::Command;
use std::time::Duration;

use super::jobserver::{self, TokenPipe};
use super::usage_monitor::UsageMonitor;
use crate::model::{Loan, Moment, PacedLoan, RunUsage};
use crate::plan::Step;
use crate::policy::{self, Borrowing, Heartbeat, LoanChange};
use crate::process::Invocation;
use crate::queue::Queue;
use crate::queue::live_registry::{LiveRegistry, OwnEntry};
use crate::sys::StateEntry;
use crate::sys::StateFolder;
use crate::sys::lock::Lock;
use crate::sys::record::Record;

/// How often a borrower reconsiders its loan.
const TICK: Duration = Duration::from_millis(50);
/// A step that is held back has no use for a token, and its ticks would cost the run that it yields to.
const HELD_BACK_TICK: Duration = Duration::from_millis(500);
/// After giving CPUs back, a step does not ask again for this long.
const COOL_DOWN: Duration = Duration::from_millis(250);
/// After this long, the lock's holder must be stopped or starved. It is better to lend a CPU twice for one
/// tick than to lend none.
const LOCK_TIMEOUT: Duration = Duration::from_millis(5);

impl Record for Loan {
    const VERSION: u64 = 1;
}

/// A running step that borrows CPUs.
pub(crate) struct Borrower {
    folder: StateFolder,
    cpus: u32,
    pipe: TokenPipe,
    entry: OwnEntry<Loan>,
    /// Compiler permits limit only cargo's jobs, and not make's.
    is_cargo: bool,
    loan: Loan,
    /// How many tokens lay unused at the previous tick.
    unused_before: u32,
    /// The step asks for no more CPUs until this moment.
    asks_from: Moment,
    next_tick: Moment,
}

/// Returns the loan of every borrower, oldest first.
pub(crate) fn loans(queue: &Queue) -> Vec<Loan> {
    read_loans(queue.folder())
}

impl Borrower {
    /// Gives `command` a jobserver. Returns `None` if the step borrows nothing, in which case it runs as it
    /// would without marshal.
    pub(crate) fn start(
        queue: &Queue,
        step: &Step,
        invocation: &Invocation,
        monitor: &UsageMonitor,
        command: &mut Command,
    ) -> Option<Self> {
        let settings = step.jobserver?;
        if jobserver::is_inherited(invocation) {
            tracing::debug!(
                step = step.name,
                "no CPUs are lent, because the command inherits a jobserver or a `-j`"
            );
            return None;
        }
        let folder = queue.folder().clone();
        let now = Moment::now();
        let ticket = monitor.usage.ticket;
        let loan = Loan {
            ticket,
            label: step.label.chars().take(200).collect(),
            lent: 0,
            since: now,
            heartbeat: now,
            wants_more: true,
            paced: None,
        };
        let entry = registry(&folder).publish(&loan)?;
        let pipe = TokenPipe::offer(
            &folder.join(StateEntry::CpuLoans).join(ticket.to_string()),
            command,
            invocation,
            settings.for_make,
        )
        .ok()?;
        let mut borrower = Self {
            folder,
            cpus: settings.cpus,
            pipe,
            entry,
            is_cargo: !settings.for_make,
            loan,
            unused_before: 0,
            asks_from: now,
            next_tick: now,
        };
        borrower.balance(monitor);
        Some(borrower)
    }

    pub(crate) fn wake_at(&self) -> Moment {
        self.next_tick
    }

    /// Makes the step look suspended, so that others may use its CPUs until the next `balance`.
    pub(crate) fn pause(&mut self) {
        self.loan.heartbeat = Moment::from_nanos(0);
        self.entry.rewrite(&self.loan);
    }

    /// Gives back the unused CPUs that another step needs, or takes the CPUs that are free.
    pub(crate) fn balance(&mut self, monitor: &UsageMonitor) {
        let now = Moment::now();
        if now < self.next_tick {
            return;
        }
        self.next_tick = now + if monitor.held_back_by.is_some() { HELD_BACK_TICK } else { TICK };
        let _lock =
            Lock::take(&self.folder, &self.folder.join(StateEntry::CpuLoans).join("lock"), LOCK_TIMEOUT);
        let mut others = read_loans(&self.folder);
        others.retain(|other| other.ticket != self.loan.ticket);
        let unused = self.pipe.unused();
        let before = self.loan.clone();
        let RunUsage { pacing, tree, .. } = &monitor.usage;
        self.loan.paced = match pacing {
            Some(_) if self.is_cargo => Some(PacedLoan {
                in_use: if tree.is_busy { (1 + before.lent).saturating_sub(unused) } else { 0 },
            }),
            _ => None,
        };
        let change = policy::rebalance(Borrowing {
            now,
            cpus: self.cpus,
            own: &self.loan,
            others: &others,
            standing: &monitor.standing,
            unused,
            unused_before: std::mem::replace(&mut self.unused_before, unused),
            asks_from: self.asks_from,
        });

        self.loan.wants_more = unused == 0 && matches!(change, LoanChange::Take(_));
        match change {
            LoanChange::GiveBack(tokens) => {
                self.loan.lent = self.loan.lent.saturating_sub(self.pipe.take(tokens));
                self.asks_from = now + COOL_DOWN;
            }
            LoanChange::Take(tokens @ 1..) => self.loan.lent += self.pipe.put(tokens),
            LoanChange::Take(0) | LoanChange::Keep => {}
        }
        if self.loan != before || now >= Heartbeat::BORROWER.next_after(self.loan.heartbeat) {
            self.loan.heartbeat = now;
            self.entry.rewrite(&self.loan);
        }
    }
}

fn registry(folder: &StateFolder) -> LiveRegistry<Loan> {
    LiveRegistry::new(folder, StateEntry::CpuLoans, "borrowers")
}

fn read_loans(folder: &StateFolder) -> Vec<Loan> {
    let mut loans = registry(folder).records();
    loans.sort_by_key(|loan| loan.since);
    loans
}
