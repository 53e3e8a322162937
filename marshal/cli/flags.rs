//! Flags that several commands take. A doc comment on one of these types would show in their help.

use std::time::Duration;

use clap::Args;
use clap_complete::ArgValueCandidates;

use super::candidates;
use crate::config::value::{self, DeclaredCapacity};
use crate::ops::history::RunFilter;

#[derive(Args)]
pub(super) struct Format {
    /// Print JSON
    #[arg(long)]
    pub(super) json: bool,
}

#[derive(Args)]
pub(super) struct Selection {
    /// Only runs from this long ago or less, as in 2h or 7d
    #[arg(long, value_name = "TIME", value_parser = value::minutes_or_duration)]
    since: Option<Duration>,

    /// Only runs that needed this resource
    #[arg(long, value_name = "NAME", add = ArgValueCandidates::new(candidates::resources))]
    resource: Option<String>,
}

impl From<Selection> for RunFilter {
    fn from(Selection { since, resource }: Selection) -> Self {
        Self { since, resource }
    }
}

#[derive(Args)]
pub(super) struct Wanted {
    /// A resource to take, and how much of it; give one flag for each
    #[arg(long = "resource", value_name = "NAME[=N]", add = ArgValueCandidates::new(candidates::resources))]
    pub(super) resources: Vec<String>,

    /// The capacity of the one --resource [default: as declared, else 1]
    #[arg(long, value_name = "N", value_parser = value::capacity, requires = "resources")]
    pub(super) capacity: Option<DeclaredCapacity>,

    /// Each point is a minute's head start in line
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    pub(super) priority: Option<i32>,
}
