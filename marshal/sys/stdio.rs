//! Writing to stdout and stderr, unbuffered.
//!
//! While an [`Outbox`] is open, no write blocks: what does not fit is queued there. So a reader that has
//! stopped reading cannot keep a run from its signals and time limits.

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::fs::OpenOptionsExt;

use nix::errno::Errno;
use nix::libc;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{SigSet, SigmaskHow, Signal};
use nix::sys::stat::fstat;

use super::at_start;

thread_local! {
    static PENDING: RefCell<Option<Pending>> = const { RefCell::new(None) };
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Stream {
    Out,
    Err,
}

/// Who wrote some output. A step has not passed until all of its own is written.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Author {
    Marshal,
    Step(usize),
}

/// The queue of output that is waiting to be written. Dropping it drops what is still there.
pub(crate) struct Outbox(());

#[derive(Default)]
struct Pending {
    sinks: Vec<Sink>,
    /// The first failed write of each author. A reader that has left does not count as a failure.
    losses: BTreeMap<Author, io::Error>,
}

/// One destination of output. Stdout and stderr share one if they are the same pipe or terminal, where
/// their order matters.
struct Sink {
    streams: Vec<Stream>,
    identity: Option<(libc::dev_t, libc::ino_t)>,
    kind: SinkKind,
    waiting: VecDeque<(Author, VecDeque<u8>)>,
    reader_has_left: bool,
}

enum SinkKind {
    File,
    /// The terminal is opened afresh, since making the caller's descriptor non-blocking would affect the
    /// commands too.
    Terminal(File),
    Pipe,
    /// The caller had closed the descriptor, and it is now `/dev/null`.
    Closed,
}

/// Writes to a stream. While an outbox is open, the only error is a reader that has left. Other errors are
/// returned by [`Outbox::close`].
pub(crate) fn write(stream: Stream, author: Author, mut bytes: &[u8]) -> io::Result<()> {
    if let Some(sent) = PENDING.with_borrow_mut(|pending| Some(pending.as_mut()?.send(stream, author, bytes)))
    {
        return sent;
    }
    while !bytes.is_empty() {
        match nix::unistd::write(stream.descriptor(), bytes) {
            Ok(written) => bytes = &bytes[written..],
            // Another program has made the descriptor non-blocking.
            Err(Errno::EAGAIN) => _ = poll(&mut [stream.poll_fd()], PollTimeout::NONE),
            Err(Errno::EINTR) => {}
            Err(error) => return Err(error.into()),
        }
    }
    Ok(())
}

/// Whether bytes for the stream wait in the outbox.
pub(crate) fn is_backed_up(stream: Stream) -> bool {
    let has_queued = |sink: &Sink| sink.streams.contains(&stream) && !sink.waiting.is_empty();
    with_pending(|pending| pending.sinks.iter().any(has_queued))
}

/// Keeps the kernel from stopping this process for using a terminal that a command has taken.
pub(crate) fn even_in_background<T>(action: impl FnOnce() -> T) -> T {
    let before = SigSet::from(Signal::SIGTTOU).thread_swap_mask(SigmaskHow::SIG_BLOCK);
    let result = action();
    let _ = before.and_then(|before| before.thread_set_mask());
    result
}

fn with_pending<T: Default>(action: impl FnOnce(&mut Pending) -> T) -> T {
    PENDING.with_borrow_mut(|pending| pending.as_mut().map(action).unwrap_or_default())
}

impl Stream {
    pub(crate) fn descriptor(self) -> BorrowedFd<'static> {
        let number = if self == Self::Out { libc::STDOUT_FILENO } else { libc::STDERR_FILENO };
        // SAFETY: Rust's start-up has made sure that both are open, and nothing closes them.
        unsafe { BorrowedFd::borrow_raw(number) }
    }

    /// The device and inode of the file or pipe that the stream leads to. Returns `None` for a terminal or
    /// another device, and for a closed stream.
    pub(crate) fn plain_target(self) -> Option<(libc::dev_t, libc::ino_t)> {
        let stat =
            fstat(self.descriptor()).ok().filter(|stat| stat.st_mode & libc::S_IFMT != libc::S_IFCHR)?;
        Some((stat.st_dev, stat.st_ino))
    }

    fn poll_fd<'fd>(self) -> PollFd<'fd> {
        PollFd::new(self.descriptor(), PollFlags::POLLOUT)
    }
}

impl Outbox {
    pub(crate) fn open() -> Self {
        PENDING.set(Some(Pending::default()));
        Self(())
    }

    /// Writes what fits now.
    pub(crate) fn flush(&self) {
        with_pending(|Pending { sinks, losses }| sinks.iter_mut().for_each(|sink| sink.flush(losses)));
    }

