//! What a unit's result depends on: naming those things, reading their state, and finding them by observation.

mod abilities;
mod compiler_call;
mod input;
mod observer;
mod reader;

pub(super) use abilities::Abilities;
pub(super) use compiler_call::CompilerCall;
pub(super) use input::{Input, UnitInputs, crate_name_of};
pub(super) use observer::Observer;
pub(super) use reader::InputReader;
