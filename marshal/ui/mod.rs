//! The only code that draws or prints for people.

mod bars;
mod board;
mod cargo_frames;
pub(crate) mod history;
pub(crate) mod jobs;
mod live;
pub(crate) mod project;
pub(crate) mod reason;
mod relay;
pub(crate) mod report;
mod screen;
mod shell;
pub(crate) mod status;
mod table;
pub(crate) mod text;

pub(crate) use board::surface;
pub(crate) use live::{Live, Voice};
pub(crate) use screen::Watch;
pub(crate) use shell::{Shell, Tone};
