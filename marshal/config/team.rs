//! The `[team]` table of the user's own file.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

use super::field_types::{duration_schema, parsed_type};
use super::value;
use crate::model::{Location, Problem, Result, Source};
use crate::policy::Lease;
use crate::team::{Server, URL_VARIABLE};

/// The `[team]` table. It does not implement `Debug`, because the URL may hold a password.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct TeamTable {
    /// A PostgreSQL connection URL. MARSHAL_TEAM_URL wins over it.
    #[schemars(extend("x-mistaken-as" = ["server", "host"]))]
    url: Option<String>,
    /// How long a machine that has gone silent keeps what it holds. The default is 30 s.
    #[schemars(extend("x-mistaken-as" = ["timeout", "ttl"]))]
    lease: Option<LeaseLength>,
}

parsed_type! {
    /// The value of `lease`.
    LeaseLength(Lease),
    parse: |text| Lease::new(value::duration(text)?),
    schema: duration_schema(),
}

impl TeamTable {
    /// Returns the server that `MARSHAL_TEAM_URL` names, or else the one that the table names.
    /// An empty URL counts as none, because that is what a CI system gives for a secret that is not set.
    pub(super) fn server(&self) -> Option<Server> {
        let from_variable = std::env::var_os(URL_VARIABLE).map(|url| url.to_string_lossy().into_owned());
        let url = from_variable.iter().chain(&self.url).map(|url| url.trim()).find(|url| !url.is_empty())?;
        Some(Server::new(url.to_owned(), self.lease.map_or(Lease::DEFAULT, |lease| lease.0)))
    }
}

/// Returns the error for a project's file that names the team's server. If that were allowed, a repository
/// that the user has only cloned could make their runs report to any server.
pub(super) fn refuse_in_project(location: &Location) -> Problem {
    location.problem("a project's file cannot name the team's server").help(Server::HOW_TO_SET)
}

/// Masks the team's values in the copy of the file that an error quotes, since they may hold a password in
/// any form. This works on lines of text, because the file may not be valid TOML.
pub(super) fn mask_secrets(problem: Problem) -> Problem {
    let Some(Location { source, span }) = problem.location.clone() else { return problem };
    let mut text = String::new();
    let mut is_in_team_table = false;
    for line in source.text.split_inclusive('\n') {
        let trimmed = line.trim_start();
        let is_header = trimmed.starts_with('[') && !line.contains(['@', '=']);
        if is_header {
            is_in_team_table = trimmed.trim_start_matches(['[', ' ', '"', '\'']).starts_with("team");
        }
        if !is_header && (is_in_team_table || trimmed.starts_with("team")) {
            text += &mask_value(line);
        } else {
            text += line;
        }
    }
    let source = Arc::new(Source { path: source.path.clone(), text });
    Problem { location: Some(Location { source, span }), ..problem }
}

/// Replaces each byte of the line's value with `*`, so that spans stay valid. A `lease` is left readable.
fn mask_value(line: &str) -> String {
    let is_key_character =
        |character: char| character.is_ascii_alphanumeric() || " \t._-".contains(character);
    let after_key = line.trim_start_matches(is_key_character);
    let key = &line[..line.len() - after_key.len()];
    if key.trim().ends_with("lease") {
        return line.to_owned();
    }
    let value = after_key.strip_prefix(['=', ':']).unwrap_or(after_key).trim_start();
    let before_value = &line[..line.len() - value.len()];
    let secret_length = value.trim_end().len();
    [before_value, &"*".repeat(secret_length), &value[secret_length..]].concat()
}
