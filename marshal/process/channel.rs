//! Typed messages between marshal and a helper process, as one line of JSON each on a pipe.
//!
//! The receiver also learns of the sender's death, since the pipe closes then.

use std::io::{self, PipeReader, PipeWriter, Write};
use std::marker::PhantomData;
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::process::Command;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::model::{Moment, TicketId};

/// The writing end of a channel.
pub(crate) struct Sender<T> {
    pipe: PipeWriter,
    message_type: PhantomData<T>,
}

/// The reading end of a channel.
pub(crate) struct Receiver<T, Pipe = PipeReader> {
    /// This is `None` once the sender has closed its end.
    pipe: Option<Pipe>,
    unread: Vec<u8>,
    /// How many of the unread bytes are known to hold no newline.
    searched: usize,
    message_type: PhantomData<T>,
}

/// A message to a helper that watches over commands.
#[derive(Serialize, Deserialize)]
pub(crate) enum ToWatcher<T> {
    /// A command is about to exec. It sends this itself, so it never runs without being watched.
    Started(u32, TicketId),
    FromMarshal(T),
}

/// Makes a channel to a helper. The second value is the helper's stdin.
pub(crate) fn to_helper<T>() -> io::Result<(Sender<T>, PipeReader)> {
    let (reader, pipe) = io::pipe()?;
    Ok((Sender { pipe, message_type: PhantomData }, reader))
}

/// Writes one message. A helper calls this with its stdout to answer marshal.
pub(crate) fn send(mut pipe: impl Write, message: &impl Serialize) -> io::Result<()> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    pipe.write_all(&line)
}

impl<T: Serialize> Sender<T> {
    pub(crate) fn send(&self, message: &T) -> io::Result<()> {
        send(&self.pipe, message)
    }
}

impl<T> Sender<ToWatcher<T>> {
    /// Has `command` send [`ToWatcher::Started`] between its fork and its exec.
    pub(crate) fn announce(&self, command: &mut Command, ticket: TicketId) -> io::Result<()> {
        let pipe = self.pipe.try_clone()?;
        let announce = move || {
            // Serde would allocate, which is not safe after a fork.
            let mut line = io::Cursor::new([0; 64]);
            writeln!(line, r#"{{"Started":[{},"{ticket}"]}}"#, std::process::id())?;
            (&pipe).write_all(&line.get_ref()[..line.position() as usize])
        };
        // SAFETY: the closure formats on the stack and calls `getpid` and `write`, which are all safe
        // between fork and exec.
        unsafe { command.pre_exec(announce) };
        Ok(())
    }
}

impl<T: DeserializeOwned, Pipe: AsFd> Receiver<T, Pipe> {
    pub(crate) fn new(pipe: Pipe) -> Self {
        Self { pipe: Some(pipe), unread: Vec::new(), searched: 0, message_type: PhantomData }
    }

    /// Blocks until a message comes. Returns `None` if the sender has closed its end.
    pub(crate) fn receive(&mut self) -> Option<T> {
        self.receive_with(|| PollTimeout::NONE)
    }

    /// Blocks until a message comes, the sender closes its end, or `deadline` passes.
    pub(crate) fn receive_by(&mut self, deadline: Moment) -> Option<T> {
        self.receive_with(|| deadline.poll_timeout())
    }

    /// Returns a message that has already come. Call it until it returns `None` before polling again,
    /// since one read may bring several messages.
    pub(crate) fn try_receive(&mut self) -> Option<T> {
        self.receive_with(|| PollTimeout::ZERO)
    }

    /// Whether a message has come, without taking it.
    pub(crate) fn has_message(&mut self) -> bool {
        self.fill_line(|| PollTimeout::ZERO).is_some()
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.pipe.is_none()
    }

    pub(crate) fn poll_fd(&self) -> Option<PollFd<'_>> {
        Some(PollFd::new(self.pipe.as_ref()?.as_fd(), PollFlags::POLLIN))
    }

    fn receive_with(&mut self, timeout: impl Fn() -> PollTimeout) -> Option<T> {
        let end = self.fill_line(timeout)?;
        self.searched = 0;
        let message = serde_json::from_slice(self.unread.drain(..=end).as_slice()).ok();
        // Both ends are the same program, so a line that cannot be read means that the sender is broken.
        if message.is_none() {
            self.pipe = None;
            self.unread.clear();
        }
        message
    }

    /// Reads until there is a whole line, and returns the position of its newline.
    fn fill_line(&mut self, timeout: impl Fn() -> PollTimeout) -> Option<usize> {
        loop {
            if let Some(offset) = memchr::memchr(b'\n', &self.unread[self.searched..]) {
                return Some(self.searched + offset);
            }
            self.searched = self.unread.len();
            match poll(&mut [self.poll_fd()?], timeout()) {
                Ok(0) => return None,
                Ok(_) => self.read_once(),
                // A signal interrupted the wait.
                Err(_) => {}
            }
        }
    }

    fn read_once(&mut self) {
        let Some(pipe) = &self.pipe else { return };
        let mut bytes = [0; 8192];
        match nix::unistd::read(pipe, &mut bytes) {
            Ok(length @ 1..) => self.unread.extend(&bytes[..length]),
            Err(Errno::EINTR) => {}
            Ok(0) | Err(_) => self.pipe = None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_announces_itself_between_marshals_messages() {
        let (sender, pipe) = to_helper::<ToWatcher<String>>().unwrap();
        let mut receiver = Receiver::<ToWatcher<String>>::new(pipe);
        assert!(!receiver.has_message());

        let long_text = "x".repeat(20_000);
        sender.send(&ToWatcher::FromMarshal(long_text.clone())).unwrap();
        let ticket = "0123456789ab".parse().unwrap();
        let mut command = Command::new("true");
        sender.announce(&mut command, ticket).unwrap();
        let mut child = command.spawn().unwrap();
        child.wait().unwrap();
        drop((sender, command));

        assert!(matches!(receiver.receive(), Some(ToWatcher::FromMarshal(text)) if text == long_text));
        let expected = (child.id(), ticket);
        assert!(matches!(receiver.receive(), Some(ToWatcher::Started(pid, id)) if (pid, id) == expected));
        assert!(receiver.receive().is_none() && receiver.is_closed());
    }
}
