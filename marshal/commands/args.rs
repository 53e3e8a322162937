//! The list of commands and the global flags. The help, the man page and completions all come from here.
//! `help` adds the groups and the examples.

use std::path::PathBuf;

use anstream::ColorChoice;
use anstyle::AnsiColor;
use clap::builder::Styles;
use clap::{Parser, Subcommand};

use super::flags::Format;
use super::{
    cache, completions, control, doctor, history, jobs, project, resource, run, setup, shim, status, team,
    worktrees,
};

const STYLES: Styles = Styles::styled()
    .header(AnsiColor::Green.on_default().bold())
    .usage(AnsiColor::Green.on_default().bold())
    .literal(AnsiColor::Cyan.on_default().bold())
    .placeholder(AnsiColor::Cyan.on_default());

/// Let many worktrees and coding agents build on one machine
#[derive(Parser)]
#[command(name = "cargo-marshal", bin_name = "cargo marshal", version, styles = STYLES)]
pub(super) struct Arguments {
    #[command(subcommand)]
    pub(super) command: Command,

    /// Use this file as the project's marshal.toml
    #[arg(long, global = true, value_name = "FILE", help_heading = "Global options")]
    pub(super) config: Option<PathBuf>,

    /// Print only warnings and errors
    #[arg(short, long, global = true, help_heading = "Global options")]
    pub(super) quiet: bool,

    /// When to use colour [default: $CARGO_TERM_COLOR, else auto]
    #[arg(long, global = true, value_name = "WHEN", help_heading = "Global options")]
    color: Option<clap::ColorChoice>,
}

// The subcommands are deferred, so that a run does not pay for building the flags of every other command.
#[derive(Subcommand)]
#[command(defer = true)]
pub(super) enum Command {
    /// Make your shells and coding agents queue their builds
    Setup(setup::SetupArgs),
    /// Run steps, or any command, when their turn comes
    Run(run::RunArgs),
    /// Show the machine's load and every run, live
    Top,
    /// List what runs, what waits, and each resource
    Status(status::StatusArgs),
    /// Say whether a step would start now, and if not, why
    Why(run::WhyArgs),
    /// Check the set-up, and say how to fix each problem
    Doctor(doctor::DoctorArgs),
    /// Write a marshal.toml that fits this project
    Init(project::InitArgs),
    /// List the project's steps
    List(project::ListArgs),
    /// Validate the config, and show each resource's limits
    Check(project::CheckArgs),
    /// End a run
    Cancel(control::CancelArgs),
    /// Move a run to the front of the queue
    Bump(control::BumpArgs),
    /// Stop a run for now, to free its CPUs
    Pause(control::PauseArgs),
    /// Continue a paused run
    Resume(control::PauseArgs),
    /// List the jobs, which are runs in the background
    Jobs(jobs::JobsArgs),
    /// Wait for a job, and exit with its code
    Wait(jobs::WaitArgs),
    /// Print a job's output
    Logs(jobs::LogsArgs),
    /// List the worktrees, with their build output, ports and runs
    Worktrees(worktrees::WorktreesArgs),
    /// Print this worktree's name and ports as variables
    Env(worktrees::EnvArgs),
    /// Show the crate cache, or explain why a crate was compiled
    Cache(cache::CacheArgs),
    /// Remove old build output, to free disk
    Gc(worktrees::GcArgs),
    /// Let no new run take a resource
    Close(resource::CloseArgs),
    /// Open a closed resource
    Open(resource::OpenArgs),
    /// Charge a budget, or report a step's real cost
    Spend(resource::SpendArgs),
    /// Prepare the PostgreSQL server on which a team shares resources
    Team(team::TeamArgs),
    /// List past runs, and say what marshal has saved
    History(history::HistoryArgs),
    /// Draw the history as a timeline, in one HTML file
    Report(history::ReportArgs),
    /// Remove finished jobs, history and all that marshal has learned
    Clean(jobs::CleanArgs),
    /// Print a shell's completion script
    Completions(completions::CompletionsArgs),
    /// Create or remove only the shims, which `setup` also creates
    Shim(shim::ShimArgs),
    /// Print the JSON Schema of marshal.toml
    Schema,
    /// Print the man page
    Man,
    /// Decide which jobs may start, for a scheduler of your own
    Pick(Format),
}

impl Arguments {
    pub(super) fn colour(&self) -> Option<ColorChoice> {
        self.color.map(|choice| match choice {
            clap::ColorChoice::Auto => ColorChoice::Auto,
            clap::ColorChoice::Always => ColorChoice::Always,
            clap::ColorChoice::Never => ColorChoice::Never,
        })
    }
}
