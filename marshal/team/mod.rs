//! The line that machines share on a PostgreSQL server, and a run's place in both lines at once.
//!
//! A run with a team need starts a warden: a process that alone talks to the server, and lives as long
//! as the command does. All decisions are `policy`'s, from a snapshot of the server's tables.

mod claim;
mod control;
mod envoy;
mod error;
mod guard;
mod hold;
mod lines;
mod link;
mod messages;
#[cfg_attr(feature = "team", path = "postgres/mod.rs")]
#[cfg_attr(not(feature = "team"), path = "no_driver.rs")]
mod postgres;
mod schema;
mod server;
mod state;
mod store;
mod waiter;
pub(crate) mod warden;

pub(crate) use control::TeamRun;
pub(crate) use error::TeamError;
pub(crate) use guard::JointGuard;
pub(crate) use lines::BothLines;
pub(crate) use messages::TurnLoss;
pub(crate) use schema::{Initialized, ServerReport};
pub(crate) use server::{Server, URL_VARIABLE};
pub(crate) use store::{SCHEMA_VERSION, Team};
pub(crate) use waiter::{JointWaiter, WaitEnd};
