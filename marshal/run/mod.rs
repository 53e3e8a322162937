//! Carries out a plan, in the foreground or as a job's supervisor, and tells an observer of it.

mod active;
mod admission;
pub(crate) mod checkout;
mod closing;
mod compiling;
mod errand;
mod event;
mod file_list;
mod job_control;
pub(crate) mod joining;
mod likeness;
mod listening;
mod output;
pub(crate) mod preview;
mod queued;
mod readiness;
mod runner;
mod running;
mod schedule;
mod stop;
pub(crate) mod submit;
pub(crate) mod supervisor;
mod telling;
mod tracker;
pub(crate) mod upkeep;
mod watching;

pub(crate) use event::{Event, Observer, StepReport, StepResult, Surface};
pub(crate) use output::CAPTURED_VARIABLE;
pub(crate) use runner::{Finished, foreground};
