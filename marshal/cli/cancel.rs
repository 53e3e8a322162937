use std::ffi::OsString;

use clap::Args;
use clap_complete::ArgValueCandidates;

use super::{Globals, completions};
use crate::job::Jobs;
use crate::problem::{Problem, Result};
use crate::queue::Queue;
use crate::run::cancel;
use crate::ui::Tone;

#[derive(Args)]
pub(super) struct Cancel {
    /// The id of a job or of a run in `status`, a unique start of it, or a job's folder
    #[arg(add = ArgValueCandidates::new(completions::jobs))]
    id: OsString,
}

impl Cancel {
    pub(super) fn execute(self, Globals { shell, .. }: &Globals) -> Result<()> {
        let queue = Queue::open()?;
        let name = self.id.to_string_lossy();
        let tickets = if name.is_empty() { Vec::new() } else { queue.tickets_starting(&name)? };
        match (Jobs(&queue).matching(&self.id)?.as_slice(), tickets.as_slice()) {
            ([folder], []) => {
                let job = Jobs(&queue).read(folder)?;
                if job.lives() {
                    cancel::job(&queue, folder)?;
                    shell.status(Tone::Good, "Cancelled", &format!("job {}", job.id()));
                } else {
                    shell.note(&format!("job {} had already ended", job.id()));
                }
            }
            ([], &[ticket]) => {
                cancel::ticket(&queue, ticket)?;
                shell.status(Tone::Good, "Cancelled", &ticket.to_string());
            }
            ([], []) => {
                return Err(Problem::new(format!("there is no job or live run `{name}`"))
                    .help("`cargo marshal status` shows their ids"));
            }
            (jobs, tickets) => {
                let count = jobs.len() + tickets.len();
                return Err(Problem::new(format!("`{name}` is ambiguous: it begins {count} ids"))
                    .help("give more of the id"));
            }
        }
        Ok(())
    }
}
