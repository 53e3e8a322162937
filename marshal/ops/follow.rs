//! `wait` and `logs`: watching a job from outside, by its record and its log.

use std::collections::HashMap;
use std::io::{self, ErrorKind};
use std::os::fd::AsFd;
use std::time::Duration;

use jiff::Timestamp;
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::signal::Signal;

use super::Caller;
use crate::history::Forecast;
use crate::jobs::log::Log;
use crate::jobs::{JobStore, StoredJob};
use crate::model::{Moment, Problem, Result};
use crate::process::signals::{Received, Signals};
use crate::sys::{StatePath, TimeLimit};

const FIRST_PAUSE: Duration = Duration::from_millis(2);
const LONGEST_PAUSE: Duration = Duration::from_millis(50);
const FORECAST_EVERY: Duration = Duration::from_secs(1);

pub(crate) trait Follower {
    fn draws(&self) -> bool;

    fn show(&mut self, job: &StoredJob);

    fn output(&mut self, bytes: &[u8]) -> io::Result<()>;

    fn clear_bars(&mut self);
}

pub(crate) struct Followed {
    /// As it last stood.
    pub(crate) job: StoredJob,
    /// The signal that ended the following, and not the job.
    pub(crate) signal: Option<Signal>,
}

/// How long a job is followed.
#[derive(Clone, Copy)]
pub(crate) enum Patience {
    Endless,
    InAll(TimeLimit),
    /// Once it has started, it is followed to its end.
    InLine(TimeLimit),
}

impl Patience {
    fn is_up(self, job: &StoredJob) -> bool {
        match self {
            Self::Endless => false,
            Self::InAll(limit) => limit.is_up(),
            Self::InLine(limit) => limit.is_up() && job.is_queued() && job.blocked().is_some(),
        }
    }
}

/// The expected end of each of a job's phases, by when the phase began.
struct Estimates<'a> {
    forecast: Forecast<'a>,
    ends: HashMap<Timestamp, Option<Timestamp>>,
    due: Moment,
}

/// Until the job has a result or is dead, or the time is up. The `log` is passed on if there is one.
pub(crate) fn follow(
    caller: &Caller,
    mut job: StoredJob,
    mut log: Option<&mut Log>,
    patience: Patience,
    follower: &mut dyn Follower,
) -> Result<Followed> {
    let queue = &caller.queue()?;
    // With no bars to clear away, signals keep their default effect.
    let signals = follower.draws().then(|| Signals::catch().ok()).flatten();
    let mut estimates =
        Estimates { forecast: Forecast::new(queue), ends: HashMap::new(), due: Moment::now() };
    let mut pause = FIRST_PAUSE;
    if job.is_in_flight() {
        // It may have been read long ago, before a wait for another.
        job = JobStore(queue).read(&job.folder)?;
    }
    loop {
        // The record before the log, so that an ended job's log is read to its end.
        let reader_has_left = match &mut log {
            Some(log) => copy(log, follower)? || stdout_is_closed(),
            None => false,
        };
        if follower.draws() {
            estimates.fill_in(&mut job);
        }
        follower.show(&job);
        if !job.is_in_flight() || patience.is_up(&job) {
            return Ok(Followed { job, signal: None });
        }
        log.take_if(|_| reader_has_left);

        let mut fds: Vec<PollFd> = signals.iter().map(Signals::poll_fd).collect();
        let _ = poll(&mut fds, (Moment::now() + pause).poll_timeout());
        pause = (pause * 2).min(LONGEST_PAUSE);
        for received in signals.iter().flat_map(Signals::take) {
            match received {
                Received::Keyboard(signal) | Received::Sent(signal, _) => {
                    return Ok(Followed { job, signal: Some(signal) });
                }
                Received::Suspend(_) => {
                    follower.clear_bars();
                    signals.iter().for_each(|signals| _ = signals.suspend());
                }
                Received::Resize(_) | Received::Resume | Received::User(_) => {}
            }
        }
        job = JobStore(queue).read(&job.folder)?;
    }
}

/// Passes on the log of the job in `folder`, until nothing is left that could write to it.
pub(crate) fn follow_log(
    caller: &Caller,
    folder: &StatePath,
    log: &mut Log,
    follower: &mut dyn Follower,
) -> Result<()> {
    let (queue, mut pause) = (caller.queue()?, FIRST_PAUSE);
    loop {
        let lives = JobStore(&queue).lives(folder)?;
        if copy(log, follower)? || stdout_is_closed() || !lives {
            return Ok(());
        }
        std::thread::sleep(pause);
        pause = (pause * 2).min(LONGEST_PAUSE);
    }
}

impl Estimates<'_> {
    fn fill_in(&mut self, job: &mut StoredJob) {
        if Moment::now() >= self.due {
            self.due = Moment::now() + FORECAST_EVERY;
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

/// Passes on what the log has now, and says whether the reader has left.
pub(crate) fn copy(log: &mut Log, follower: &mut dyn Follower) -> Result<bool> {
    let mut left = log.unread_bytes()?;
    while left > 0
        && let Some(bytes) = log.next_block()?
    {
        left = left.saturating_sub(bytes.len() as u64);
        match follower.output(bytes) {
            Err(error) if error.kind() == ErrorKind::BrokenPipe => return Ok(true),
            written => written.map_err(Problem::cannot_print)?,
        }
    }
    Ok(false)
}

/// A follower with nothing to write would otherwise never learn that `head` has gone.
pub(crate) fn stdout_is_closed() -> bool {
    let stdout = io::stdout();
    let mut fds = [PollFd::new(stdout.as_fd(), PollFlags::empty())];
    let _ = poll(&mut fds, 0_u8);
    fds[0].revents().is_some_and(|events| events.intersects(PollFlags::POLLERR | PollFlags::POLLHUP))
}
