//! Sharing the CPUs and the memory among the runs that are going.

mod compilation;
pub(crate) mod compilers;
pub(crate) mod gauge;
pub(crate) mod jobserver;
pub(crate) mod lending;
pub(crate) mod outlook;
mod turn;
pub(crate) mod wrapper;
pub(crate) mod wrapper_path;
