//! Carries out a plan, in the foreground or as a job's supervisor, and tells an observer of it.

mod event;
mod queued;
mod runner;
mod running;
mod schedule;
pub(crate) mod submit;
pub(crate) mod supervisor;

pub(crate) use event::{Event, Observer, StepReport, Stream, Surface};
pub(crate) use runner::{Finished, foreground};
pub(crate) use running::CAPTURED_VARIABLE;
