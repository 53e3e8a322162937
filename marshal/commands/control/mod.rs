//! The commands that act on a run: `bump`, `pause`, `resume` and `cancel`. The keys of `top` call the same
//! functions.
//!
//! None of them signals a stored pid, since another process may have that pid by now. Each sends a message to the
//! run's own marshal, and waits until it has taken effect.

mod bump;
mod cancel;
mod cancel_many;
mod ending;
mod pause;
mod reply;

pub(super) use bump::{BumpArgs, bump};
pub(super) use cancel::{CancelArgs, cancel};
pub(super) use pause::{PauseArgs, pause, resume};
pub(super) use reply::Reply;
