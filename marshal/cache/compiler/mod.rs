//! Reuse of the compiles of crates, which cargo hands to marshal as its compiler wrapper.

mod attempt;
mod call;
mod compile;
mod context;
mod crate_note;
mod declared_inputs;
mod dep_info;
mod generated_code;
mod link_inputs;
mod macro_watcher;
mod messages;
mod remap;
mod result;
mod sources;
mod toolchain;

pub(crate) use compile::run;
