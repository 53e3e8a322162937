//! The `[team]` table of the user's own file.

use super::document::{Fields, Value};
use super::{keys, value};
use crate::model::Result;
use crate::policy::Lease;
use crate::team::{Server, URL_VARIABLE};

/// It has no `Debug`, since the URL may hold a password.
#[derive(Default)]
pub(super) struct DeclaredTeam {
    url: Option<String>,
    lease: Option<Lease>,
}

impl DeclaredTeam {
    pub(super) fn read(top: &Fields) -> Result<Self> {
        let Some(fields) = top.read("team", |table| table.fields(keys::TEAM))? else {
            return Ok(Self::default());
        };
        Ok(Self {
            url: fields.read("url", Value::text)?.map(str::to_owned),
            lease: fields.read("lease", |length| length.parsed(|text| Lease::new(value::duration(text)?)))?,
        })
    }

    /// An empty URL is none, as a CI system gives it for a secret that is not set.
    pub(super) fn server(&self) -> Option<Server> {
        let from_variable = std::env::var_os(URL_VARIABLE).map(|url| url.to_string_lossy().into_owned());
        let url = from_variable.iter().chain(&self.url).map(|url| url.trim()).find(|url| !url.is_empty())?;
        Some(Server::new(url.to_owned(), self.lease.unwrap_or(Lease::USUAL)))
    }
}
