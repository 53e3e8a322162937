mod decisions;
mod ledger;
mod lending;
mod properties;
mod protocol;
mod support;
