//! Resources that a team shares on a server.

mod client;
mod faults;
mod killed;
mod poolers;
mod resources;
mod secrets;
mod server;
mod tls;
mod urls;
