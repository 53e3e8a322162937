//! Stands in for the tracer on a system that has none.

use std::ffi::OsString;
use std::io;

pub(super) const EXISTS: bool = false;

pub(crate) fn main(_: &[OsString]) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}
