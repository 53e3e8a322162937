//! The list of commands and the global flags. The help, the man page and completions all come from here.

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

pub(super) const EXAMPLES: &str = "\
Examples:
  cargo marshal setup                         Have plain `cargo build` and `npm test` take turns
  cargo marshal init                          Write a marshal.toml that fits this project
  cargo marshal run build                     Run a step when its turn comes
  cargo marshal run --resource db -- ./e2e    Run any command, one at a time
  cargo marshal status                        See who holds what, and who waits
  cargo marshal wait $(cargo marshal run --detach test)";

/// Make heavy work take turns on one machine
#[derive(Parser)]
#[command(name = "cargo-marshal", bin_name = "cargo marshal", version, styles = STYLES, after_help = EXAMPLES)]
pub(super) struct Arguments {
    #[command(subcommand)]
    pub(super) command: Command,

    /// Use this file as the project's marshal.toml
    #[arg(long, global = true, value_name = "FILE", help_heading = "Global options")]
    pub(super) config: Option<PathBuf>,

    /// Say nothing but warnings and errors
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
    /// Run steps, or any command, when their turn comes
    #[command(after_help = run::EXAMPLES)]
    Run(run::RunArgs),
    /// List what runs and what waits, with the resources, budgets and gates
    Status(status::StatusArgs),
    /// See why the machine is slow, and bump, pause or cancel runs, on one screen
    Top,
    /// Say whether a step would start now, and if not, why (exit 4)
    Why(run::WhyArgs),
    /// List detached jobs, newest first
    Jobs(jobs::JobsArgs),
    /// Wait for a job, or for all of this checkout, and exit with its code
    Wait(jobs::WaitArgs),
    /// Print a job's output
    Logs(jobs::LogsArgs),
    /// End a run, every run of this checkout, or the orphans
    Cancel(control::CancelArgs),
    /// Move a run that waits, or whose compilers do, to the front
    Bump(control::BumpArgs),
    /// Stop a run for now; it keeps its resources and gives up its CPUs
    Pause(control::PauseArgs),
    /// Continue a paused run
    Resume(control::PauseArgs),
    /// Admit nobody new to a resource; its holders finish
    Close(resource::CloseArgs),
    /// Open a closed resource
    Open(resource::OpenArgs),
    /// Report a step's actual cost, or outside a step debit a budget
    Spend(resource::SpendArgs),
    /// Say what was saved, list past runs, and sum up each step
    History(history::HistoryArgs),
    /// Write the history as a timeline, in one HTML file
    Report(history::ReportArgs),
    /// Show the store of compiled crates, or explain why a build did not reuse some
    Cache(cache::CacheArgs),
    /// List this repository's worktrees, with their build output, ports and runs
    Worktrees(worktrees::WorktreesArgs),
    /// Free the disk that old build output takes
    Gc(worktrees::GcArgs),
    /// Print this worktree's name and ports, for a shell or direnv
    Env(worktrees::EnvArgs),
    /// Write a marshal.toml that fits this project
    Init(project::InitArgs),
    /// Validate the config, and show each resource as it stands on this machine
    Check(project::CheckArgs),
    /// List the steps
    List(project::ListArgs),
    /// Make this machine's shells and coding agents take turns
    Setup(setup::SetupArgs),
    /// Prepare the PostgreSQL server on which machines share resources
    Team(team::TeamArgs),
    /// Check the state folder, the shims, PATH, the agents' settings and the team's server
    Doctor(doctor::DoctorArgs),
    /// Remove finished jobs and history
    Clean(jobs::CleanArgs),
    /// Install or remove the shims alone, which make a plain `cargo build` take its turn
    Shim(shim::ShimArgs),
    /// Print a shell's completion script
    #[command(after_help = completions::EXAMPLES)]
    Completions(completions::CompletionsArgs),
    /// Print the JSON Schema of marshal.toml
    Schema,
    /// Print the man page
    Man,
    /// Decide who may start: JSON on stdin, JSON on stdout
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
