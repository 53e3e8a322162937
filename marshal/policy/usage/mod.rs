//! What runs use of the CPUs and memory, and what they can be expected to use.
//!
//! `meter` interprets measurements of a running process tree. `learning` predicts the next run from past
//! ones, and `crates` does so for each compile. `memory` has the rule for whether a run or a compiler fits, which admission and pacing share.

mod crates;
mod learning;
mod memory;
mod meter;

pub(crate) use crates::{CompileProgress, CratePeaks, CrateTimes};
pub(crate) use learning::RunHistory;
pub(crate) use memory::{MemoryShortage, outermost};
pub(super) use memory::{MemoryUse, SMALL_DIVISOR, is_small_demand};
pub(crate) use meter::{Failure, Meter, Reading, is_suspended, is_working};
