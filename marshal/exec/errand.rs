//! Reading a step's files on a thread of its own, so that the run goes on hearing signals and passing output.

use std::io::{self, PipeReader};
use std::os::fd::AsFd;
use std::thread::JoinHandle;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use crate::files::up_to_date::UpToDateCheck;
use crate::model::{Problem, Result, Staleness};
use crate::process::signals;

pub(super) type TrackerWork = fn(&mut UpToDateCheck) -> Result<(), Staleness>;

/// Dropping it leaves the thread to finish unheard.
pub(super) struct FileScan {
    thread: JoinHandle<(Box<UpToDateCheck>, Result<(), Staleness>)>,
    /// Its other end closes when the work is done.
    done: PipeReader,
}

impl FileScan {
    pub(super) fn start(mut tracker: Box<UpToDateCheck>, work: TrackerWork) -> Result<Self> {
        let start = || {
            let (done, working) = io::pipe()?;
            let thread = signals::spawn_with_signals_blocked(move || {
                let result = work(&mut tracker);
                drop(working);
                (tracker, result)
            })?;
            Ok(Self { thread, done })
        };
        start()
            .map_err(|cause: io::Error| Problem::new(format!("cannot start to read a step's files: {cause}")))
    }

    pub(super) fn poll_fd(&self) -> PollFd<'_> {
        PollFd::new(self.done.as_fd(), PollFlags::POLLIN)
    }

    pub(super) fn is_done(&self) -> bool {
        poll(&mut [self.poll_fd()], PollTimeout::ZERO).is_ok_and(|ready| ready > 0)
    }

    pub(super) fn finish(self) -> (Box<UpToDateCheck>, Result<(), Staleness>) {
        self.thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}
