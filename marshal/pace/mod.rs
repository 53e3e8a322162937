//! Measures running steps, and shares the CPUs and the memory among them.
//!
//! There are two mechanisms. Cargo calls this binary as its compiler `wrapper`, which waits for a permit
//! before each compile. And `lending` gives a step spare CPUs through a jobserver. Both rely on what
//! `usage_monitor` publishes, and both leave their decisions to `policy`.

mod build_size;
mod compilation;
pub(crate) mod compiler_permit;
pub(crate) mod compilers;
pub(crate) mod jobserver;
pub(crate) mod lending;
pub(crate) mod usage_estimate;
pub(crate) mod usage_monitor;
pub(crate) mod wrapper;
pub(crate) mod wrapper_path;
