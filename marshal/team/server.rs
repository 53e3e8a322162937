use std::fmt;

use serde::{Deserialize, Serialize};

use crate::model::Problem;
use crate::policy::Lease;

pub(crate) const URL_VARIABLE: &str = "MARSHAL_TEAM_URL";

/// Where the team's line is. It may hold a password, so it travels only through pipes.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Server {
    pub(super) url: String,
    pub(super) lease: Lease,
}

impl Server {
    pub(crate) const HOW_TO_SET: &str = "set MARSHAL_TEAM_URL, or `team.url` in your own ~/.config/marshal/marshal.toml, to the team's PostgreSQL";

    pub(crate) fn new(url: String, lease: Lease) -> Self {
        Self { url, lease }
    }

    pub(crate) fn is_missing_for(resource: &str) -> Problem {
        Problem::new(format!("`{resource}` is shared with a team, and no server is set"))
            .help(Self::HOW_TO_SET)
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Server").field("lease", &self.lease).finish_non_exhaustive()
    }
}
