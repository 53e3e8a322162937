//! What has been spent, and the debits of runs still going. One file, so each change is atomic.

use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::folder::{Folder, Lock};
use super::name::TicketId;
use super::need::{Period, Resource, millionths};
use super::stored::{self, Survives};
use super::{Error, Need, Window};
use crate::pick::{self, Amount};

/// An ended window stays this long, so that a clock that jumps ahead and back forgets nothing.
const KEPT_AFTER_END_MS: i64 = 30 * 24 * 3600 * 1000;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Ledger {
    windows: Vec<Spending>,
    debits: Vec<Debit>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Spending {
    resource: Resource,
    period: Period,
    start_ms: i64,
    #[serde(with = "millionths")]
    spent: Amount,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Debit {
    ticket: TicketId,
    resource: Resource,
    /// The very windows that were debited.
    windows: Vec<(Period, i64)>,
    #[serde(with = "millionths")]
    estimate: Amount,
    /// The sum of the run's `spend` calls, which counts only if it made one.
    #[serde(with = "millionths")]
    actual: Amount,
    reported: bool,
    tolerance: f64,
}

/// How a debit's run ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Ending {
    Ran,
    NeverStarted,
}

/// A debit's final cost.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Settled {
    pub(crate) resource: String,
    pub(crate) estimate: Amount,
    pub(crate) actual: Amount,
    pub(crate) beyond_tolerance: bool,
    /// As they stand afterwards.
    pub(crate) windows: Vec<WindowUse>,
}

/// A window as it stands. It has no reset until its first debit, unless it keeps to a grid.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct WindowUse {
    pub(crate) window: Window,
    pub(crate) spent: Amount,
    pub(crate) resets: Option<Timestamp>,
}

impl Spending {
    fn end_ms(&self) -> i64 {
        self.start_ms.saturating_add(self.period.every_ms)
    }

    fn is(&self, resource: &Resource, period: Period) -> bool {
        self.period == period && self.resource == *resource
    }
}

impl Ledger {
    pub(super) fn path(folder: &Folder) -> PathBuf {
        folder.join("ledger.json")
    }

    pub(super) fn read(folder: &Folder) -> Result<Self, Error> {
        Ok(stored::read(folder, &Self::path(folder))?.unwrap_or_default())
    }

    pub(super) fn write(&mut self, folder: &Folder, _: &Lock) -> Result<(), Error> {
        let forgotten = Timestamp::now().as_millisecond() - KEPT_AFTER_END_MS;
        self.windows.retain(|spending| spending.end_ms() > forgotten);
        stored::replace(&Self::path(folder), self, Survives::PowerCut).map_err(|cause| folder.error(cause))
    }

    pub(super) fn usage(&self, resource: &Resource, window: Window, now: Timestamp) -> WindowUse {
        let (period, now_ms) = (window.period, now.as_millisecond());
        // Only its end closes a window: one that seems to start in the future means a clock set back.
        let current =
            self.windows.iter().find(|spending| spending.is(resource, period) && now_ms < spending.end_ms());
        let on_grid = || period.from.map(|_| start_ms(period, now_ms).saturating_add(period.every_ms));
        let resets = current.map(Spending::end_ms).or_else(on_grid);
        WindowUse {
            window,
            spent: current.map_or(Amount::ZERO, |spending| spending.spent),
            resets: resets.map(|end| Timestamp::from_millisecond(end).unwrap_or(Timestamp::MAX)),
        }
    }

    pub(super) fn usages(&self, need: &Need, now: Timestamp) -> Vec<WindowUse> {
        need.windows.iter().map(|&window| self.usage(&need.resource, window, now)).collect()
    }

    /// Adds to each of the need's current windows, and returns which those were.
    pub(super) fn charge(&mut self, need: &Need, amount: Amount, now: Timestamp) -> Vec<(Period, i64)> {
        let mut charged: Vec<(Period, i64)> = Vec::new();
        for Window { period, .. } in &need.windows {
            if !charged.iter().any(|(earlier, _)| earlier == period) {
                let spending = self.current(&need.resource, *period, now);
                spending.spent = spending.spent.saturating_add(amount);
                charged.push((*period, spending.start_ms));
            }
        }
        charged
    }

    pub(super) fn debit(&mut self, ticket: TicketId, need: &Need, now: Timestamp) {
        let windows = self.charge(need, need.amount, now);
        self.debits.push(Debit {
            ticket,
            resource: need.resource.clone(),
            windows,
            estimate: need.amount,
            actual: Amount::ZERO,
            reported: false,
            tolerance: need.tolerance,
        });
    }

    /// Adds to the actual cost of the first of `tickets` that was debited for `name`. Returns its sum.
    pub(super) fn report(&mut self, tickets: &[TicketId], name: &str, amount: Amount) -> Option<Amount> {
        let position =
            |id: &TicketId| self.debits.iter().position(|d| d.ticket == *id && d.resource.name == name);
        let index = tickets.iter().find_map(position)?;
        let debit = &mut self.debits[index];
        (debit.actual, debit.reported) = (debit.actual.saturating_add(amount), true);
        Some(debit.actual)
    }

