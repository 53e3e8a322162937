//! Carries out a plan, in the foreground or as a job's supervisor, and tells an observer of it.

mod active;
mod admission;
mod closing;
mod compiling;
mod errand;
mod event;
mod job_control;
mod listening;
mod output;
pub(crate) mod preview;
mod queued;
mod readiness;
pub(crate) mod runner;
mod running;
mod schedule;
mod stop;
mod telling;
mod watching;

pub(crate) use event::{Event, Observer, StepReport, StepResult, Surface};
pub(crate) use output::CAPTURED_VARIABLE;
pub(crate) use runner::Finished;
