//! What has been spent, and the debits of runs still going.
//!
//! It is the one record that every release rewrites, so each object in it is `Extensible`.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::{
    Extensible, Limits, Period, Resource, Settled, Stage, Ticket, TicketId, Window, WindowUse, millionths,
};
use crate::pick::{self, Amount};

/// An ended window stays for 30 days, so that a clock that jumps ahead and back forgets nothing.
const KEPT_AFTER_END_MS: i64 = 30 * 24 * 3600 * 1000;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Ledger {
    windows: Vec<Extensible<Spending>>,
    debits: Vec<Extensible<Debit>>,
}

/// One window of one resource.
#[derive(Debug, Clone, Serialize, Deserialize)]
struct Spending {
    resource: Extensible<Resource>,
    period: Extensible<Period>,
    start_ms: i64,
    #[serde(with = "millionths")]
    spent: Amount,
    /// Its start before the clock was set back, in case the clock comes forward again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    first_start_ms: Option<i64>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Debit {
    ticket: TicketId,
    resource: Extensible<Resource>,
    /// The period and the start of each window that was debited.
    windows: Vec<(Extensible<Period>, i64)>,
    #[serde(with = "millionths")]
    estimate: Amount,
    /// The sum of the run's `spend` calls, which counts only if it made one.
    #[serde(with = "millionths")]
    actual: Amount,
    reported: bool,
    tolerance: f64,
}

/// How a debit's run ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum RunEnd {
    Ran,
    NeverStarted,
}

/// The file of a ticket that has a debit, as it was found.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Probed {
    pub(crate) id: TicketId,
    pub(crate) stage: Stage,
    pub(crate) is_live: bool,
}

impl Ledger {
    pub(crate) fn usages(&self, resource: &Resource, limits: &Limits, now: Timestamp) -> Vec<WindowUse> {
        limits.windows.iter().map(|&window| self.usage(resource, window, limits, now)).collect()
    }

    /// Adds to each current window, whether or not it fits. Returns the period and start of each.
    pub(crate) fn charge(
        &mut self,
        resource: &Resource,
        limits: &Limits,
        amount: Amount,
        now: Timestamp,
    ) -> Vec<(Extensible<Period>, i64)> {
        let mut charged: Vec<(Extensible<Period>, i64)> = Vec::new();
        for &Window { period, .. } in &limits.windows {
            if charged.iter().all(|(earlier, _)| earlier.known != period) {
                let spending = self.current(&resource.clone().into(), &period.into(), now);
                spending.spent = spending.spent.saturating_add(amount);
                charged.push((period.into(), spending.start_ms));
            }
        }
        charged
    }

    /// Charges each of the ticket's estimates, and remembers them until it is settled.
    pub(super) fn debit(&mut self, ticket: &Ticket, now: Timestamp) {
        for need in ticket.budgets() {
            let debit = Debit {
                ticket: ticket.id(),
                resource: need.resource.clone().into(),
                windows: self.charge(&need.resource, &need.limits, need.demand.amount, now),
                estimate: need.demand.amount,
                actual: Amount::ZERO,
                reported: false,
                tolerance: need.limits.tolerance,
            };
            self.debits.push(debit.into());
        }
    }

    /// Adds to the actual cost of the first of `tickets` that was debited for `name`. Returns its sum.
    pub(crate) fn report(&mut self, tickets: &[TicketId], name: &str, amount: Amount) -> Option<Amount> {
        let debits = &mut self.debits;
        let position = |id: &TicketId| {
            debits.iter().position(|debit| debit.ticket == *id && debit.resource.name == name)
        };
        let index = tickets.iter().find_map(position)?;
        let debit = &mut debits[index];
        debit.actual = debit.actual.saturating_add(amount);
        debit.reported = true;
        Some(debit.actual)
    }

    /// Replaces each of the ticket's estimates with what the run cost.
    pub(crate) fn settle(&mut self, ticket: TicketId, end: RunEnd, now: Timestamp) -> Vec<Settled> {
        let debits: Vec<_> = self.debits.extract_if(.., |debit| debit.ticket == ticket).collect();
        debits.iter().map(|debit| self.settle_debit(debit, end, now)).collect()
    }

    /// The same for a run whose needs are known, with each budget's windows as they stand afterwards.
    pub(crate) fn settle_own(&mut self, ticket: &Ticket, end: RunEnd, now: Timestamp) -> Vec<Settled> {
        let mut settled = self.settle(ticket.id(), end, now);
        for debit in &mut settled {
            let need = ticket.budgets().filter(|need| need.name() == debit.resource);
            debit.windows = need.flat_map(|need| self.usages(&need.resource, &need.limits, now)).collect();
        }
        settled
    }

    /// Whether the run has called `spend`, and so has certainly started.
    pub(crate) fn has_reported(&self, ticket: TicketId) -> bool {
        self.debits.iter().any(|debit| debit.ticket == ticket && debit.reported)
    }

    pub(crate) fn unsettled(&self) -> Vec<TicketId> {
        self.debits.iter().map(|debit| debit.ticket).collect()
    }

    /// Settles for the runs that have died, and says whether there were any.
    ///
    /// A debit is written just before the rename that grants. So a dead ticket that still waits
    /// started no command, and is refunded. Any other may have.
    pub(crate) fn settle_dead(&mut self, files: &[Probed], now: Timestamp) -> bool {
        let mut dead = self.unsettled();
        dead.retain(|id| !files.iter().any(|file| file.id == *id && file.is_live));
        for &id in &dead {
            let still_waits = files.iter().any(|file| file.id == id && file.stage == Stage::Waiting);
            self.settle(id, if still_waits { RunEnd::NeverStarted } else { RunEnd::Ran }, now);
        }
        !dead.is_empty()
    }

