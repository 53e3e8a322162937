//! The settings for reaching the team's server.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::model::Problem;
use crate::policy::Lease;

pub(crate) const URL_VARIABLE: &str = "MARSHAL_TEAM_URL";

/// The server's URL and the length of a lease. The URL may hold a password, so this value is never stored
/// or logged, and reaches a helper process only through a pipe.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Server {
    pub(super) url: String,
    pub(super) lease: Lease,
}

impl Server {
    pub(crate) const HOW_TO_SET: &str =
        "set MARSHAL_TEAM_URL, or `team.url` in ~/.config/marshal/marshal.toml, to the team's PostgreSQL";

    pub(crate) fn new(url: String, lease: Lease) -> Self {
        Self { url, lease }
    }

    /// The error for a team resource when no server is set.
    pub(crate) fn missing_for(resource: &str) -> Problem {
        Problem::new(format!("`{resource}` is shared with a team, and no server is set"))
            .help(Self::HOW_TO_SET)
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Server").field("lease", &self.lease).finish_non_exhaustive()
    }
}
