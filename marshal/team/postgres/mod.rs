//! A blocking connection to PostgreSQL.

mod address;
mod connection;
mod connector;
mod driver;
mod endpoint;
mod failure;
mod tls;
mod url;

pub(super) use connection::Connection;
