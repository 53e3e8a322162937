//! Tells a failure that may pass from one that somebody must fix.

use std::error::Error;
use std::io;

use crate::team::error::TeamError;

/// PgBouncer gives this one code to nearly every error, including those that it passes on from the server.
/// Most of them pass, so the lasting ones are listed.
const PGBOUNCER_CODE: &str = "08P01";
/// Supavisor gives this code to nearly every error. From PostgreSQL itself it means a bug or damage, so the
/// errors that pass are listed.
const SUPAVISOR_CODE: &str = "XX000";

/// Each pooler's code, the kind of failure, and lower-case parts of the messages that mean it. The first
/// match counts.
const POOLER_MESSAGES: [(&str, Kind, &[&str]); 5] = [
    (PGBOUNCER_CODE, Kind::NoAccessRule, &["pg_hba.conf", "login rejected", "no authentication method"]),
    (
        PGBOUNCER_CODE,
        Kind::Login,
        &[
            "authentication failed",
            "does not exist",
            "empty password",
            "no such database",
            "no such user",
            "not permitted to log in",
            "permission denied",
            "server login failed",
            "ssl required",
            "too long",
        ],
    ),
    (PGBOUNCER_CODE, Kind::Unusable, &["bouncer config error", "not allowed", "unsupported"]),
    (
        SUPAVISOR_CODE,
        Kind::Down,
        &[
            // The pool is full.
            "max client connections reached",
            "max clients reached",
            "max pools count reached",
            "too many clients",
            "unable to check out",
            "failed to check out",
            "(epoolcheckout)",
            // The pool is restarting, or cannot reach the database.
            "(ecircuitbreaker)",
            "(edbhandlerexited)",
            "(epoolterminating)",
            "(eproxysupervisorunavailable)",
            "(esubscriberetries)",
            "(eworkernotfound)",
            "auth_query connection failed",
            "auth_query secret check timed out",
            "connection to database not available",
            "database connection closed",
            "dbhandler exited",
            "failed to start proxy connection",
        ],
    ),
    (
        SUPAVISOR_CODE,
        Kind::Login,
        &["(enoidentifier)", "(enotfound)", "authentication error", "user not found"],
    ),
];

/// Why a connection or a statement failed.
pub(super) struct Failure {
    pub(super) kind: Kind,
    pub(super) cause: String,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    /// This is the only kind that may pass by itself.
    Down,
    Login,
    /// The server's access rules do not admit this sort of connection, whatever the password is.
    NoAccessRule,
    /// The server does not offer TLS.
    NoTls,
    /// One side refused the other's certificate or its version of TLS.
    Handshake,
    /// A certificate or a key on this machine cannot be read.
    TlsFile,
    Forbidden,
    NoSchema,
    Unusable,
}

impl Failure {
    pub(super) fn new(kind: Kind, cause: impl ToString) -> Self {
        Self { kind, cause: cause.to_string() }
    }

    pub(super) fn at(self, server: String) -> TeamError {
        let Self { kind, cause } = self;
        match kind {
            Kind::Down => TeamError::Down { server, cause },
            Kind::Login | Kind::NoAccessRule => TeamError::Login { server, cause },
            Kind::NoTls => TeamError::NoTls { server },
            Kind::Handshake | Kind::TlsFile => TeamError::Tls { server, cause },
            Kind::Forbidden => TeamError::Forbidden { server, cause },
            Kind::NoSchema => TeamError::NoSchema { server },
            Kind::Unusable => TeamError::Unusable { server, cause },
        }
    }
}

impl From<tokio_postgres::Error> for Failure {
    fn from(error: tokio_postgres::Error) -> Self {
        if let Some(refusal) = error.as_db_error() {
            return Self::new(kind_of_refusal(refusal.code().code(), refusal.message()), refusal.message());
        }
        let source = error.source().unwrap_or(&error);
        let cause = source.to_string();
        let kind = match source.downcast_ref::<io::Error>() {
            Some(error) if error.get_ref().is_some_and(|inner| inner.is::<rustls::Error>()) => {
                Kind::Handshake
            }
            // The system was never asked, because a host's name or a socket's path is not valid.
            Some(error) if error.kind() == io::ErrorKind::InvalidInput && error.raw_os_error().is_none() => {
                Kind::Unusable
            }
            Some(_) => Kind::Down,
            None if error.is_closed() => Kind::Down,
            // The driver tells these apart only by their text.
            None if cause == "server does not support TLS" => Kind::NoTls,
            None if cause == "password missing" => Kind::Login,
            None => Kind::Unusable,
        };
        Self { kind, cause }
    }
}

fn kind_of_refusal(code: &str, message: &str) -> Kind {
    let message = message.to_lowercase();
    for (pooler_code, kind, parts) in POOLER_MESSAGES {
        if code == pooler_code && parts.iter().any(|part| message.contains(part)) {
            return kind;
        }
    }
    match (code.get(..2).unwrap_or_default(), code) {
        // These codes mean a lost connection, a rollback, a lack of resources, a shutdown or start-up,
        // a lock time-out, and a read-only standby.
        ("08" | "40" | "53" | "57", _) | (_, "55P03" | "25006") => Kind::Down,
        // A wrong LDAP or PAM password has the same code. The file's name is in every translation.
        (_, "28000") if message.contains("pg_hba.conf") => Kind::NoAccessRule,
        ("28" | "3D", _) => Kind::Login,
        (_, "42501") => Kind::Forbidden,
        (_, "3F000" | "42P01") => Kind::NoSchema,
        _ => Kind::Unusable,
    }
}
