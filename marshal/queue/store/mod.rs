//! The queue's files in the state folder: where they are, what they hold, and how they are read.
//!
//! Nothing here decides who may start. `snapshot_reader` gathers the other files' contents for `policy`.

pub(super) mod gates;
pub(super) mod ledger;
pub(super) mod liveness;
pub(super) mod snapshot_reader;
pub(super) mod ticket_file;
pub(super) mod ticket_text;
