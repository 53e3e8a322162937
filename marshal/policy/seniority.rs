//! Combines a run's priority and its age, with one point of priority worth one minute of waiting.
//!
//! The queue orders its waiters by `rank`, which counts whole minutes. `size_order` starts from
//! `effective_arrival`, which is exact and does not change as time passes.

use crate::model::{Moment, Seniority, TicketName};
use crate::pick::{Aging, Rank, Time};

pub(super) const MINUTE_NANOS: i128 = 60_000_000_000;
/// A bumped run leads by a day, so that it stays ahead of smaller runs however large it turns out to be.
const BUMP_LEAD_MINUTES: i128 = 24 * 60;

/// Returns a waiter's rank: its priority, plus one point for each whole minute that it has waited.
///
/// Every process that shares a queue must compute the same rank, whatever its release.
pub(crate) fn rank(name: &TicketName, now: Moment) -> Rank {
    Aging::by_the_minute().rank(name.priority.into(), milliseconds(name.since), milliseconds(now))
}

/// Returns the run's arrival in nanoseconds, made a minute earlier for each point of its priority. The run
/// with the lowest value goes first.
pub(super) fn effective_arrival(Seniority { since, priority }: Seniority) -> i128 {
    i128::from(since.nanos()) - i128::from(priority) * MINUTE_NANOS
}

/// Returns the priority that puts a run ahead of all the `others`. It never lowers the run's own.
pub(crate) fn front_priority(own: Seniority, others: impl Iterator<Item = Seniority>) -> i32 {
    let Some(front) = others.map(effective_arrival).min() else { return own.priority };
    let points = (i128::from(own.since.nanos()) - front).div_euclid(MINUTE_NANOS) + BUMP_LEAD_MINUTES;
    points.clamp(own.priority.into(), i32::MAX.into()) as i32
}

fn milliseconds(moment: Moment) -> Time {
    Time::from(moment.nanos() as f64 / 1e6)
}
