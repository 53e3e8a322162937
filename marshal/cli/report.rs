use std::path::PathBuf;

use clap::Args;
use serde_json::json;

use super::Globals;
use super::args::Format;
use super::history::Selection;
use crate::problem::{Problem, Result};
use crate::ui::{Tone, report, text};

/// More than this would be too fine to read and too slow to open.
const MOST_RUNS: usize = 5000;

#[derive(Args)]
pub(super) struct Report {
    /// The file to write, or - for stdout
    #[arg(short, long, value_name = "FILE", default_value = "marshal-report.html")]
    output: PathBuf,

    #[command(flatten)]
    selection: Selection,

    #[command(flatten)]
    format: Format,
}

impl Report {
    pub(super) fn execute(self, Globals { shell, .. }: &Globals) -> Result<()> {
        let (all, live) = self.selection.read(*shell)?;
        let runs = &all[all.len().saturating_sub(MOST_RUNS)..];
        if runs.len() < all.len() {
            shell.note(&format!("this shows the newest {MOST_RUNS} of {} runs", all.len()));
        }
        let page = report::page(runs, &live);
        if self.output.as_os_str() == "-" {
            return shell.print(&page);
        }
        std::fs::write(&self.output, page).map_err(|cause| Problem::cannot("write", &self.output, cause))?;
        if self.format.json {
            return shell.json(&json!({ "file": self.output.to_string_lossy(), "runs": runs.len() }));
        }
        shell.status(
            Tone::Good,
            "Wrote",
            &format!("{}, with {}", self.output.display(), text::counted(runs.len(), "run")),
        );
        Ok(())
    }
}
