//! Sharing CPUs and memory among runs.

mod busy_slots;
mod compilers;
mod lending;
mod memory;
mod orphans;
mod wrappers;
