//! The state that this process was started with, recorded before Rust's start-up code changes it. That code
//! ignores SIGPIPE, and opens `/dev/null` for a closed stdin, stdout or stderr.

use std::mem::MaybeUninit;
use std::os::fd::RawFd;
use std::sync::atomic::{AtomicBool, AtomicU8, Ordering::Relaxed};

use nix::libc;

static IGNORED_SIGPIPE: AtomicBool = AtomicBool::new(false);
/// A bit for each of the descriptors 0, 1 and 2.
static CLOSED: AtomicU8 = AtomicU8::new(0);

#[used]
#[cfg_attr(target_os = "linux", unsafe(link_section = ".init_array"))]
#[cfg_attr(target_os = "macos", unsafe(link_section = "__DATA,__mod_init_func"))]
static BEFORE_MAIN: extern "C" fn() = record_initial_state;

pub(crate) fn ignored_sigpipe() -> bool {
    IGNORED_SIGPIPE.load(Relaxed)
}

pub(crate) fn was_closed(descriptor: RawFd) -> bool {
    CLOSED.load(Relaxed) & 1 << descriptor != 0
}

extern "C" fn record_initial_state() {
    let mut before = MaybeUninit::<libc::sigaction>::zeroed();
    // SAFETY: with no new action the call only fills `before`, and all zeros is a valid action.
    let before = unsafe {
        libc::sigaction(libc::SIGPIPE, std::ptr::null(), before.as_mut_ptr());
        before.assume_init()
    };
    IGNORED_SIGPIPE.store(before.sa_sigaction == libc::SIG_IGN, Relaxed);
    for descriptor in 0..=libc::STDERR_FILENO {
        // SAFETY: `F_GETFD` only reads, and fails on a closed descriptor.
        if unsafe { libc::fcntl(descriptor, libc::F_GETFD) } < 0 {
            CLOSED.fetch_or(1 << descriptor, Relaxed);
        }
    }
}
