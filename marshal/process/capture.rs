//! Reading a command's output in a way that cannot harm the command.
//!
//! Each pipe has an output drainer: a helper process that holds the reading end, and does nothing while
//! marshal reads. If marshal ends first, or the command leaves a daemon behind, the drainer passes
//! the rest on, so that no writer gets SIGPIPE and no output is lost.

use std::fs::File;
use std::io::{self, PipeWriter, Read, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

use nix::fcntl::{FcntlArg, FdFlag, OFlag, fcntl};
use nix::libc;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::pty::{Winsize, openpty};
use nix::sys::termios::{LocalFlags, OutputFlags, SetArg, tcgetattr, tcsetattr};

use super::helper::{self, Helper, Role};
use crate::sys::stdio::{self, Author, Stream};

pub(crate) const BUFFER_BYTES: usize = 64 * 1024;

/// The reading end of a command's stdout or stderr.
pub(crate) struct Capture {
    source: File,
    drainer: Helper,
    /// The drainer takes over when this pipe closes.
    _alive: PipeWriter,
}

/// The result of one read that does not block.
pub(crate) enum Chunk<'a> {
    Bytes(&'a [u8]),
    NotYet,
    End,
}

impl Capture {
    /// Makes a pipe, and returns its writing end for the command. `sink` is where the drainer would write.
    pub(crate) fn pipe(sink: BorrowedFd) -> io::Result<(Self, OwnedFd)> {
        let (reader, writer) = io::pipe()?;
        Ok((Self::with_drainer(reader.into(), sink)?, writer.into()))
    }

    /// Makes a pseudo-terminal of the same size as `terminal`, so that the command keeps its colours.
    pub(crate) fn terminal(terminal: BorrowedFd) -> io::Result<(Self, OwnedFd)> {
        let pair = openpty(&window_size(terminal), None)?;
        for end in [&pair.master, &pair.slave] {
            fcntl(end, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC))?;
        }
        // The real terminal adds the carriage returns.
        let mut settings = tcgetattr(&pair.slave)?;
        settings.output_flags.remove(OutputFlags::OPOST);
        tcsetattr(&pair.slave, SetArg::TCSANOW, &settings)?;
        Ok((Self::with_drainer(pair.master, terminal)?, pair.slave))
    }

    fn with_drainer(source: OwnedFd, sink: BorrowedFd) -> io::Result<Self> {
        fcntl(&source, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        let (watched, alive) = io::pipe()?;
        let drainer = helper::spawn(Role::OutputDrainer, |command| {
            command.stdin(source.try_clone()?).stdout(sink.try_clone_to_owned()?).stderr(watched);
            Ok(())
        })?;
        Ok(Self { source: source.into(), drainer, _alive: alive })
    }

    pub(crate) fn read<'a>(&self, buffer: &'a mut [u8]) -> Chunk<'a> {
        read(&self.source, buffer)
    }

    pub(crate) fn poll_fd(&self) -> PollFd<'_> {
        PollFd::new(self.source.as_fd(), PollFlags::POLLIN)
    }

    /// Whether the command has set up this pseudo-terminal to read single keys from it.
    pub(crate) fn reads_keys(&self) -> bool {
        tcgetattr(&self.source).is_ok_and(|modes| !modes.local_flags.contains(LocalFlags::ICANON))
    }

    /// Gives the command input on its pseudo-terminal.
    pub(crate) fn send_input(&self, bytes: &[u8]) {
        let _ = (&self.source).write(bytes);
    }

    pub(crate) fn resize_like(&self, terminal: BorrowedFd) {
        let size = window_size(terminal);
        // SAFETY: the request takes a pointer to one `winsize`, and only fails on a pipe.
        unsafe { libc::ioctl(self.source.as_raw_fd(), libc::TIOCSWINSZ, &raw const size) };
    }

    /// Closes the reading end for good. Merely dropping a capture hands it to the drainer.
    pub(crate) fn close(mut self) {
        self.drainer.kill();
    }
}

/// The main function of [`Role::OutputDrainer`]. Its stdin is the source, its stdout is the sink, and its
/// stderr is a pipe that closes when it must take over.
pub(crate) fn drainer_main() -> io::Result<()> {
    helper::close_inherited_descriptors(None);
    let duplicate = |descriptor: BorrowedFd| descriptor.try_clone_to_owned().map(File::from);
    let source = duplicate(io::stdin().as_fd())?;
    io::copy(&mut duplicate(io::stderr().as_fd())?, &mut io::sink())?;

    let mut buffer = vec![0; BUFFER_BYTES];
    loop {
        match read(&source, &mut buffer) {
            // A closed terminal or a full disk must not stop the reading.
            Chunk::Bytes(bytes) => drop(stdio::write(Stream::Out, Author::Marshal, bytes)),
            Chunk::NotYet => {
                _ = poll(&mut [PollFd::new(source.as_fd(), PollFlags::POLLIN)], PollTimeout::NONE)
            }
            Chunk::End => return Ok(()),
        }
    }
}

fn read<'a>(mut source: &File, buffer: &'a mut [u8]) -> Chunk<'a> {
    match source.read(buffer) {
        Err(error) if matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted) => {
            Chunk::NotYet
        }
        // A pseudo-terminal ends in an error, where a pipe ends in nothing.
        Ok(0) | Err(_) => Chunk::End,
        Ok(length) => Chunk::Bytes(&buffer[..length]),
    }
}

fn window_size(terminal: BorrowedFd) -> Winsize {
    let mut size = Winsize { ws_row: 24, ws_col: 80, ws_xpixel: 0, ws_ypixel: 0 };
    // SAFETY: the request takes a pointer to one `winsize`, and leaves it alone if it fails.
    unsafe { libc::ioctl(terminal.as_raw_fd(), libc::TIOCGWINSZ, &raw mut size) };
    size
}
