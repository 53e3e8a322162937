//! Resources that a team shares on a server.

mod client;
mod faults;
mod poolers;
mod resources;
mod server;
mod tls;
mod urls;
