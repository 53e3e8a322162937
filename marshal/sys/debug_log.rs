//! The debug log, which `MARSHAL_LOG` switches on. It goes to stderr, in `tracing`'s usual format.
//!
//! An event may name steps, resources, ids and paths. It must never hold the value of a variable, a
//! command's arguments or a server's URL, since any of those may be a secret.

use std::io;

use tracing_subscriber::filter::{ParseError, Targets};
use tracing_subscriber::layer::SubscriberExt;

use super::stdio::{self, Author, Stream};

pub(crate) const LOG_VARIABLE: &str = "MARSHAL_LOG";

/// Starts the log if the variable asks for it. Without that, each event costs one atomic load.
pub(crate) fn start() -> Result<(), ParseError> {
    let Some(filter) = std::env::var_os(LOG_VARIABLE).filter(|filter| !filter.is_empty()) else {
        return Ok(());
    };
    let targets: Targets = filter.to_string_lossy().parse()?;
    let lines = tracing_subscriber::fmt::layer().with_writer(|| LogWriter).log_internal_errors(false);
    // Only a second call could fail, and the first one's log would then go on.
    let _ = tracing::subscriber::set_global_default(tracing_subscriber::registry().with(targets).with(lines));
    Ok(())
}

/// Whether the log is on. Its lines would be torn by progress bars, so none are drawn then.
pub(crate) fn is_on() -> bool {
    tracing::level_filters::LevelFilter::current() >= tracing::Level::DEBUG
}

/// Writes through the outbox, so that the log keeps its place among marshal's other lines.
struct LogWriter;

impl io::Write for LogWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        stdio::write(Stream::Err, Author::Marshal, bytes).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
