//! What a command gets for stdout and stderr, and passing on what it writes there.

use std::io::{self, ErrorKind, IsTerminal};
use std::os::fd::OwnedFd;
use std::process::Command;

use nix::poll::PollFd;

use crate::config::Probe;
use crate::exec::event::{Observer, Surface};
use crate::plan::Step;
use crate::process::capture::{BUFFER_BYTES, Capture, Chunk};
use crate::process::child;
use crate::process::terminal::{self, Terminal};
use crate::sys::stdio::{self, Stream};

/// This is set for a command whose terminal is one of marshal's pseudo-terminals, where a nested run must
/// not draw bars.
pub(crate) const CAPTURED_VARIABLE: &str = "MARSHAL_CAPTURED";

/// This is more than a pipe holds. Output beyond it comes from a daemon, and is left to the output drainer.
const MAX_BYTES_AFTER_EXIT: usize = 2 << 20;

const BOTH: [Stream; 2] = [Stream::Out, Stream::Err];

/// The captured streams of one command. A stream that is not captured is inherited from marshal.
pub(super) struct Output {
    captures: Vec<(Stream, Capture)>,
    /// The buffer is empty if nothing is captured. On the stack it would cost every run its page faults.
    buffer: Vec<u8>,
    /// Once the command has ended, this much more is read even if it cannot be written yet.
    bytes_left_after_exit: Option<usize>,
}

impl Output {
    pub(super) fn connect(
        command: &mut Command,
        step: &Step,
        surface: Surface,
        repeats_last_lines: bool,
    ) -> io::Result<Self> {
        let captures = capture(command, step, surface, repeats_last_lines)?;
        let buffer = vec![0; if captures.is_empty() { 0 } else { BUFFER_BYTES }];
        Ok(Self { captures, buffer, bytes_left_after_exit: None })
    }

    pub(super) fn is_captured(&self) -> bool {
        !self.captures.is_empty()
    }

    pub(super) fn on_exit(&mut self) {
        self.bytes_left_after_exit.get_or_insert(MAX_BYTES_AFTER_EXIT);
    }

    /// A stream that is backed up is not read, so the command blocks as it would without marshal.
    pub(super) fn poll_fds(&self) -> impl Iterator<Item = PollFd<'_>> {
        let flowing = self.captures.iter().filter(|(stream, _)| !stdio::is_backed_up(*stream));
        flowing.map(|(_, capture)| capture.poll_fd())
    }

    pub(super) fn resize(&self) {
        self.captures.iter().for_each(|(_, capture)| capture.resize_like(Stream::Out.descriptor()));
    }

    /// Passes on one read of each stream, or all that is left once the command has exited. `inspect` sees
    /// the bytes too.
    pub(super) fn relay(
        &mut self,
        step: usize,
        observer: &mut dyn Observer,
        terminal: Option<&Terminal>,
        mut inspect: impl FnMut(Stream, &[u8]),
    ) {
        let Self { captures, buffer, bytes_left_after_exit } = self;
        let has_ended = |(stream, capture): &mut (Stream, Capture)| {
            let mut may_read = !stdio::is_backed_up(*stream);
            while may_read || bytes_left_after_exit.is_some_and(|left| left > 0) {
                may_read = false;
                let bytes = match capture.read(buffer) {
                    Chunk::Bytes(bytes) => bytes,
                    Chunk::NotYet => return false,
                    Chunk::End => return true,
                };
                *bytes_left_after_exit = bytes_left_after_exit.map(|left| left.saturating_sub(bytes.len()));
                inspect(*stream, bytes);
                let mut passed = Ok(());
                let mut pass = || passed = observer.output(step, *stream, bytes);
                // The answer to a terminal query would go to the real terminal, while the command reads its
                // pseudo-terminal. So marshal carries it over.
                match terminal.filter(|_| terminal::queries(bytes).next().is_some() && capture.reads_keys()) {
                    Some(terminal) => capture.send_input(&terminal.answer_to(pass)),
                    None => pass(),
                }
                if passed.is_err_and(|error| error.kind() == ErrorKind::BrokenPipe) {
                    return true;
                }
            }
            false
        };
        captures.extract_if(.., has_ended).for_each(|(_, capture)| capture.close());
    }
}

/// Decides which streams are captured, and how.
fn capture(
    command: &mut Command,
    step: &Step,
    surface: Surface,
    repeats_last_lines: bool,
) -> io::Result<Vec<(Stream, Capture)>> {
    // Python and C's stdio hold back their output unless it goes to a terminal, so `ready.log` needs one.
    let awaits_log = matches!(step.probe(), Some(Probe::Log(_)));
    let open = |stream: Stream, command: &mut Command| {
        if !awaits_log || stream == Stream::Err {
            return Capture::pipe(stream.descriptor());
        }
        prepare_for_terminal(command);
        // The output ends up in a file or a pipe, where colours and redrawn lines do not belong.
        if !stream.descriptor().is_terminal() {
            command.env("TERM", "dumb");
        }
        Capture::terminal(stream.descriptor())
    };
    let (capture, end) = match surface {
        Surface::Bars if !step.interactive => {
            prepare_for_terminal(command);
            // Cargo shows no progress when it believes that it runs in CI, and the bar needs its count.
            if step.workspace.is_some() && std::env::var_os("CI").is_some() {
                command.envs([("CARGO_TERM_PROGRESS_WHEN", "always"), ("CARGO_TERM_PROGRESS_WIDTH", "80")]);
            }
            Capture::terminal(Stream::Out.descriptor())?
        }
        Surface::Plain if !step.runs_alone => return capture_apart(command, &BOTH, open),
        Surface::Log => open(Stream::Out, command)?,
        Surface::Bars | Surface::Plain => {
            let must_be_seen = |stream: &Stream| {
                awaits_log || (repeats_last_lines && !step.interactive && stream.plain_target().is_some())
            };
            let captured: Vec<Stream> = BOTH.into_iter().filter(must_be_seen).collect();
            if captured.len() < BOTH.len() {
                child::keep_closed(command, &[1, 2]);
            }
            // Two pipes would lose the order of what goes to one place.
            if captured.len() < BOTH.len()
                || Stream::Out.plain_target().is_none_or(|out| Some(out) != Stream::Err.plain_target())
            {
                return capture_apart(command, &captured, open);
            }
            open(Stream::Out, command)?
        }
    };
    command.stdout(end.try_clone()?).stderr(end);
    Ok(vec![(Stream::Out, capture)])
}

/// Sets the variables of a command that writes to a pseudo-terminal, where a pager would wait for keys.
fn prepare_for_terminal(command: &mut Command) {
    command.envs([(CAPTURED_VARIABLE, "1"), ("PAGER", "cat"), ("GIT_PAGER", "cat")]);
}

fn capture_apart(
    command: &mut Command,
    streams: &[Stream],
    open: impl Fn(Stream, &mut Command) -> io::Result<(Capture, OwnedFd)>,
) -> io::Result<Vec<(Stream, Capture)>> {
    let connect = |&stream: &Stream| {
        let (capture, end) = open(stream, command)?;
        match stream {
            Stream::Out => command.stdout(end),
            Stream::Err => command.stderr(end),
        };
        Ok((stream, capture))
    };
    streams.iter().map(connect).collect()
}
