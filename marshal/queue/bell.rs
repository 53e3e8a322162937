//! A FIFO that its owner sleeps on. Others write to it, or watch it to learn of the owner's end.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use nix::libc::O_NONBLOCK;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::stat::Mode;

use super::folder::making_parent;

/// What a ring means.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub(crate) enum Call {
    /// Look again. It promises nothing.
    Invite = b'i',
    Cancel = b'c',
}

#[derive(Debug)]
pub(crate) struct Bell(File);

impl Bell {
    pub(crate) fn hang(path: &Path) -> io::Result<Self> {
        making_parent(path, |path| Ok(nix::unistd::mkfifo(path, Mode::S_IRUSR | Mode::S_IWUSR)?))?;
        Self::open(path)
    }

    /// Both ends at once: reading never meets an end of file, and writing never raises SIGPIPE.
    pub(crate) fn open(path: &Path) -> io::Result<Self> {
        File::options().read(true).write(true).custom_flags(O_NONBLOCK).open(path).map(Self)
    }

    pub(crate) fn try_clone(&self) -> io::Result<Self> {
        self.0.try_clone().map(Self)
    }

    /// A bell that is gone or full has nobody left to tell.
    pub(crate) fn ring(path: &Path, call: Call) {
        if let Ok(mut bell) = Self::open(path) {
            let _ = bell.0.write(&[call as u8]);
        }
    }

    /// Whether the bell has an owner, who has taken every ring.
    pub(crate) fn was_heard(path: &Path) -> bool {
        let is_silent = |bell: Self| poll(&mut [bell.poll_fd()], PollTimeout::ZERO) == Ok(0);
        Watch::open(path).is_ok() && Self::open(path).is_ok_and(is_silent)
    }

    /// Takes every ring so far, and says whether one was a cancel.
    pub(crate) fn was_cancelled(&self) -> bool {
        let mut calls = Vec::new();
        // The read ends in `WouldBlock`, and keeps what came before.
        let _ = (&self.0).read_to_end(&mut calls);
        calls.contains(&(Call::Cancel as u8))
    }

    pub(crate) fn poll_fd(&self) -> PollFd<'_> {
        PollFd::new(self.0.as_fd(), PollFlags::POLLIN)
    }
}

/// The writing end of another's bell. Linux flags it with `POLLERR` when the owner's end closes.
#[derive(Debug)]
pub(super) struct Watch(File);

impl Watch {
    /// Other kernels say nothing to a writer that asks for no event, so a timer stands in there.
    pub(super) const IS_RELIABLE: bool = cfg!(target_os = "linux");

    /// Fails if the owner has already gone.
    pub(super) fn open(path: &Path) -> io::Result<Self> {
        File::options().write(true).custom_flags(O_NONBLOCK).open(path).map(Self)
    }

    pub(super) fn poll_fd(&self) -> PollFd<'_> {
        PollFd::new(self.0.as_fd(), PollFlags::empty())
    }
}
