//! The flags that `run` and `why` share. A doc comment on their type would show in the help.

use clap::Args;
use clap_complete::ArgValueCandidates;

use crate::commands::candidates;
use crate::config::value::{self, DeclaredCapacity};

#[derive(Args)]
pub(super) struct NeedFlags {
    /// A resource to take, and how much of it; give one flag for each
    #[arg(long = "resource", value_name = "NAME[=N]", add = ArgValueCandidates::new(candidates::resources))]
    pub(super) resources: Vec<String>,

    /// The capacity of the one --resource [default: as declared, else 1]
    #[arg(long, value_name = "N", value_parser = value::capacity, requires = "resources")]
    pub(super) capacity: Option<DeclaredCapacity>,

    /// Each point is a minute's head start in the queue
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    pub(super) priority: Option<i32>,
}
