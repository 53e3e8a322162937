//! Starting, signalling and reaping a command's tree. It knows nothing of queues or steps.

pub(crate) mod capture;
pub(crate) mod child;
mod forwarding;
pub(crate) mod helper;
pub(crate) mod lookup;
pub(crate) mod run_limit;
pub(crate) mod signals;
pub(crate) mod terminal;
pub(crate) mod tree;
pub(crate) mod usage;
pub(crate) mod watchdog;
