//! The only code that draws or prints for people.

mod bars;
mod cargo_frames;
mod grid;
pub(crate) mod history;
mod identity;
pub(crate) mod jobs;
mod lone;
pub(crate) mod plan;
mod progress;
pub(crate) mod project;
pub(crate) mod reason;
mod relay;
pub(crate) mod report;
mod rows;
mod run_view;
mod screen;
pub(crate) mod setup;
mod shell;
pub(crate) mod status;
mod summary;
mod table;
pub(crate) mod text;
pub(crate) mod warm_start;

pub(crate) use progress::surface;
pub(crate) use run_view::{RunView, Verbosity};
pub(crate) use screen::Watch;
pub(crate) use shell::{Shell, Tone};
