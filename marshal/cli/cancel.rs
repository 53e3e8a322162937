use std::ffi::OsString;

use clap::Args;
use clap_complete::ArgValueCandidates;

use super::candidates;
use super::context::Context;
use crate::model::Result;
use crate::ops::cancel::{CancelReply, cancel};
use crate::ui::Tone;

#[derive(Args)]
pub(super) struct CancelArgs {
    /// A run's id, a job's folder, or a step's name for its newest run in this checkout
    #[arg(add = ArgValueCandidates::new(candidates::jobs))]
    id: OsString,
}

impl CancelArgs {
    pub(super) fn execute(self, Context { shell, caller }: &Context) -> Result<()> {
        match cancel(caller, &self.id)? {
            CancelReply::Job(id) => shell.status(Tone::Good, "Cancelled", &format!("job {id}")),
            CancelReply::JobHadEnded(id) => shell.note(&format!("job {id} had already ended")),
            CancelReply::RunHadEnded(id) => shell.note(&format!("run {id} had already ended")),
            CancelReply::Ticket(id) => shell.status(Tone::Good, "Cancelled", &id.to_string()),
            CancelReply::OfTheTeam(id) => shell.status(Tone::Good, "Cancelled", &id),
        }
        Ok(())
    }
}
