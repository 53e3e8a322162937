//! The local queue: order, budgets, gates, nested runs and crashes.

mod budgets;
mod cancel;
#[cfg(debug_assertions)]
mod crashes;
mod gates;
mod library;
mod liveness;
mod nesting;
mod order;
mod pause;
mod pick;
mod properties;
mod scopes;
