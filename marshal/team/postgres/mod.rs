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

/// How long the server's goodbye is awaited.
const GOODBYE: Duration = Duration::from_millis(50);

pub(super) struct Connection {
    /// Before `driver`, which ends once this is dropped.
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
        patience: Duration,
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

        // A host or an address that is silent must leave time for the next.
        let for_each = address.config.get_connect_timeout().copied().unwrap_or(patience / 2);
        let hosts = u32::try_from(address.config.connect_timeout(for_each).get_hosts().len()).unwrap_or(1);
        let patience = for_each.saturating_mul(hosts.max(1) + 1);
        let (client, mut socket) = driver.finish(address.config.connect(tls), patience, &server)?;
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

    /// Its host, port and database.
    pub(super) fn server(&self) -> &str {
        &self.server
    }

    /// Whether it crosses a network to a server whose certificate is not verified.
    pub(super) fn is_exposed(&self) -> bool {
        self.is_exposed
    }

    /// The first column of the first row, in one round trip and one transaction.
    pub(super) fn query(
        &self,
        statement: &'static str,
        parameters: &[&str],
        patience: Duration,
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
        self.driver.finish(first_value, patience, &self.server)
    }

    /// Its statements are one transaction.
    pub(super) fn run_script(&self, script: &str, patience: Duration) -> Result<(), TeamError> {
        self.driver.finish(self.client.batch_execute(script), patience, &self.server)
    }
}

impl Driver {
    fn finish<T>(
        &self,
        work: impl Future<Output = Result<T, tokio_postgres::Error>>,
        patience: Duration,
        server: &str,
    ) -> Result<T, TeamError> {
        match self.within(work, patience) {
            Some(result) => result.map_err(|error| failure::explain(&error, server.to_owned())),
            None => Err(TeamError::Down { server: server.to_owned(), cause: "it timed out".to_owned() }),
        }
    }

    fn within<T>(&self, work: impl Future<Output = T>, patience: Duration) -> Option<T> {
        self.runtime.as_ref()?.block_on(async { tokio::time::timeout(patience, work).await }).ok()
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        self.task.take().map(|task| self.within(task, GOODBYE));
        // A name lookup that hangs must not be waited for.
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}
