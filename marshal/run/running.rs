//! A step's command, from its start until nothing of it is left to wait for.

use std::io::{self, ErrorKind};
use std::os::fd::AsFd;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus, Stdio};
use std::time::Duration;

use nix::poll::PollFd;
use nix::sys::signal::Signal;
use nix::unistd::Pid;

use super::{Observer, Stream, Surface};
use crate::model::{Ending, Problem, Result, exit};
use crate::pace::lending::Borrower;
use crate::process::capture::{BUFFER_BYTES, Capture, Chunk};
use crate::process::child::{self, Change, Exit};
use crate::process::signals;
use crate::process::tree::{self, EndingTree};
use crate::project::{Invocation, Step, explain_spawn_failure};
use crate::queue::{Guard, Queue};
use crate::sys::{Moment, platform};

/// Set for a command whose terminal is a pseudo-terminal of marshal's, where a nested run must not draw.
pub(crate) const CAPTURED_VARIABLE: &str = "MARSHAL_CAPTURED";

/// More than a pipe holds. What comes after it is a daemon's, and its keeper's to read.
const LAST_OUTPUT_BYTES: usize = 2 << 20;
/// How long output is awaited from what outlives the command, such as a `tee` that it wrote through.
const LATE_OUTPUT_WAIT: Duration = Duration::from_millis(200);
const COMPILER_WATCH: Duration = Duration::from_millis(20);

pub(super) struct Running {
    pid: Pid,
    pub(super) began: Moment,
    overruns_at: Option<Moment>,
    captures: Vec<(Stream, Capture)>,
    borrower: Option<Borrower>,
    exit: Option<(Exit, Moment)>,
    has_terminal: bool,
    interrupted: bool,
    /// Set once marshal has told the command to end, with the ending that this stands for.
    ending: Option<(EndingTree, Ending)>,
    compiling: Option<Compiling>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Compiling {
    /// The `cargo` on `PATH` may be a script that has yet to start the real one.
    NotYet,
    Yes,
}

impl Running {
    pub(super) fn start(
        queue: &Queue,
        step: &Step,
        invocation: &Invocation,
        guard: &Guard,
        surface: Surface,
    ) -> Result<Self> {
        let mut command = Command::new(&invocation.program);
        command.args(&invocation.args).current_dir(invocation.folder());
        if step.name.is_some() {
            command.env("PWD", invocation.folder().canonicalize().as_deref().unwrap_or(invocation.folder()));
        }
        if step.dies_with_marshal {
            platform::tie_to_this_process(&mut command);
        }
        let captures = connect(&mut command, step, surface).map_err(|cause| {
            Problem::new(format!("cannot capture the output of `{}`: {cause}", step.label))
        })?;
        command.envs(invocation.env.iter().map(|(name, value)| (name, value)));
        let borrower = Borrower::join(queue, step, invocation, guard.id(), &mut command);
        signals::restore_for(&mut command);

        let child = guard.spawn(command).map_err(|cause| explain_spawn_failure(invocation, &cause))?;
        let began = Moment::now();
        Ok(Self {
            pid: Pid::from_raw(child.id().cast_signed()),
            began,
            overruns_at: step.max_run.map(|length| began + length),
            captures,
            borrower,
            exit: None,
            has_terminal: step.interactive,
            interrupted: false,
            ending: None,
            compiling: step.only_while_compiling.then_some(Compiling::NotYet),
        })
    }

    /// Signals the whole tree. The first cause is the one that is reported.
    pub(super) fn end(&mut self, signal: Signal, cause: Ending) {
        match &self.ending {
            Some((tree, _)) => tree.send(signal),
            None if self.exit.is_none() => self.ending = Some((EndingTree::begin(self.pid, signal), cause)),
            None => {}
        }
    }

    /// Signals the command alone, and expects nothing of it.
    pub(super) fn pass_on(&self, signal: Signal) {
        if self.exit.is_none() {
            let _ = nix::sys::signal::kill(self.pid, signal);
        }
    }

    pub(super) fn note_interrupt(&mut self) {
        self.interrupted = true;
    }

    pub(super) fn is_ending(&self) -> bool {
        self.ending.is_some()
    }

    /// How it ended and the CPU time it took, once it has.
    pub(super) fn advance(&mut self, step: usize, observer: &mut dyn Observer) -> Option<(Ending, Duration)> {
        match self.exit.is_none().then(|| child::take_change(self.pid)).flatten() {
            Some(Change::Ended(exit)) => {
                self.interrupted |= exit.status.signal() == Some(Signal::SIGINT as i32);
                self.exit = Some((exit, Moment::now()));
            }
            Some(Change::Suspended) if self.has_terminal => signals::suspend_if_in_foreground(),
            _ => {}
        }
        if self.overruns_at.take_if(|moment| *moment <= Moment::now()).is_some() {
            self.end(Signal::SIGTERM, Ending::OVERRAN);
        }
        if let Some(borrower) = &mut self.borrower {
            borrower.balance();
        }
        let tree_is_gone = self.ending.as_mut().is_none_or(|(tree, _)| tree.is_gone());
        let exit = self.exit.filter(|_| tree_is_gone);
        self.relay(step, observer, if exit.is_some() { LAST_OUTPUT_BYTES } else { 1 });
        let (Exit { status, cpu }, _) = exit.filter(|(_, when)| !self.awaits_leftovers(when.elapsed()))?;
        Some((self.ending.take().map_or_else(|| ending_of(status), |(_, cause)| cause), cpu))
    }

