//! The tests of `policy`: examples of each rule, random properties, a model check and a simulation.

mod admission;
mod ledger;
mod lending;
mod permits;
#[cfg(feature = "cli")]
mod plans;
mod properties;
mod protocol;
mod simulation;
mod support;
mod usage;
