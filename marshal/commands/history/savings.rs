//! The words with which `history` and `report` say what marshal has saved.

use crate::history::savings::SavingTotals;
use crate::ui::text;

pub(super) const NOTHING_SAVED: &str = "No crate was reused, no step skipped and no run shared.";
pub(super) const METHOD: &str = "The CPU time is what the reused crates and build scripts took when they were first \
    built. Skipped steps and shared runs are only counted.";

/// Returns each figure with the words that follow it, or `None` if nothing was saved.
pub(super) fn figures(saved: &SavingTotals) -> Option<[(String, String); 4]> {
    if *saved == SavingTotals::default() {
        return None;
    }
    let counted = |count: u64, noun: &str, verb: &str| {
        (count.to_string(), format!("{noun}{} {verb}", if count == 1 { "" } else { "s" }))
    };
    Some([
        counted(saved.reused_crates, "crate", "reused"),
        (text::milliseconds(saved.saved_cpu_ms), "of CPU time saved".to_owned()),
        counted(saved.skipped_steps, "step", "skipped"),
        counted(saved.shared_runs, "run", "shared"),
    ])
}