    /// A descriptor to poll for each stream that is backed up.
    pub(crate) fn poll_fds(&self) -> impl Iterator<Item = PollFd<'_>> {
        [Stream::Out, Stream::Err].into_iter().filter(|&stream| is_backed_up(stream)).map(Stream::poll_fd)
    }

    /// Whether any of the author's output has yet to be written.
    pub(crate) fn holds(&self, author: Author) -> bool {
        with_pending(|pending| {
            pending.sinks.iter().flat_map(|sink| &sink.waiting).any(|(by, _)| *by == author)
        })
    }

    /// Drops what is left of the author's bytes. An error says why some of them were never written.
    pub(crate) fn close(&self, author: Author) -> io::Result<()> {
        let unread = self.holds(author).then(|| io::Error::other("nobody read it"));
        let failure = with_pending(|pending| {
            pending.sinks.iter_mut().for_each(|sink| sink.waiting.retain(|(by, _)| *by != author));
            pending.losses.remove(&author)
        });
        failure.or(unread).map_or(Ok(()), Err)
    }
}

impl Drop for Outbox {
    fn drop(&mut self) {
        PENDING.set(None);
    }
}

impl Pending {
    fn send(&mut self, stream: Stream, author: Author, bytes: &[u8]) -> io::Result<()> {
        let known = self.sinks.iter().position(|sink| sink.streams.contains(&stream));
        let index = known.unwrap_or_else(|| self.add_sink(stream));
        let sink = &mut self.sinks[index];
        if !bytes.is_empty() {
            sink.waiting.push_back((author, bytes.to_vec().into()));
            sink.flush(&mut self.losses);
        }
        if sink.reader_has_left { Err(ErrorKind::BrokenPipe.into()) } else { Ok(()) }
    }

    fn add_sink(&mut self, stream: Stream) -> usize {
        let was_closed = at_start::was_closed(stream.descriptor().as_raw_fd());
        let stat = fstat(stream.descriptor()).ok().filter(|_| !was_closed);
        let is_file = stat.is_some_and(|stat| stat.st_mode & libc::S_IFMT == libc::S_IFREG);
        let identity = stat.filter(|_| !is_file).map(|stat| (stat.st_dev, stat.st_ino));
        if let Some(index) =
            self.sinks.iter().position(|sink| identity.is_some() && sink.identity == identity)
        {
            self.sinks[index].streams.push(stream);
            return index;
        }
        let kind = match (was_closed, is_file) {
            (true, _) => SinkKind::Closed,
            (_, true) => SinkKind::File,
            _ => reopen(stream).map_or(SinkKind::Pipe, SinkKind::Terminal),
        };
        let waiting = VecDeque::new();
        self.sinks.push(Sink { streams: vec![stream], identity, kind, waiting, reader_has_left: false });
        self.sinks.len() - 1
    }
}

fn reopen(terminal: Stream) -> Option<File> {
    // Opening the name of a master end would make a new terminal.
    let path = nix::unistd::ttyname(terminal.descriptor()).ok().filter(|path| !path.ends_with("ptmx"))?;
    File::options().write(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(path).ok()
}

impl Sink {
    fn flush(&mut self, losses: &mut BTreeMap<Author, io::Error>) {
        while let Some((author, bytes)) = self.waiting.front_mut() {
            match self.kind.write(self.streams[0], bytes.make_contiguous()) {
                Ok(written) => drop(bytes.drain(..written)),
                Err(Errno::EAGAIN | Errno::EINTR) => return,
                Err(Errno::EPIPE | Errno::ECONNRESET) => {
                    self.reader_has_left = true;
                    bytes.clear();
                }
                Err(error) => {
                    losses.entry(*author).or_insert(error.into());
                    bytes.clear();
                }
            }
            if bytes.is_empty() {
                self.waiting.pop_front();
            }
        }
    }
}

impl SinkKind {
    fn write(&self, stream: Stream, bytes: &[u8]) -> nix::Result<usize> {
        match self {
            Self::Closed => Err(Errno::EBADF),
            Self::File => nix::unistd::write(stream.descriptor(), bytes),
            Self::Terminal(terminal) => even_in_background(|| nix::unistd::write(terminal.as_fd(), bytes)),
            Self::Pipe if poll(&mut [stream.poll_fd()], PollTimeout::ZERO)? == 0 => Err(Errno::EAGAIN),
            // A pipe that polls as writable has room for this much.
            Self::Pipe => nix::unistd::write(stream.descriptor(), &bytes[..bytes.len().min(libc::PIPE_BUF)]),
        }
    }
}
