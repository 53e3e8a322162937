//! Finds a server that accepts the connection, by trying the URL's hosts one after another.

use std::sync::Arc;
use std::time::Duration;

use tokio_postgres::config::SslMode;

use super::address::Address;
use super::connection::Connection;
use super::driver::{Driver, NoticeHandler};
use super::endpoint::Endpoint;
use super::failure::{Failure, Kind};
use super::tls::TlsMode;
use crate::team::error::TeamError;

struct Connector {
    address: Address,
    /// The time allowed for each host, unless the URL has a `connect_timeout`.
    timeout: Duration,
    on_notice: NoticeHandler,
}

impl Connection {
    /// `on_notice` gets the payload of each notice on a channel that is listened to, from another thread.
    pub(crate) fn open(
        url: &str,
        timeout: Duration,
        on_notice: impl Fn(&str) + Send + Sync + 'static,
    ) -> Result<Self, TeamError> {
        let address = Address::parse(url).map_err(TeamError::BadUrl)?;
        Connector { address, timeout, on_notice: Arc::new(on_notice) }.connect()
    }
}

impl Connector {
    /// Only an outage moves on to the next host. As in psql, any other failure ends the search, so that a
    /// host which is down cannot hide a wrong password.
    fn connect(&self) -> Result<Connection, TeamError> {
        let mut first_server = None;
        let mut causes = Vec::new();
        for endpoint in &self.address.endpoints {
            let server = self.address.name_of(endpoint);
            match self.log_in(endpoint).and_then(|connection| self.check_target(connection)) {
                Ok(connection) => return Ok(connection),
                Err(failure) if failure.kind != Kind::Down => return Err(failure.at(server)),
                Err(failure) if first_server.is_some() => {
                    causes.push(format!("{endpoint}: {}", failure.cause))
                }
                Err(failure) => {
                    first_server = Some(server);
                    causes.push(failure.cause);
                }
            }
        }
        Err(TeamError::Down { server: first_server.unwrap_or_default(), cause: causes.join("; ") })
    }

    /// Logs in to one host. Under `prefer`, a host that refuses TLS is tried again without.
    fn log_in(&self, endpoint: &Endpoint) -> Result<Connection, Failure> {
        let mode = self.address.mode_for(endpoint);
        let first = match self.attempt(endpoint, mode) {
            Err(failure) if mode == TlsMode::Prefer => failure,
            result => return result,
        };
        // psql also goes on after a wrong password, and after a bad certificate from another machine. Both
        // would send the password over a network in clear text to a server that offers TLS.
        let is_tls_refused =
            first.kind == Kind::NoAccessRule || (first.kind == Kind::Handshake && endpoint.is_local());
        if !is_tls_refused {
            return Err(first);
        }
        self.attempt(endpoint, TlsMode::Disable)
            .map_err(|second| if second.kind == Kind::NoAccessRule { first } else { second })
    }

    fn attempt(&self, endpoint: &Endpoint, mode: TlsMode) -> Result<Connection, Failure> {
        let mut config = self.address.config.clone();
        endpoint.add_to(&mut config);
        config.ssl_mode(match mode {
            TlsMode::Disable => SslMode::Disable,
            TlsMode::Prefer => SslMode::Prefer,
            TlsMode::Require | TlsMode::VerifyCa | TlsMode::VerifyFull => SslMode::Require,
        });
        let tls = self.address.tls.connector(mode).map_err(|cause| Failure::new(Kind::TlsFile, cause))?;
        // An IP address that does not answer must leave time to try the host's next one.
        let per_address = config.get_connect_timeout().copied().unwrap_or(self.timeout / 2);
        config.connect_timeout(per_address);

        let mut driver = Driver::start()?;
        let (client, socket) = driver.finish(config.connect(tls), per_address.saturating_mul(2))?;
        driver.serve(socket, self.on_notice.clone());
        let server = self.address.name_of(endpoint);
        Ok(Connection { client, driver, server, is_exposed: self.address.is_exposed() })
    }

    /// A server that `target_session_attrs` rules out counts as down, since a failover may promote it.
    fn check_target(&self, connection: Connection) -> Result<Connection, Failure> {
        let Some(statement) = self.address.target.objection_query() else { return Ok(connection) };
        match connection.first_value(statement, &[], self.timeout)? {
            Some(objection) => {
                Err(Failure::new(Kind::Down, format!("{objection}, which `target_session_attrs` rules out")))
            }
            None => Ok(connection),
        }
    }
}
