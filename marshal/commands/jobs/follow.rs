//! Follows a job from another process, by reading its record and its log again and again.

use std::collections::HashMap;
use std::io::ErrorKind;
use std::time::Duration;

use jiff::Timestamp;
use nix::poll::{PollFd, poll};
use nix::sys::signal::Signal;

use super::view::JobView;
use crate::history::Forecast;
use crate::jobs::log::{Log, Tail};
use crate::jobs::{JobStore, StoredJob};
use crate::model::{Moment, Problem, Result};
use crate::process::signals::{Received, Signals};
use crate::queue::Queue;
use crate::sys::{Backoff, StatePath, TimeLimit};
use crate::ui::{Shell, stdout_is_closed};

const PAUSES: Backoff = Backoff::doubling(Duration::from_millis(2), Duration::from_millis(50));
const FORECAST_INTERVAL: Duration = Duration::from_secs(1);

/// How following a job ended.
pub(crate) struct Followed {
    /// The job as it was last read.
    pub(crate) job: StoredJob,
    /// The signal that this process got, if that is why it stopped following. The job did not get it.
    pub(crate) signal: Option<Signal>,
}

/// How long a job is followed.
#[derive(Clone, Copy)]
pub(crate) enum FollowLimit {
    None,
    /// The limit counts whether the job waits or runs.
    Total(TimeLimit),
    /// The limit counts only while the job waits. A job that has started is followed to its end.
    WhileQueued(TimeLimit),
}

impl FollowLimit {
    fn is_up(self, job: &StoredJob) -> bool {
        match self {
            Self::None => false,
            Self::Total(limit) => limit.is_up(),
            Self::WhileQueued(limit) => limit.is_up() && job.is_queued() && job.blocked().is_some(),
        }
    }
}

/// Shows the job until it has a result or is dead, or the limit is up. The `log` is printed if there is one.
pub(crate) fn follow(
    queue: &Queue,
    mut job: StoredJob,
    mut log: Option<&mut Log>,
    limit: FollowLimit,
    view: &mut JobView,
) -> Result<Followed> {
    // If there are no bars to clear away, signals keep their default effect.
    let signals = if view.draws_bars() { Signals::catch().ok() } else { None };
    let mut estimates =
        Estimates { forecast: Forecast::new(queue), ends: HashMap::new(), due: Moment::now() };
    let mut pauses = PAUSES;
    if job.is_in_flight() {
        // The job may have been read long ago, before a wait for another one.
        job = JobStore(queue).read(&job.folder)?;
    }
    loop {
        // The record is read before the log, so that an ended job's log is read to its end.
        if let Some(open_log) = &mut log
            && (copy_log(open_log, view)? == Reader::Left || stdout_is_closed())
        {
            log = None;
        }
        if view.draws_bars() {
            estimates.fill_in(&mut job);
        }
        view.show(&job);
        if !job.is_in_flight() || limit.is_up(&job) {
            return Ok(Followed { job, signal: None });
        }

        let mut fds: Vec<PollFd> = signals.iter().map(Signals::poll_fd).collect();
        let _ = poll(&mut fds, (Moment::now() + pauses.next_pause()).poll_timeout());
        if let Some(signals) = &signals {
            for received in signals.take() {
                match received {
                    Received::Keyboard(signal) | Received::Sent(signal, _) => {
                        return Ok(Followed { job, signal: Some(signal) });
                    }
                    Received::Suspend(_) => {
                        view.clear_bars();
                        signals.suspend();
                    }
                    Received::Resize(_) | Received::Resume | Received::User(_) => {}
                }
            }
        }
        job = JobStore(queue).read(&job.folder)?;
    }
}

/// Prints the log of the job in `folder`, until no process is left that could write to it.
pub(super) fn follow_log(queue: &Queue, folder: &StatePath, log: &mut Log, view: &mut JobView) -> Result<()> {
    let mut pauses = PAUSES;
    loop {
        let lives = JobStore(queue).lives(folder)?;
        if copy_log(log, view)? == Reader::Left || stdout_is_closed() || !lives {
            return Ok(());
        }
        pauses.sleep();
    }
}

/// What a write has shown about the reader of stdout.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reader {
    Present,
    Left,
}

/// Prints what the log has at this moment.
pub(crate) fn copy_log(log: &mut Log, view: &mut JobView) -> Result<Reader> {
    let mut unread = log.unread_bytes()?;
    while unread > 0
        && let Some(bytes) = log.next_block()?
    {
        unread = unread.saturating_sub(bytes.len() as u64);
        match view.output(bytes) {
            Err(error) if error.kind() == ErrorKind::BrokenPipe => return Ok(Reader::Left),
            written => written.map_err(Problem::cannot_print)?,
        }
    }
    Ok(Reader::Present)
}

pub(crate) fn skip_to_tail(shell: Shell, log: &mut Log, lines: u64) -> Result<()> {
    if log.skip_to_tail(lines)? == Tail::Cut {
        shell.note("these lines are very long, so this starts within one");
    }
    Ok(())
}

/// A cache of when the job's waits and commands are expected to end, since a forecast reads the history.
struct Estimates<'a> {
    forecast: Forecast<'a>,
    /// Each expected end, under the time at which that wait or command began.
    ends: HashMap<Timestamp, Option<Timestamp>>,
    /// When the forecasts are next made.
    due: Moment,
}

impl Estimates<'_> {
    fn fill_in(&mut self, job: &mut StoredJob) {
        if Moment::now() >= self.due {
            self.due = Moment::now() + FORECAST_INTERVAL;
            self.ends.clear();
            for activity in &job.status.active {
                self.ends.insert(activity.since, self.forecast.end_of(activity, &job.description.cwd));
            }
        }
        for activity in &mut job.status.active {
            activity.expected_end = self.ends.get(&activity.since).copied().flatten();
        }
    }
}
