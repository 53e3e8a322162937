//! Runs the asynchronous PostgreSQL client behind blocking calls.

use std::future::poll_fn;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::runtime::{Builder, Runtime};
use tokio::task::JoinHandle;
use tokio_postgres::{AsyncMessage, Socket};

use super::failure::{Failure, Kind};

/// How long a dropped connection may take to close cleanly.
const CLOSE_TIMEOUT: Duration = Duration::from_millis(50);

pub(super) type NoticeHandler = Arc<dyn Fn(&str) + Send + Sync>;

/// A thread that does the socket's reading and writing.
pub(super) struct Driver {
    runtime: Option<Runtime>,
    task: Option<JoinHandle<()>>,
}

impl Driver {
    pub(super) fn start() -> Result<Self, Failure> {
        match Builder::new_multi_thread().worker_threads(1).enable_all().build() {
            Ok(runtime) => Ok(Self { runtime: Some(runtime), task: None }),
            Err(cause) => Err(Failure::new(Kind::Unusable, cause)),
        }
    }

    /// Reads and writes `socket` in the background, until the connection ends.
    pub(super) fn serve<Tls>(
        &mut self,
        mut socket: tokio_postgres::Connection<Socket, Tls>,
        on_notice: NoticeHandler,
    ) where
        Tls: AsyncRead + AsyncWrite + Unpin + Send + 'static,
    {
        let drive = async move {
            while let Some(Ok(message)) = poll_fn(|context| socket.poll_message(context)).await {
                if let AsyncMessage::Notification(notice) = message {
                    on_notice(notice.payload());
                }
            }
        };
        self.task = self.runtime.as_ref().map(|runtime| runtime.spawn(drive));
    }

    pub(super) fn finish<T>(
        &self,
        work: impl Future<Output = Result<T, tokio_postgres::Error>>,
        timeout: Duration,
    ) -> Result<T, Failure> {
        match self.run_within(work, timeout) {
            Some(result) => Ok(result?),
            None => Err(Failure::new(Kind::Down, "it timed out")),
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
