//! An open connection, on which every value is text.

use std::time::Duration;

use tokio_postgres::Client;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::{ToSql, Type};

use super::driver::Driver;
use super::failure::Failure;
use crate::team::error::TeamError;

pub(crate) struct Connection {
    /// This field comes before `driver`, whose task ends only once the client has been dropped.
    pub(super) client: Client,
    pub(super) driver: Driver,
    pub(super) server: String,
    pub(super) is_exposed: bool,
}

impl Connection {
    /// The server's host, port and database.
    pub(crate) fn server(&self) -> &str {
        &self.server
    }

    /// Whether the URL lets a connection cross a network to a server whose certificate is not verified.
    pub(crate) fn is_exposed(&self) -> bool {
        self.is_exposed
    }

    /// Runs one statement in one round trip, and returns the first column of its first row.
    pub(crate) fn query(
        &self,
        statement: &'static str,
        parameters: &[&str],
        timeout: Duration,
    ) -> Result<Option<String>, TeamError> {
        self.first_value(statement, parameters, timeout).map_err(|failure| failure.at(self.server.clone()))
    }

    /// Runs several statements as one transaction.
    pub(crate) fn run_script(&self, script: &str, timeout: Duration) -> Result<(), TeamError> {
        let result = self.driver.finish(self.client.batch_execute(script), timeout);
        result.map_err(|failure| failure.at(self.server.clone()))
    }

    pub(super) fn first_value(
        &self,
        statement: &'static str,
        parameters: &[&str],
        timeout: Duration,
    ) -> Result<Option<String>, Failure> {
        let typed: Vec<_> = parameters.iter().map(|text| (text as &(dyn ToSql + Sync), Type::TEXT)).collect();
        let first_value = async {
            loop {
                match self.client.query_typed(statement, &typed).await {
                    // Under a stricter default isolation, the loser of a race is rolled back.
                    Err(error) if error.code() == Some(&SqlState::T_R_SERIALIZATION_FAILURE) => {}
                    rows => return rows?.first().map_or(Ok(None), |row| row.try_get(0)),
                }
            }
        };
        self.driver.finish(first_value, timeout)
    }
}
