use std::io;
use std::time::Duration;

use crate::model::{Activity, Ending, Problem, Settled, Staleness};
use crate::process::terminal::LeftIn;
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
    /// A job is about to take a step for up to date, so no retry may join it from now on.
    Settling,
    /// Steps may now use this service.
    Ready {
        step: usize,
        after: Duration,
    },
    Ended(&'a StepReport),
    /// A step has passed, and yet will not be skipped next time.
    Unrecorded {
        step: usize,
        cause: &'a Staleness,
    },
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
    pub(crate) result: StepResult,
    /// Why it could not start.
    pub(crate) problem: Option<Problem>,
    pub(crate) waited: Duration,
    pub(crate) ran: Option<Duration>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum StepResult {
    Ended(Ending),
    /// Marshal ended it because another step had failed.
    CutShort(Ending),
    /// A service that was no longer needed.
    Stopped,
    UpToDate,
    Skipped,
}

impl StepReport {
    pub(super) fn new(step: usize, result: StepResult) -> Self {
        Self { step, result, problem: None, waited: Duration::ZERO, ran: None }
    }

    /// The one that gives the run its exit code: the first to fail by itself, if any did.
    pub(crate) fn first_failure(in_order: &[Self]) -> Option<(&Self, &Ending)> {
        let failures = in_order.iter().filter_map(|report| Some((report, report.result.failure()?)));
        failures.min_by_key(|(report, _)| matches!(report.result, StepResult::CutShort(_)))
    }
}

impl StepResult {
    pub(crate) fn failure(&self) -> Option<&Ending> {
        match self {
            Self::Ended(ending) | Self::CutShort(ending) => {
                Some(ending).filter(|ending| !ending.is_success())
            }
            Self::Stopped | Self::UpToDate | Self::Skipped => None,
        }
    }

    /// As history has it.
    pub(super) fn ending(&self) -> Ending {
        match self {
            Self::Ended(ending) | Self::CutShort(ending) => ending.clone(),
            Self::Stopped | Self::UpToDate => Ending::SUCCESS,
            Self::Skipped => Ending::CANCELLED,
        }
    }
}

pub(crate) trait Observer {
    fn surface(&self) -> Surface;

    /// Whether it must see all output that is not going to a terminal, to repeat the end of it.
    fn repeats_last_lines(&self) -> bool;

    fn is_quiet(&self) -> bool;

    fn notify(&mut self, event: Event<'_>);

    /// A broken pipe here is passed on to the command, as it would be without marshal.
    fn output(&mut self, step: usize, stream: Stream, bytes: &[u8]) -> io::Result<()>;

    /// Called before each sleep. Returns how soon it wants the next call.
    fn tick(&mut self) -> Option<Duration>;
}
