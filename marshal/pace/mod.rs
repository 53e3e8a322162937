//! Sharing the CPUs among the runs that are going.

pub(crate) mod jobserver;
pub(crate) mod lending;
