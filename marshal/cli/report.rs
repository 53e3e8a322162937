use std::path::PathBuf;

use clap::Args;

use super::context::Context;
use super::flags::{Format, Selection};
use crate::model::Result;
use crate::ops::history::{newest, save_report};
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
        let past = newest(&context.caller, &self.selection.into(), MOST_RUNS, |_| {})?;
        shell.warn_of_each(&past.warning);
        if past.count > MOST_RUNS {
            shell.note(&format!("this shows the newest {MOST_RUNS} of {} runs", past.count));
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
