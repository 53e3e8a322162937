//! A FIFO that its owner sleeps on. Others write to it, or watch it to learn of the owner's end.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsFd;

use nix::fcntl::OFlag;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use super::StatePath;

/// What a ring means.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub(crate) enum WakeMessage {
    /// Look at the queue again. It grants nothing.
    Wake = b'i',
    /// Go to the front.
    Bump = b'b',
    Cancel = b'c',
}

#[derive(Debug)]
pub(crate) struct WakePipe(File);

impl WakePipe {
    pub(crate) fn create(path: &StatePath) -> io::Result<Self> {
        path.make_fifo()?;
        Self::open(path)
    }

    /// Both ends at once: reading never meets an end of file, and writing never raises SIGPIPE.
    pub(crate) fn open(path: &StatePath) -> io::Result<Self> {
        path.open_fifo(OFlag::O_RDWR | OFlag::O_NONBLOCK).map(Self)
    }

    pub(crate) fn try_clone(&self) -> io::Result<Self> {
        self.0.try_clone().map(Self)
    }

    /// A failure is ignored: a bell that is gone has no owner, and one that is full has been rung.
    pub(crate) fn ring(path: &StatePath, ring: WakeMessage) {
        if let Ok(mut bell) = Self::open(path) {
            let _ = bell.0.write(&[ring as u8]);
        }
    }

    /// Whether the bell has an owner, who has taken every ring.
    pub(crate) fn result_delivered(path: &StatePath) -> bool {
        let is_empty = |bell: Self| poll(&mut [bell.poll_fd()], PollTimeout::ZERO) == Ok(0);
        WakePipeWatch::open(path).is_ok() && Self::open(path).is_ok_and(is_empty)
    }

    /// Takes every ring so far. A cancel outweighs the others.
    pub(crate) fn take(&self) -> Option<WakeMessage> {
        let mut rings = Vec::new();
        // The read ends in `WouldBlock`, and keeps what came before.
        let _ = (&self.0).read_to_end(&mut rings);
        [WakeMessage::Cancel, WakeMessage::Bump, WakeMessage::Wake]
            .into_iter()
            .find(|&ring| rings.contains(&(ring as u8)))
    }

    pub(crate) fn poll_fd(&self) -> PollFd<'_> {
        PollFd::new(self.0.as_fd(), PollFlags::POLLIN)
    }
}

/// The writing end of another's bell. Linux flags it with `POLLERR` when the owner's end closes.
#[derive(Debug)]
pub(crate) struct WakePipeWatch(File);

impl WakePipeWatch {
    /// Other kernels say nothing to a writer that asks for no event, so a timer is needed there.
    pub(crate) const IS_RELIABLE: bool = cfg!(target_os = "linux");

    /// Fails if the owner has already gone.
    pub(crate) fn open(path: &StatePath) -> io::Result<Self> {
        path.open_fifo(OFlag::O_WRONLY | OFlag::O_NONBLOCK).map(Self)
    }

    pub(crate) fn poll_fd(&self) -> PollFd<'_> {
        PollFd::new(self.0.as_fd(), PollFlags::empty())
    }
}
