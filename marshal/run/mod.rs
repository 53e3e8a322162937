//! Carries out a plan, in the foreground or as a job's supervisor, and tells an observer of it.

pub(crate) mod cancel;
mod event;
pub(crate) mod follow;
mod forecast;
mod jobserver;
pub(crate) mod lending;
pub(crate) mod overview;
mod queued;
mod runner;
mod running;
mod schedule;
pub(crate) mod shim;
pub(crate) mod submit;
pub(crate) mod supervisor;

pub(crate) use event::{Event, Observer, Report, Stream, Surface};
pub(crate) use forecast::Forecast;
pub(crate) use runner::foreground;
pub(crate) use running::CAPTURED_VARIABLE;