    /// Moves each window that starts in the future to the present, with what it has spent, and says
    /// whether there were any. So none ends later than its length from now.
    pub(crate) fn follow_the_clock(&mut self, now: Timestamp) -> bool {
        let (now_ms, mut has_moved) = (now.as_millisecond(), false);
        for spending in &mut self.windows {
            let (before, period) = (spending.start_ms, spending.period.known);
            let is_current = |start: &i64| (*start..start.saturating_add(period.every_ms)).contains(&now_ms);
            if before > now_ms {
                spending.first_start_ms.get_or_insert(before);
                spending.start_ms = start_ms(period, now_ms);
            } else if let Some(first) = spending.first_start_ms.take_if(|first| is_current(first)) {
                spending.start_ms = first;
            } else {
                continue;
            }
            has_moved = true;
            let debits =
                self.debits.iter_mut().filter(|debit| debit.resource.known == spending.resource.known);
            let debited = debits.flat_map(|debit| &mut debit.windows);
            for (_, start) in debited.filter(|(its, start)| its.known == period && *start == before) {
                *start = spending.start_ms;
            }
        }
        has_moved
    }

    pub(crate) fn forget_old_windows(&mut self, now: Timestamp) {
        self.windows.retain(|spending| spending.is_open_at(now.as_millisecond() - KEPT_AFTER_END_MS));
    }

    fn usage(&self, resource: &Resource, window: Window, limits: &Limits, now: Timestamp) -> WindowUse {
        let (period, now_ms) = (window.period, now.as_millisecond());
        // The same window as a caller in another zone has charged it, unless it is one of this caller's.
        let is_twin = |other: Period| {
            window.is_local
                && period.differs_by_zone(other)
                && limits.windows.iter().all(|own| own.period != other)
        };
        let counted = self.windows.iter().filter(|spending| {
            let its = spending.period.known;
            spending.resource.known == *resource
                && spending.is_open_at(now_ms)
                && (its == period || is_twin(its))
        });
        let on_its_grid = period.from.map(|_| start_ms(period, now_ms).saturating_add(period.every_ms));
        let resets_ms = counted.clone().map(|spending| spending.end_ms()).min().or(on_its_grid);
        WindowUse {
            window,
            spent: counted.fold(Amount::ZERO, |sum, spending| sum.saturating_add(spending.spent)),
            resets: resets_ms.map(|end| Timestamp::from_millisecond(end).unwrap_or(Timestamp::MAX)),
        }
    }

    /// An overrun reaches the current windows, and a refund only those that were debited.
    fn settle_debit(&mut self, debit: &Debit, end: RunEnd, now: Timestamp) -> Settled {
        let (resource, estimate) = (&debit.resource, debit.estimate);
        let actual = match end {
            RunEnd::NeverStarted => Amount::ZERO,
            RunEnd::Ran if debit.reported => debit.actual,
            RunEnd::Ran => estimate,
        };
        for (period, start_ms) in &debit.windows {
            let spending = if actual > estimate {
                Some(self.current(resource, period, now))
            } else {
                let mut windows = self.windows.iter_mut().map(|spending| &mut spending.known);
                windows.find(|spending| spending.is(resource, period.known) && spending.start_ms == *start_ms)
            };
            if let Some(spending) = spending {
                spending.spent = pick::corrected(spending.spent, estimate, actual);
            }
        }
        let has_drifted = pick::reconcile(&[], estimate, actual, debit.tolerance).beyond_tolerance;
        let beyond_tolerance = end == RunEnd::Ran && has_drifted;
        Settled { resource: resource.name.clone(), estimate, actual, beyond_tolerance, windows: Vec::new() }
    }

    /// The window that `now` falls in, opened if it must be.
    fn current(
        &mut self,
        resource: &Extensible<Resource>,
        period: &Extensible<Period>,
        now: Timestamp,
    ) -> &mut Spending {
        let (windows, now_ms) = (&mut self.windows, now.as_millisecond());
        windows.retain(|spending| !spending.is(resource, period.known) || spending.is_open_at(now_ms));
        let found = windows.iter().position(|spending| spending.is(resource, period.known));
        let index = found.unwrap_or(windows.len());
        if found.is_none() {
            let start_ms = start_ms(period.known, now_ms);
            let (resource, period) = (resource.clone(), period.clone());
            windows.push(
                Spending { resource, period, start_ms, spent: Amount::ZERO, first_start_ms: None }.into(),
            );
        }
        &mut windows[index]
    }
}

impl Spending {
    fn end_ms(&self) -> i64 {
        self.start_ms.saturating_add(self.period.every_ms)
    }

    /// Only its end closes a window, so that a clock set back creates no allowance.
    fn is_open_at(&self, time_ms: i64) -> bool {
        time_ms < self.end_ms()
    }

    fn is(&self, resource: &Resource, period: Period) -> bool {
        self.period.known == period && self.resource.known == *resource
    }
}

/// Where a window that opens now begins.
fn start_ms(period: Period, now_ms: i64) -> i64 {
    let Some(anchor) = period.from else { return now_ms };
    let into_period = (now_ms - anchor.as_millisecond()).checked_rem_euclid(period.every_ms);
    now_ms.saturating_sub(into_period.unwrap_or(0))
}
