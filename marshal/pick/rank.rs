//! The rankings that put jobs in order: as given, or by priority and age.

use std::cmp::Reverse;

use serde::{Deserialize, Serialize, Serializer};

use super::{Error, Job, Time};

/// A job's score, with the numbers behind it. As JSON it is its score.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Rank {
    /// The points that the job started with.
    pub priority: i64,
    /// The points that it has earned by waiting.
    pub aged: i64,
    /// How long it has waited.
    pub waited: Time,
}

impl Rank {
    /// Creates a rank of `priority` points, with none for waiting.
    pub fn new(priority: i64) -> Self {
        Self { priority, ..Self::default() }
    }

    /// Returns the sum of its points.
    pub fn score(&self) -> i64 {
        self.priority.saturating_add(self.aged)
    }

    /// Returns a sort key that puts the highest score first.
    pub(crate) fn highest_first(&self) -> Reverse<i64> {
        Reverse(self.score())
    }
}

impl Serialize for Rank {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_i64(self.score())
    }
}

/// One entry of the order that a ranking returns.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Ranked {
    /// The job's index among those given.
    pub index: usize,
    /// Its rank.
    pub rank: Rank,
}

impl Ranked {
    /// Pairs the job at `index` with its rank.
    pub fn new(index: usize, rank: Rank) -> Self {
        Self { index, rank }
    }
}

/// Ranks the jobs in the order in which they are given.
pub fn as_given(jobs: &[Job], _now: Time) -> Vec<Ranked> {
    let ranked = |(index, job): (usize, &Job)| Ranked::new(index, Rank::new(job.priority));
    jobs.iter().enumerate().map(ranked).collect()
}

/// The ranking in which waiting earns points, so that a low priority is not passed for ever.
///
/// ```
/// use marshal::pick::{Aging, Job, Time};
///
/// let jobs = [Job::new("urgent", []).priority(1).since(170), Job::new("old", []).since(0)];
/// let order = Aging::new(60, None)?.order(&jobs, Time::from(180));
///
/// assert_eq!((order[0].index, order[0].rank.score()), (1, 3));
/// # Ok::<(), marshal::pick::Error>(())
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(try_from = "UncheckedAging")]
pub struct Aging {
    interval: Time,
    cap: Option<u32>,
}

/// The JSON form of `Aging`, before its interval has been checked.
#[derive(Deserialize)]
struct UncheckedAging {
    interval: Time,
    cap: Option<u32>,
}

impl TryFrom<UncheckedAging> for Aging {
    type Error = Error;

    fn try_from(aging: UncheckedAging) -> Result<Self, Error> {
        Self::new(aging.interval, aging.cap)
    }
}

impl Aging {
    /// Awards a point for every `interval` waited, up to `cap` points. The interval must be above zero.
    pub fn new(interval: impl Into<Time>, cap: Option<u32>) -> Result<Self, Error> {
        let interval = interval.into();
        if interval.to_f64() > 0.0 { Ok(Self { interval, cap }) } else { Err(Error::EmptyInterval) }
    }

    /// Awards a point for every minute with no cap, for times in milliseconds.
    pub(crate) fn by_the_minute() -> Self {
        Self { interval: Time::from(60_000), cap: None }
    }

    /// Ranks the jobs by score, highest first. Ties go to the oldest, and then to the one given first.
    pub fn order(&self, jobs: &[Job], now: Time) -> Vec<Ranked> {
        let since = |job: &Job| job.since.unwrap_or(now);
        let ranked =
            |(index, job): (usize, &Job)| Ranked::new(index, self.rank(job.priority, since(job), now));
        let mut order: Vec<Ranked> = jobs.iter().enumerate().map(ranked).collect();
        order.sort_by_key(|ranked| (ranked.rank.highest_first(), since(&jobs[ranked.index])));
        order
    }

    pub(crate) fn rank(&self, priority: i64, since: Time, now: Time) -> Rank {
        let waited = (now.to_f64() - since.to_f64()).max(0.0);
        let points = (waited / self.interval.to_f64()) as i64;
        let aged = self.cap.map_or(points, |cap| points.min(cap.into()));
        Rank { priority, aged, waited: waited.into() }
    }
}
