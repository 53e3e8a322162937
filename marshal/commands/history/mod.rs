//! The commands that show past runs: `history` and `report`.

mod axis;
mod html;
mod list;
mod page;
mod past_runs;
mod report;
mod savings;
mod timeline;

pub(super) use list::HistoryArgs;
pub(super) use past_runs::{run_result, size_or_dash, time_or_dash};
pub(super) use report::ReportArgs;
