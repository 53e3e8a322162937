//! Draws the dashboard. A small window loses the details first, and then the header.

mod dialog;
mod header;
mod runs;
mod screen;
mod selected;
mod theme;

pub(super) use screen::draw;
