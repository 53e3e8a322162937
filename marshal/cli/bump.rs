use std::ffi::OsString;

use clap::Args;
use clap_complete::ArgValueCandidates;

use super::candidates;
use super::context::Context;
use crate::model::Result;
use crate::ops::bump::bump;
use crate::ui::Tone;

#[derive(Args)]
pub(super) struct BumpArgs {
    /// A run's id, or a step's name for its newest run in this checkout
    #[arg(add = ArgValueCandidates::new(candidates::jobs))]
    id: OsString,
}

impl BumpArgs {
    pub(super) fn execute(self, Context { shell, caller }: &Context) -> Result<()> {
        for id in bump(caller, &self.id)? {
            shell.status(Tone::Good, "Bumped", &format!("{id} to the front"));
        }
        Ok(())
    }
}
