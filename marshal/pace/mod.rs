//! Sharing the CPUs and the memory among the runs that are going.

mod compilation;
mod compiler_permit;
pub(crate) mod compilers;
pub(crate) mod jobserver;
pub(crate) mod lending;
pub(crate) mod usage_estimate;
pub(crate) mod usage_monitor;
pub(crate) mod wrapper;
pub(crate) mod wrapper_path;
