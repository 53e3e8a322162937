//! Carries out a plan, in the foreground or as a job's supervisor, and tells an observer of it.

mod active;
mod compiling;
mod event;
mod job_control;
mod listening;
mod output;
mod queued;
mod runner;
mod running;
mod schedule;
mod stop;
pub(crate) mod submit;
pub(crate) mod supervisor;
mod telling;
pub(crate) mod upkeep;

pub(crate) use event::{Event, Observer, StepReport, Surface};
pub(crate) use output::CAPTURED_VARIABLE;
pub(crate) use runner::{Finished, foreground};
