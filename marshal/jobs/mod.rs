//! Detached runs: submitting, supervising, sharing and storing them, and reading their logs.

mod captured;
pub(crate) mod checkout;
mod key;
pub(crate) mod log;
pub(crate) mod prune;
mod record;
pub(crate) mod results;
pub(crate) mod sharing;
mod store;
pub(crate) mod submit;
pub(crate) mod supervisor;

pub(crate) use record::{Description, State, StoredJob};
pub(crate) use store::{JobStore, id_of};
