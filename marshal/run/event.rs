use std::io;
use std::time::Duration;

use crate::model::{Ending, Problem, Settled};
use crate::process::terminal::LeftIn;
use crate::records::Activity;
use crate::sys::stdio::Stream;

/// Where a run is shown, which decides what its commands get for stdio.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Surface {
    Bars,
    Plain,
    Log,
}

#[derive(Clone, Copy)]
pub(crate) enum Event<'a> {
    /// A step waits, or still waits, or is about to start.
    Changed(&'a Activity),
    /// A running step has begun or ceased to yield to others, or has a new estimate.
    Progressed(&'a Activity),
    /// No more of this step's output will come.
    Silent(usize),
    /// The terminal has its modes back, but not its cursor and colours.
    Restored(LeftIn),
    Ended(&'a StepReport),
    /// A budget's actual cost was far from its estimate.
    Drifted {
        step: usize,
        debit: &'a Settled,
    },
    Warning(&'a Problem),
    /// Someone could not read the job's record, and has rung its bell.
    Asked,
    /// Ctrl-C, which the terminal has echoed.
    Interrupted,
    /// Ctrl-Z: the terminal is about to go back to the shell.
    Suspending,
    /// Every step has ended.
    Finished,
}

/// What became of a step that had a command.
#[derive(Debug, Clone)]
pub(crate) struct StepReport {
    pub(crate) step: usize,
    /// None if it was skipped.
    pub(crate) ending: Option<Ending>,
    /// Why it could not start.
    pub(crate) problem: Option<Problem>,
    pub(crate) waited: Duration,
    pub(crate) ran: Option<Duration>,
}

impl StepReport {
    pub(super) fn skipped(step: usize) -> Self {
        Self { step, ending: None, problem: None, waited: Duration::ZERO, ran: None }
    }
}

pub(crate) trait Observer {
    fn surface(&self) -> Surface;

    fn notify(&mut self, event: Event<'_>);

    /// A broken pipe here is passed on to the command, as it would be without marshal.
    fn output(&mut self, step: usize, stream: Stream, bytes: &[u8]) -> io::Result<()>;

    /// Called before each sleep. Returns how soon it wants the next call.
    fn tick(&mut self) -> Option<Duration>;
}
