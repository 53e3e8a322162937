//! Slow work, such as reading files, on a small pool of threads, so that the event loop never waits for it.

use std::collections::VecDeque;
use std::io::{self, PipeReader};
use std::os::fd::AsFd;
use std::sync::{Mutex, MutexGuard, PoisonError, mpsc};

use nix::poll::{PollFd, PollFlags};

use crate::process::signals;

/// Each thread reserves tens of MiB of address space for its allocator, which a `ulimit -v` counts.
const MAX_THREADS: usize = 4;

static POOL: Mutex<Pool> = Mutex::new(Pool { threads: 0, waiting: VecDeque::new() });

/// The threads, each of which ends when no work is waiting.
struct Pool {
    threads: usize,
    waiting: VecDeque<Box<dyn FnOnce() + Send>>,
}

/// Work that is going on in the background. Dropping it leaves the work to finish unobserved.
pub(crate) struct Task<T> {
    result: mpsc::Receiver<T>,
    /// The other end of this pipe closes when the work is done, which wakes the event loop.
    done: PipeReader,
}

impl<T: Send + 'static> Task<T> {
    pub(super) fn spawn(work: impl FnOnce() -> T + Send + 'static) -> io::Result<Self> {
        let (done, working) = io::pipe()?;
        let (sender, result) = mpsc::channel();
        let mut pool = lock_pool();
        if pool.threads < MAX_THREADS {
            match signals::spawn_with_signals_blocked(work_until_idle) {
                Ok(_) => pool.threads += 1,
                Err(cause) if pool.threads == 0 => return Err(cause),
                // The threads that exist will get to the work.
                Err(_) => {}
            }
        }
        pool.waiting.push_back(Box::new(move || {
            let _ = sender.send(work());
            drop(working);
        }));
        Ok(Self { result, done })
    }

    pub(super) fn poll_fd(&self) -> PollFd<'_> {
        PollFd::new(self.done.as_fd(), PollFlags::POLLIN)
    }

    /// Returns the result once, when the work is done.
    pub(super) fn take_result(&self) -> Option<T> {
        self.result.try_recv().ok()
    }
}

fn work_until_idle() {
    loop {
        let mut pool = lock_pool();
        let Some(work) = pool.waiting.pop_front() else {
            pool.threads -= 1;
            return;
        };
        drop(pool);
        work();
    }
}

fn lock_pool() -> MutexGuard<'static, Pool> {
    POOL.lock().unwrap_or_else(PoisonError::into_inner)
}
