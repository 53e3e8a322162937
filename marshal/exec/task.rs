//! Slow work, such as reading files, on a thread of its own, so that the event loop never waits for it.

use std::io::{self, PipeReader};
use std::os::fd::AsFd;
use std::thread::JoinHandle;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use crate::process::signals;

/// Work that is going on in the background. Dropping it leaves the thread to finish unobserved.
pub(crate) struct Task<T> {
    thread: JoinHandle<T>,
    /// The other end of this pipe closes when the work is done, which wakes the event loop.
    done: PipeReader,
}

impl<T: Send + 'static> Task<T> {
    pub(super) fn spawn(work: impl FnOnce() -> T + Send + 'static) -> io::Result<Self> {
        let (done, working) = io::pipe()?;
        let thread = signals::spawn_with_signals_blocked(move || {
            let result = work();
            drop(working);
            result
        })?;
        Ok(Self { thread, done })
    }

    pub(super) fn poll_fd(&self) -> PollFd<'_> {
        PollFd::new(self.done.as_fd(), PollFlags::POLLIN)
    }

    pub(super) fn is_done(&self) -> bool {
        poll(&mut [self.poll_fd()], PollTimeout::ZERO).is_ok_and(|ready| ready > 0)
    }

    /// Returns the result. This blocks unless the task `is_done`.
    pub(super) fn join(self) -> T {
        self.thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}
