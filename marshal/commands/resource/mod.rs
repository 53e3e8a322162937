//! The commands that act on one resource: `close`, `open` and `spend`.

mod gate;
mod resolve;
mod spend;

pub(super) use gate::{CloseArgs, OpenArgs};
pub(super) use spend::SpendArgs;
