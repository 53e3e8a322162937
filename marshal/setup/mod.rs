//! Setting up a machine or a project: the shim, a first `marshal.toml`, and `doctor`'s checks.

pub(crate) mod doctor;
pub(crate) mod shim;
pub(crate) mod starter;
