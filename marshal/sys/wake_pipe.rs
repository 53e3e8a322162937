//! Wake pipes: FIFOs that a waiter, a holder or a job sleeps on. Others write to one to send its owner a
//! message, or watch it to learn when the owner has gone.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsFd;

use nix::fcntl::OFlag;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use super::StatePath;

/// A message of one byte.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub(crate) enum WakeMessage {
    /// Read the queue again. This grants nothing by itself.
    Wake = b'i',
    /// Move to the front of the queue.
    Bump = b'b',
    /// Stop the run's commands, and start no more of them.
    Pause = b'p',
    Resume = b'r',
    Cancel = b'c',
}

/// What a run has been asked to do about its pause.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum PauseRequest {
    Pause,
    Resume,
}

#[derive(Debug)]
pub(crate) struct WakePipe(File);

impl WakeMessage {
    pub(crate) fn pause_request(self) -> Option<PauseRequest> {
        match self {
            Self::Pause => Some(PauseRequest::Pause),
            Self::Resume => Some(PauseRequest::Resume),
            Self::Wake | Self::Bump | Self::Cancel => None,
        }
    }
}

impl WakePipe {
    pub(crate) fn create(path: &StatePath) -> io::Result<Self> {
        path.make_fifo()?;
        Self::open(path)
    }

    /// Opens both ends at once, so that reading never meets an end of file, and writing never raises
    /// SIGPIPE.
    pub(crate) fn open(path: &StatePath) -> io::Result<Self> {
        path.open_fifo(OFlag::O_RDWR | OFlag::O_NONBLOCK).map(Self)
    }

    pub(crate) fn try_clone(&self) -> io::Result<Self> {
        self.0.try_clone().map(Self)
    }

    /// Sends a message. A failure is ignored, since a pipe that is gone has no owner, and the owner of a
    /// full one will wake anyway.
    pub(crate) fn send(path: &StatePath, message: WakeMessage) {
        if let Ok(mut pipe) = Self::open(path) {
            let _ = pipe.0.write(&[message as u8]);
        }
    }

    /// Whether the pipe has an owner who has read every message.
    pub(crate) fn is_drained(path: &StatePath) -> bool {
        let is_empty = |pipe: Self| poll(&mut [pipe.poll_fd()], PollTimeout::ZERO) == Ok(0);
        WakePipeWatch::open(path).is_ok() && Self::open(path).is_ok_and(is_empty)
    }

    /// Reads every message so far, and returns the most important: a cancel, then the last pause or resume, then
    /// a bump, then a wake-up.
    pub(crate) fn take_message(&self) -> Option<WakeMessage> {
        let mut bytes = Vec::new();
        // The read ends in `WouldBlock`, and keeps what came before.
        let _ = (&self.0).read_to_end(&mut bytes);
        let last_of = |messages: &[WakeMessage]| {
            bytes
                .iter()
                .rev()
                .find_map(|&byte| messages.iter().copied().find(|&message| message as u8 == byte))
        };
        last_of(&[WakeMessage::Cancel])
            .or_else(|| last_of(&[WakeMessage::Pause, WakeMessage::Resume]))
            .or_else(|| last_of(&[WakeMessage::Bump]))
            .or_else(|| last_of(&[WakeMessage::Wake]))
    }

    pub(crate) fn poll_fd(&self) -> PollFd<'_> {
        PollFd::new(self.0.as_fd(), PollFlags::POLLIN)
    }
}

/// The writing end of another process's wake pipe. Linux flags it with `POLLERR` when the owner's end
/// closes.
#[derive(Debug)]
pub(crate) struct WakePipeWatch(File);

impl WakePipeWatch {
    /// Other kernels report nothing to a writer that asks for no event, so a timer is needed there.
    pub(crate) const IS_RELIABLE: bool = cfg!(target_os = "linux");

    /// This fails if the owner has already gone.
    pub(crate) fn open(path: &StatePath) -> io::Result<Self> {
        path.open_fifo(OFlag::O_WRONLY | OFlag::O_NONBLOCK).map(Self)
    }

    pub(crate) fn poll_fd(&self) -> PollFd<'_> {
        PollFd::new(self.0.as_fd(), PollFlags::empty())
    }
}
