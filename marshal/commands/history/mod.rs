//! The commands that show past runs: `history` and `report`.

mod axis;
mod html;
mod list;
mod page;
mod past_runs;
mod report;
mod timeline;

pub(super) use list::HistoryArgs;
pub(super) use report::ReportArgs;
