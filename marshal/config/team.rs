//! The `[team]` table of the user's own file.

use std::rc::Rc;

use super::document::{Fields, Value};
use super::{keys, value};
use crate::model::{Location, Problem, Result, Source};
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

/// Else a project that one has only cloned could have one's runs report to any server.
pub(super) fn not_for_a_project(location: &Location) -> Problem {
    location.problem("a project's file cannot name the team's server").help(Server::HOW_TO_SET)
}

/// An error shows its line of the file, and a line about the team may hold a password in any form.
pub(super) fn hide_values(problem: Problem) -> Problem {
    let Some(Location { source, span }) = problem.location.clone() else { return problem };
    let (mut text, mut is_in_table) = (String::new(), false);
    for line in source.text.split_inclusive('\n') {
        let start = line.trim_start();
        let is_header = start.starts_with('[') && !line.contains(['@', '=']);
        if is_header {
            is_in_table = start.trim_start_matches(['[', ' ', '"', '\'']).starts_with("team");
        }
        let is_of_a_key = |sign: char| sign.is_ascii_alphanumeric() || " \t._-".contains(sign);
        let value = line.trim_start_matches(is_of_a_key);
        let key = &line[..line.len() - value.len()];
        let is_secret =
            (is_in_table || start.starts_with("team")) && !is_header && !key.trim().ends_with("lease");
        let value = value.strip_prefix(['=', ':']).unwrap_or(value).trim_start();
        let (before, secret) =
            (&line[..line.len() - value.len()], if is_secret { value.trim_end() } else { "" });
        text.extend([before, &"*".repeat(secret.len()), &value[secret.len()..]]);
    }
    let source = Rc::new(Source { path: source.path.clone(), text });
    Problem { location: Some(Location { source, span }), ..problem }
}
