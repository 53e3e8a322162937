//! A command's process: its arguments, signals, terminal and output.

mod differential;
mod lost_output;
mod signals;
mod terminal;
mod tree;
mod wrapping;
