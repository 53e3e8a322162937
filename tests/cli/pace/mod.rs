//! Sharing CPUs and memory among runs.

mod build_sizes;
mod busy_slots;
mod compilers;
mod lending;
mod memory;
mod orphans;
mod wrappers;
