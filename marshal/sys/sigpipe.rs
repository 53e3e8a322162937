//! Whether SIGPIPE was ignored at the start. Rust's start-up ignores it, and forgets what it was.

use std::mem::MaybeUninit;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use nix::libc;

static WAS_IGNORED: AtomicBool = AtomicBool::new(false);

pub(crate) fn was_ignored() -> bool {
    WAS_IGNORED.load(Relaxed)
}

/// Runs before `main`.
pub(super) extern "C" fn note() {
    let mut before = MaybeUninit::<libc::sigaction>::zeroed();
    // SAFETY: with no new action the call only fills `before`, and all zeros is a valid action.
    let before = unsafe {
        libc::sigaction(libc::SIGPIPE, std::ptr::null(), before.as_mut_ptr());
        before.assume_init()
    };
    WAS_IGNORED.store(before.sa_sigaction == libc::SIG_IGN, Relaxed);
}
