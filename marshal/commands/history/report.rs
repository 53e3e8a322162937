//! The `report` command, which writes the history as one HTML file that has no script and fetches nothing.

use std::path::PathBuf;

use clap::Args;
use serde::Serialize;

use super::page;
use super::past_runs::{PastRuns, RunFilter};
use crate::commands::context::Context;
use crate::commands::flags::Format;
use crate::model::{Problem, Result};
use crate::ui::{Tone, text};

/// A timeline of more runs would be too fine to read and too slow to open.
const MAX_RUNS: usize = 5000;

#[derive(Args)]
pub(crate) struct ReportArgs {
    /// The file to write, or - for stdout
    #[arg(short, long, value_name = "FILE", default_value = "marshal-report.html")]
    output: PathBuf,

    #[command(flatten)]
    filter: RunFilter,

    #[command(flatten)]
    format: Format,
}

impl ReportArgs {
    pub(crate) fn execute(self, context: &Context) -> Result<()> {
        let shell = context.shell;
        let mut past = PastRuns::read(&self.filter, MAX_RUNS, |_| {})?;
        // A report is made to be passed around.
        for run in &mut past.runs {
            run.label = run.public_label();
        }
        shell.warn_of_each(&past.warning);
        if past.count > MAX_RUNS {
            shell.note(&format!("this shows the newest {MAX_RUNS} of {} runs", past.count));
        }
        let page = page::render(&past);
        if self.output.as_os_str() == "-" {
            return shell.print(&page);
        }
        std::fs::write(&self.output, page).map_err(|cause| Problem::cannot("write", &self.output, cause))?;
        let reply = ReportReply { file: self.output.to_string_lossy().into_owned(), runs: past.runs.len() };
        context.reply(&self.format, &reply, |shell, reply| {
            let runs = text::counted(reply.runs, "run");
            shell.status(Tone::Good, "Wrote", &format!("{}, with {runs}", reply.file));
            Ok(())
        })
    }
}

#[derive(Serialize)]
struct ReportReply {
    file: String,
    runs: usize,
}
