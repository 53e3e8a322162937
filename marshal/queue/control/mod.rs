//! What a process does to the queue without waiting in it: inspecting it, cancelling or bumping another
//! process's ticket, and closing or charging a resource.

mod bump;
mod cancel;
mod inspect;
mod paused;
mod resources;

pub(crate) use cancel::CancelProgress;
pub(crate) use inspect::{Inspection, Waiting, waiters};
