//! A blocking connection to PostgreSQL, on which every value is text.

mod address;
mod failure;
mod tls;

use std::future::poll_fn;
use std::time::Duration;

use tokio::runtime::{Builder, Runtime};
use tokio::task::JoinHandle;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{AsyncMessage, Client};

use crate::team::error::TeamError;
use address::Address;

/// How long a dropped connection may take to close cleanly.
const CLOSE_TIMEOUT: Duration = Duration::from_millis(50);

pub(super) struct Connection {
    /// This field comes before `driver`, whose task ends only once the client has been dropped.
    client: Client,
    driver: Driver,
    server: String,
    is_exposed: bool,
}

/// A thread that does the socket's reading and writing.
struct Driver {
    runtime: Option<Runtime>,
    task: Option<JoinHandle<()>>,
}

impl Connection {
    /// `on_notice` gets the payload of each notice on a channel that is listened to, from another thread.
    pub(super) fn open(
        url: &str,
        timeout: Duration,
        on_notice: impl Fn(&str) + Send + 'static,
    ) -> Result<Self, TeamError> {
        let mut address = Address::parse(url).map_err(TeamError::BadUrl)?;
        let server = address.to_string();
        let tls =
            tls::connector(&address.tls).map_err(|cause| TeamError::Tls { server: server.clone(), cause })?;
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build();
        let runtime = runtime
            .map_err(|cause| TeamError::Unusable { server: server.clone(), cause: cause.to_string() })?;
        let mut driver = Driver { runtime: Some(runtime), task: None };

        // A host that does not answer must leave time to try the next.
        let per_host = address.config.get_connect_timeout().copied().unwrap_or(timeout / 2);
        let hosts = u32::try_from(address.config.connect_timeout(per_host).get_hosts().len()).unwrap_or(1);
        let timeout = per_host.saturating_mul(hosts.max(1) + 1);
        let (client, mut socket) = driver.finish(address.config.connect(tls), timeout, &server)?;
        let drive = async move {
            while let Some(Ok(message)) = poll_fn(|context| socket.poll_message(context)).await {
                if let AsyncMessage::Notification(notice) = message {
                    on_notice(notice.payload());
                }
            }
        };
        driver.task = driver.runtime.as_ref().map(|runtime| runtime.spawn(drive));
        Ok(Self { client, driver, server, is_exposed: address.is_exposed() })
    }

    /// The server's host, port and database.
    pub(super) fn server(&self) -> &str {
        &self.server
    }

    /// Whether the connection crosses a network to a server whose certificate is not verified.
    pub(super) fn is_exposed(&self) -> bool {
        self.is_exposed
    }

    /// Runs one statement in one round trip, and returns the first column of its first row.
    pub(super) fn query(
        &self,
        statement: &'static str,
        parameters: &[&str],
        timeout: Duration,
    ) -> Result<Option<String>, TeamError> {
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
        self.driver.finish(first_value, timeout, &self.server)
    }

    /// Runs several statements as one transaction.
    pub(super) fn run_script(&self, script: &str, timeout: Duration) -> Result<(), TeamError> {
        self.driver.finish(self.client.batch_execute(script), timeout, &self.server)
    }
}

impl Driver {
    fn finish<T>(
        &self,
        work: impl Future<Output = Result<T, tokio_postgres::Error>>,
        timeout: Duration,
        server: &str,
    ) -> Result<T, TeamError> {
        match self.run_within(work, timeout) {
            Some(result) => result.map_err(|error| failure::classify(&error, server.to_owned())),
            None => Err(TeamError::Down { server: server.to_owned(), cause: "it timed out".to_owned() }),
        }
    }

    fn run_within<T>(&self, work: impl Future<Output = T>, timeout: Duration) -> Option<T> {
        self.runtime.as_ref()?.block_on(async { tokio::time::timeout(timeout, work).await }).ok()
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        if let Some(task) = self.task.take() {
            self.run_within(task, CLOSE_TIMEOUT);
        }
        // A name lookup that hangs must not be waited for.
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}
