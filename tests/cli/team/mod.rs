//! Resources that a team shares on a server.

mod faults;
mod resources;
mod server;
