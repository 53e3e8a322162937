//! Pacing: sharing the CPUs among runs that have already started.
//!
//! With `build` on `auto`, cargo starts at once and each of its compilers waits for a permit instead.
//! `snapshot` describes the machine's runs and compilers, `ranking` puts the runs in order, and `permits` decides
//! which compilers may start. `lending` decides how many jobserver tokens each step may hold.

mod lending;
mod permits;
mod ranking;
mod snapshot;

pub(crate) use lending::{Borrowing, LoanChange, rebalance};
pub(crate) use permits::{CompilerObstacle, compilers_to_wake, pace};
pub(crate) use ranking::Standing;
pub(crate) use snapshot::PaceSnapshot;
