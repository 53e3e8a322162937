//! Errors from the team's server, with the advice that goes with each.

use serde::{Deserialize, Serialize};

use crate::model::{Problem, WaitReason};

/// Why the team's server gave no answer. `server` is its host, port and database, and never its URL.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, thiserror::Error)]
pub(crate) enum TeamError {
    /// The server cannot be reached, which may pass by itself.
    #[error("the team's server {server} does not answer: {cause}")]
    Down { server: String, cause: String },
    #[error("bad URL of the team's server: {0}")]
    BadUrl(String),
    #[error("cannot log in to the team's server {server}: {cause}")]
    Login { server: String, cause: String },
    #[error("the team's server {server} does not offer TLS")]
    NoTls { server: String },
    #[error("cannot use TLS with the team's server {server}: {cause}")]
    Tls { server: String, cause: String },
    #[error("the team's server {server} refuses: {cause}")]
    Forbidden { server: String, cause: String },
    #[error("the team's server {server} has no tables for cargo marshal")]
    NoSchema { server: String },
    #[error(
        "the team's server {server} has schema version {version}, from a newer cargo marshal than this one"
    )]
    Newer { server: String, version: u32 },
    #[error("cannot use the team's server {server}: {cause}")]
    Unusable { server: String, cause: String },
    #[error("cannot keep a place in the team's queue: {0}")]
    NoLeaseHolder(String),
    #[error("this cargo marshal was built without the `team` feature")]
    NotBuilt,
}

impl TeamError {
    pub(super) fn is_down(&self) -> bool {
        matches!(self, Self::Down { .. })
    }

    /// Turns an outage into a reason to wait for `resource`. Any other error stays an error.
    pub(crate) fn into_wait_reason(self, resource: &str) -> Result<WaitReason, Self> {
        let Self::Down { server, cause } = self else { return Err(self) };
        Ok(WaitReason::ServerDown { resource: resource.to_owned(), server, cause })
    }
}

impl From<TeamError> for Problem {
    fn from(error: TeamError) -> Self {
        let problem = Self::new(error.to_string());
        problem.help(match error {
            TeamError::Down { .. } => "check the network and the server, and try again",
            TeamError::BadUrl(_) => {
                "write MARSHAL_TEAM_URL or `team.url` as in postgres://USER:PASSWORD@HOST/DATABASE"
            }
            TeamError::Login { .. } => "check the user, password and database in MARSHAL_TEAM_URL or `team.url`",
            TeamError::NoTls { .. } => {
                "turn on TLS there; or, on a network that you trust with the password, put `sslmode=disable` in the URL"
            }
            TeamError::Tls { .. } => {
                "check the URL's host, and give a private authority's certificate as `sslrootcert=FILE`; or, on a network that you trust with the password, use `sslmode=require` with no `sslrootcert` or ~/.postgresql/root.crt, which verifies nothing"
            }
            TeamError::Forbidden { .. } => {
                "`team init` needs CREATE on the database; all else needs USAGE on the schema `marshal`, and SELECT, INSERT, UPDATE and DELETE on its tables"
            }
            TeamError::NoSchema { .. } => "run `cargo marshal team init`",
            TeamError::Newer { .. } => "upgrade cargo marshal",
            TeamError::Unusable { .. } | TeamError::NoLeaseHolder(_) => "`cargo marshal doctor` checks the server",
            TeamError::NotBuilt => "install it with its default features",
        })
    }
}
