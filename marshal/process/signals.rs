//! Turns signals into bytes on a pipe, and gives commands the signals they would have had anyway.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, IntoRawFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::atomic::{AtomicI32, AtomicU32, Ordering::Relaxed};

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::libc;
use nix::poll::{PollFd, PollFlags};
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, raise, sigaction};

use crate::sys::{platform, sigpipe};

const ENDING: [Signal; 4] = [Signal::SIGINT, Signal::SIGQUIT, Signal::SIGTERM, Signal::SIGHUP];
const USERS: [Signal; 2] = [Signal::SIGUSR1, Signal::SIGUSR2];
const FROM_TERMINAL: u8 = 0x80;

static PIPE: AtomicI32 = AtomicI32::new(-1);
/// A bit for each signal that was ignored when marshal started.
static IGNORED: AtomicU32 = AtomicU32::new(0);
/// The last ending signal that arrived, or 0.
static ENDED_BY: AtomicI32 = AtomicI32::new(0);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Received {
    /// Ctrl-C or Ctrl-\, which the terminal has given to the commands too.
    Keyboard(Signal),
    /// An ending signal that marshal alone may have got.
    Sent(Signal),
    /// It means nothing to marshal, and may mean something to a command.
    User(Signal),
    Suspend,
    Resize,
}

pub(crate) struct Signals(File);

impl Signals {
    /// A caller that draws also hears of Ctrl-Z and of a resized window.
    pub(crate) fn catch(draws: bool) -> io::Result<Self> {
        let (reader, writer) = io::pipe()?;
        fcntl(&reader, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        fcntl(&writer, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        PIPE.store(writer.into_raw_fd(), Relaxed);

        let drawing = [Signal::SIGTSTP, Signal::SIGWINCH].into_iter().filter(|_| draws);
        ENDING.into_iter().chain(USERS).chain(drawing).for_each(catch_unless_ignored);
        // Ignoring this one would throw exit codes away, so only the commands inherit that.
        note_if_ignored(Signal::SIGCHLD, set(Signal::SIGCHLD, SigHandler::SigAction(handle)));
        SigSet::from(Signal::SIGCHLD).thread_unblock()?;
        Ok(Self(OwnedFd::from(reader).into()))
    }

    pub(crate) fn take(&self) -> Vec<Received> {
        let mut bytes = [0; 64];
        let count = (&self.0).read(&mut bytes).unwrap_or(0);
        let received = |&byte: &u8| match Signal::try_from(i32::from(byte & !FROM_TERMINAL)).ok()? {
            Signal::SIGTSTP => Some(Received::Suspend),
            Signal::SIGWINCH => Some(Received::Resize),
            signal @ (Signal::SIGINT | Signal::SIGQUIT) if byte & FROM_TERMINAL != 0 => {
                Some(Received::Keyboard(signal))
            }
            signal if USERS.contains(&signal) => Some(Received::User(signal)),
            signal => ENDING.contains(&signal).then_some(Received::Sent(signal)),
        };
        bytes[..count].iter().filter_map(received).collect()
    }

    pub(crate) fn poll_fd(&self) -> PollFd<'_> {
        PollFd::new(self.0.as_fd(), PollFlags::POLLIN)
    }

    /// Stops as Ctrl-Z would have, and returns after `fg` or `bg`.
    pub(crate) fn suspend(&self) {
        set(Signal::SIGTSTP, SigHandler::SigDfl);
        let _ = raise(Signal::SIGTSTP);
        set(Signal::SIGTSTP, SigHandler::SigAction(handle));
    }
}

/// Follows a command that has stopped itself, so that the shell takes the terminal back.
pub(crate) fn suspend_if_in_foreground() {
    if nix::unistd::tcgetpgrp(io::stdin()) == Ok(nix::unistd::getpgrp()) {
        let _ = raise(Signal::SIGTSTP);
    }
}

/// Makes a write past the limit on file size an error that can be reported, as a full disk is.
pub(crate) fn survive_file_size_limit() {
    catch_unless_ignored(Signal::SIGXFSZ);
}

/// Ends this process by `signal`, which is how a shell tells that a script should stop too.
pub(crate) fn die_by(signal: Signal) {
    // The command's core dump is the one worth having.
    let _ = nix::sys::resource::setrlimit(nix::sys::resource::Resource::RLIMIT_CORE, 0, 0);
    set(signal, SigHandler::SigDfl);
    let _ = raise(signal);
}

/// Gives the command the dispositions that marshal was started with.
pub(crate) fn restore_for(command: &mut Command) {
    note_if_ignored(Signal::SIGPIPE, sigpipe::was_ignored());
    let restore = || {
        for signal in ENDING.into_iter().chain([Signal::SIGPIPE, Signal::SIGCHLD]) {
            let ignored = IGNORED.load(Relaxed) & bit(signal) != 0;
            set(signal, if ignored { SigHandler::SigIgn } else { SigHandler::SigDfl });
        }
        // A Ctrl-C just before the fork found no command to reach.
        if let Ok(signal) = Signal::try_from(ENDED_BY.load(Relaxed)) {
            raise(signal)?;
        }
        Ok(())
    };
    // SAFETY: the closure reads atomics and calls `sigaction` and `raise`, all safe after a fork.
    unsafe { command.pre_exec(restore) };
}

fn catch_unless_ignored(signal: Signal) {
    let was_ignored = set(signal, SigHandler::SigAction(handle));
    if was_ignored {
        set(signal, SigHandler::SigIgn);
    }
    note_if_ignored(signal, was_ignored);
}

fn note_if_ignored(signal: Signal, was_ignored: bool) {
    if was_ignored {
        IGNORED.fetch_or(bit(signal), Relaxed);
    }
}

fn bit(signal: Signal) -> u32 {
    1 << signal as u32
}

/// Says whether the signal was ignored until now.
fn set(signal: Signal, handler: SigHandler) -> bool {
    let action = SigAction::new(handler, SaFlags::SA_RESTART, SigSet::empty());
    // SAFETY: the only handler ever set is `handle`, which is safe in a signal.
    unsafe { sigaction(signal, &action) }.is_ok_and(|before| matches!(before.handler(), SigHandler::SigIgn))
}

extern "C" fn handle(signal: libc::c_int, info: *mut libc::siginfo_t, _: *mut libc::c_void) {
    let errno = Errno::last_raw();
    if ENDING.iter().any(|&ending| ending as libc::c_int == signal) {
        ENDED_BY.store(signal, Relaxed);
    }
    // SAFETY: the kernel passes a valid `siginfo_t` to a handler set with `SA_SIGINFO`.
    let from_terminal = unsafe { info.as_ref() }.is_some_and(platform::is_from_terminal);
    let byte = signal as u8 | if from_terminal { FROM_TERMINAL } else { 0 };
    // SAFETY: `write` is safe in a handler, the pipe is never closed, and -1 only fails.
    unsafe { libc::write(PIPE.load(Relaxed), (&raw const byte).cast(), 1) };
    Errno::set_raw(errno);
}
