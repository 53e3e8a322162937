mod decisions;
mod ledger;
mod lending;
mod pacing;
#[cfg(feature = "cli")]
mod plans;
mod properties;
mod protocol;
mod room;
mod simulation;
mod support;
#[cfg(feature = "cli")]
mod warm_start;
