//! Tells a failure that may pass from one that somebody must fix.

use std::error::Error;
use std::io;

use crate::team::error::TeamError;

pub(super) fn explain(error: &tokio_postgres::Error, server: String) -> TeamError {
    if let Some(refusal) = error.as_db_error() {
        let (code, cause) = (refusal.code().code(), refusal.message().to_owned());
        return match (code.get(..2).unwrap_or_default(), code) {
            // The connection, a rollback, a lack of room, a shutdown or start, a lock, and a standby.
            ("08" | "40" | "53" | "57", _) | (_, "55P03" | "25006") => TeamError::Down { server, cause },
            ("28" | "3D", _) => TeamError::Login { server, cause },
            (_, "42501") => TeamError::Forbidden { server, cause },
            (_, "3F000" | "42P01") => TeamError::NoSchema { server },
            _ => TeamError::Unusable { server, cause },
        };
    }
    let cause = error.source().map_or_else(|| error.to_string(), ToString::to_string);
    let of_the_wire = error.source().and_then(|source| source.downcast_ref::<io::Error>());
    let is_of_tls = of_the_wire.and_then(io::Error::get_ref).is_some_and(|inner| inner.is::<rustls::Error>());
    match of_the_wire {
        Some(_) if is_of_tls => TeamError::Tls { server, cause },
        Some(_) => TeamError::Down { server, cause },
        None if error.is_closed() => TeamError::Down { server, cause },
        None => TeamError::Unusable { server, cause },
    }
}