    /// Whether what the command left behind is still writing, or still cleaning up after Ctrl-C.
    fn awaits_leftovers(&self, since_exit: Duration) -> bool {
        (since_exit < LATE_OUTPUT_WAIT && !self.captures.is_empty())
            || (since_exit < tree::GRACE && self.interrupted && tree::has_interrupted_orphans())
    }

    /// True once, when `cargo run` has replaced itself with the program that it built.
    pub(super) fn has_just_compiled(&mut self) -> bool {
        let Some(program) = self.compiling.and_then(|_| platform::executable(self.pid)) else { return false };
        if program.ends_with("cargo") || program.ends_with("rustup") {
            self.compiling = Some(Compiling::Yes);
        } else if self.compiling.take_if(|compiling| *compiling == Compiling::Yes).is_some() {
            self.borrower.take().into_iter().for_each(Borrower::stop_borrowing);
            return true;
        }
        false
    }

    pub(super) fn poll_fds(&self) -> impl Iterator<Item = PollFd<'_>> {
        self.captures.iter().map(|(_, capture)| capture.poll_fd())
    }

    pub(super) fn wake_at(&self) -> Option<Moment> {
        let is_winding_down = self.ending.is_some() || self.exit.is_some();
        let pauses = [is_winding_down.then_some(tree::RESCAN), self.compiling.map(|_| COMPILER_WATCH)];
        let soon = pauses.into_iter().flatten().map(|pause| Moment::now() + pause);
        soon.chain(self.overruns_at).chain(self.borrower.as_ref().map(Borrower::wake_at)).min()
    }

    pub(super) fn resize(&self) {
        self.captures.iter().for_each(|(_, capture)| capture.resize_like(io::stdout().as_fd()));
    }

    /// Passes on what is there, until at least `enough` bytes of each stream have gone.
    fn relay(&mut self, step: usize, observer: &mut dyn Observer, enough: usize) {
        if self.captures.is_empty() {
            return;
        }
        let mut buffer = [0; BUFFER_BYTES];
        let has_ended = |(stream, capture): &mut (Stream, Capture)| {
            let mut relayed = 0;
            while relayed < enough {
                match capture.read(&mut buffer) {
                    Chunk::Bytes(bytes) => match observer.output(step, *stream, bytes) {
                        Err(error) if error.kind() == ErrorKind::BrokenPipe => return true,
                        _ => relayed += bytes.len(),
                    },
                    Chunk::NotYet => return false,
                    Chunk::End => return true,
                }
            }
            false
        };
        self.captures.extract_if(.., has_ended).for_each(|(_, capture)| capture.close());
    }
}

fn ending_of(status: ExitStatus) -> Ending {
    match status.signal() {
        Some(signal) => Ending::signalled(signal),
        None => Ending::exited(status.code().map_or(exit::ERROR, |code| code as u8)),
    }
}

fn connect(command: &mut Command, step: &Step, surface: Surface) -> io::Result<Vec<(Stream, Capture)>> {
    if !step.alone {
        command.stdin(Stdio::null());
    }
    let (capture, end) = match surface {
        Surface::Bars if step.interactive => return Ok(Vec::new()),
        Surface::Plain if step.alone => return Ok(Vec::new()),
        Surface::Plain => {
            let (out, out_end) = Capture::pipe(io::stdout().as_fd())?;
            let (err, err_end) = Capture::pipe(io::stderr().as_fd())?;
            command.stdout(out_end).stderr(err_end);
            return Ok(vec![(Stream::Out, out), (Stream::Err, err)]);
        }
        Surface::Bars => {
            // A pager would wait for keys behind the bars.
            command.envs([(CAPTURED_VARIABLE, "1"), ("PAGER", "cat"), ("GIT_PAGER", "cat")]);
            // Cargo keeps its count to itself when it believes that it runs in CI.
            if step.workspace.is_some() && std::env::var_os("CI").is_some() {
                command.envs([("CARGO_TERM_PROGRESS_WHEN", "always"), ("CARGO_TERM_PROGRESS_WIDTH", "80")]);
            }
            Capture::terminal(io::stdout().as_fd())?
        }
        Surface::Log => {
            command.stdin(Stdio::null());
            Capture::pipe(io::stdout().as_fd())?
        }
    };
    command.stdout(end.try_clone()?).stderr(end);
    Ok(vec![(Stream::Out, capture)])
}