    pub(super) fn open_tickets(&self) -> Vec<TicketId> {
        self.debits.iter().map(|debit| debit.ticket).collect()
    }

    pub(super) fn settle(&mut self, ticket: TicketId, ending: Ending, now: Timestamp) -> Vec<Settled> {
        let debits: Vec<Debit> = self.debits.extract_if(.., |debit| debit.ticket == ticket).collect();
        debits.into_iter().map(|debit| self.settle_debit(debit, ending, now)).collect()
    }

    fn settle_debit(&mut self, debit: Debit, ending: Ending, now: Timestamp) -> Settled {
        let Debit { resource, estimate, tolerance, .. } = debit;
        let actual = match ending {
            Ending::NeverStarted => Amount::ZERO,
            Ending::Ran if debit.reported => debit.actual,
            Ending::Ran => estimate,
        };
        for (period, start_ms) in debit.windows {
            let spending = if actual > estimate {
                Some(self.current(&resource, period, now))
            } else {
                self.windows
                    .iter_mut()
                    .find(|spending| spending.is(&resource, period) && spending.start_ms == start_ms)
            };
            if let Some(spending) = spending {
                let before = pick::Window::new("", Amount::ZERO, spending.spent, spending.end_ms());
                for after in pick::reconcile(&[before], estimate, actual, tolerance).windows {
                    spending.spent = after.spent;
                }
            }
        }
        let beyond_tolerance =
            ending == Ending::Ran && pick::reconcile(&[], estimate, actual, tolerance).beyond_tolerance;
        Settled { resource: resource.name, estimate, actual, beyond_tolerance, windows: Vec::new() }
    }

    /// The window that `now` falls in, opened if it must be.
    fn current(&mut self, resource: &Resource, period: Period, now: Timestamp) -> &mut Spending {
        let now_ms = now.as_millisecond();
        self.windows.retain(|spending| !spending.is(resource, period) || now_ms < spending.end_ms());
        let index =
            self.windows.iter().position(|spending| spending.is(resource, period)).unwrap_or_else(|| {
                let start_ms = start_ms(period, now_ms);
                self.windows.push(Spending {
                    resource: resource.clone(),
                    period,
                    start_ms,
                    spent: Amount::ZERO,
                });
                self.windows.len() - 1
            });
        &mut self.windows[index]
    }
}

/// Where a window that opens now begins.
fn start_ms(period: Period, now_ms: i64) -> i64 {
    let into_period =
        period.from.and_then(|from| (now_ms - from.as_millisecond()).checked_rem_euclid(period.every_ms));
    now_ms.saturating_sub(into_period.unwrap_or(0))
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    fn four_of_ten_a_minute() -> (Ledger, TicketId, Need) {
        let need = Need::new("api").amount(4).window(Window::new(10, Duration::from_secs(60)));
        let (mut ledger, ticket) = (Ledger::default(), TicketId::random());
        ledger.debit(ticket, &need, at(1000));
        (ledger, ticket, need)
    }

    fn spent(ledger: &Ledger, need: &Need, second: i64) -> Amount {
        ledger.usage(&need.resource, need.windows[0], at(second)).spent
    }

    #[test]
    fn a_refund_never_reaches_a_later_window() {
        let (mut ledger, ticket, need) = four_of_ten_a_minute();
        ledger.charge(&need, 5.into(), at(1070));
        ledger.report(&[ticket], "api", 1.into());
        ledger.settle(ticket, Ending::Ran, at(1075));
        assert_eq!(spent(&ledger, &need, 1075), 5.into());
    }

    #[test]
    fn an_overrun_reaches_the_current_window() {
        let (mut ledger, ticket, need) = four_of_ten_a_minute();
        ledger.report(&[ticket], "api", 7.into());
        assert!(ledger.settle(ticket, Ending::Ran, at(1075))[0].beyond_tolerance);
        assert_eq!(spent(&ledger, &need, 1075), 3.into());
    }

    #[test]
    fn a_clock_set_back_creates_no_allowance() {
        let (mut ledger, _, need) = four_of_ten_a_minute();
        ledger.charge(&need, 1.into(), at(10));
        assert_eq!(spent(&ledger, &need, 10), 5.into());
    }

    #[test]
    fn an_anchored_window_keeps_to_its_grid_on_both_sides_of_the_anchor() {
        let need = Need::new("api").window(Window::new(10, Duration::from_secs(60)).anchored(at(605)));
        let resets = |second| Ledger::default().usage(&need.resource, need.windows[0], at(second)).resets;
        assert_eq!((resets(1000), resets(100)), (Some(at(1025)), Some(at(125))));
    }
}
