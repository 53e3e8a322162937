//! This repository's own tasks: `cargo xtask --help` lists them.

mod agents;
mod bench;
mod chaos;
mod ci;
mod generate;
mod package;
#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../../tests/cli/support/postgres.rs"]
mod postgres;
mod programs;
mod repository;
mod sandbox;
#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../../tests/cli/support/wire.rs"]
mod wire;

use std::process::ExitCode;

use clap::Parser;

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Everything that CI checks. It first installs the programs that the tests need
    Ci,
    /// Install the programs that the tests need, so that a plain `cargo test` passes
    Programs,
    /// Rewrite the files that are made from the code
    Generate,
    /// Install from the packaged crate and from git, and use each as a newcomer would
    Package,
    /// Have the real Claude Code and Codex take turns, against a mock model server
    Agents(agents::Agents),
    /// Measure the release binary beside its peers
    Bench(bench::Bench),
    /// Run a random mix of jobs under random signals, and judge it by what the commands log
    Chaos(chaos::Chaos),
    #[command(hide = true)]
    ChaosWork(chaos::Work),
    #[command(hide = true)]
    ChaosCargo(chaos::FakeCargo),
    #[command(hide = true)]
    Grow(bench::Grow),
}

fn main() -> ExitCode {
    let result = match Task::parse() {
        Task::Ci => ci::run(),
        Task::Programs => programs::install_missing(),
        Task::Generate => generate::rewrite(),
        Task::Package => package::check(),
        Task::Agents(agents) => agents.run(),
        Task::Bench(bench) => bench.run(),
        Task::Chaos(chaos) => chaos.run(),
        Task::ChaosWork(work) => work.run(),
        Task::ChaosCargo(cargo) => cargo.run(),
        Task::Grow(grow) => grow.run(),
    };
    result
        .inspect_err(|error| eprintln!("error: {error:#}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
