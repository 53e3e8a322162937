use std::path::PathBuf;

use clap::Args;

use super::context::Context;
use super::flags::{Format, Selection};
use crate::model::Result;
use crate::ops::history::{save_report, select};
use crate::ui::{Tone, report, text};

/// More than this would be too fine to read and too slow to open.
const MOST_RUNS: usize = 5000;

#[derive(Args)]
pub(super) struct ReportArgs {
    /// The file to write, or - for stdout
    #[arg(short, long, value_name = "FILE", default_value = "marshal-report.html")]
    output: PathBuf,

    #[command(flatten)]
    selection: Selection,

    #[command(flatten)]
    format: Format,
}

impl ReportArgs {
    pub(super) fn execute(self, context: &Context) -> Result<()> {
        let shell = context.shell;
        let mut past = select(&context.caller, self.selection.since, self.selection.resource.as_ref())?;
        shell.warn_of_each(&past.warning);
        if past.runs.len() > MOST_RUNS {
            shell.note(&format!("this shows the newest {MOST_RUNS} of {} runs", past.runs.len()));
            past.keep_newest(MOST_RUNS);
        }
        let page = report::page(&past);
        if self.output.as_os_str() == "-" {
            return shell.print(&page);
        }
        context.reply(&self.format, &save_report(&past, &page, &self.output)?, |shell, reply| {
            let runs = text::counted(reply.runs, "run");
            shell.status(Tone::Good, "Wrote", &format!("{}, with {runs}", reply.file));
            Ok(())
        })
    }
}
