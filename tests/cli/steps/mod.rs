//! The config, and how its steps are planned and run.

mod clean_up;
mod config;
mod failures;
mod graphs;
mod inputs;
mod killed;
mod package_managers;
mod previews;
mod readiness;
mod scripts;
mod sequences;
mod services;
mod tools;
mod up_to_date;
mod variables;

use crate::support::*;

/// Runs marshal, checks that it passes, and returns whether the step's command ran.
#[track_caller]
fn command_runs(world: &World, line: &str) -> bool {
    let before = world.read("runs");
    let done = world.sh(&line.replacen("run ", "marshal run ", 1)).finish().passes();
    let has_run = world.read("runs") != before;
    assert_eq!(done.stderr.contains("Up to date"), !has_run, "{done:#?}");
    has_run
}
