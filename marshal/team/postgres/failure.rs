//! Tells a failure that may pass from one that somebody must fix.

use std::error::Error;
use std::io;

use crate::team::error::TeamError;

pub(super) fn classify(error: &tokio_postgres::Error, server: String) -> TeamError {
    if let Some(refusal) = error.as_db_error() {
        let (code, cause) = (refusal.code().code(), refusal.message().to_owned());
        return match (code.get(..2).unwrap_or_default(), code) {
            // These codes mean a lost connection, a rollback, a lack of resources, a shutdown or start-up,
            // a lock time-out, and a read-only standby.
            ("08" | "40" | "53" | "57", _) | (_, "55P03" | "25006") => TeamError::Down { server, cause },
            ("28" | "3D", _) => TeamError::Login { server, cause },
            (_, "42501") => TeamError::Forbidden { server, cause },
            (_, "3F000" | "42P01") => TeamError::NoSchema { server },
            _ => TeamError::Unusable { server, cause },
        };
    }
    let cause = error.source().map_or_else(|| error.to_string(), ToString::to_string);
    let io_error = error.source().and_then(|source| source.downcast_ref::<io::Error>());
    let is_tls_error = io_error.and_then(io::Error::get_ref).is_some_and(|inner| inner.is::<rustls::Error>());
    match io_error {
        Some(_) if is_tls_error => TeamError::Tls { server, cause },
        Some(_) => TeamError::Down { server, cause },
        None if error.is_closed() => TeamError::Down { server, cause },
        None => TeamError::Unusable { server, cause },
    }
}
