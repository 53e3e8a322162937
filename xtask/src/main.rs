//! This repository's own tasks: `cargo xtask --help` lists them.

mod agents;
mod bench;
mod chaos;
mod ci;
mod dist;
mod generate;
mod package;
mod picture;
#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../../tests/cli/support/postgres.rs"]
mod postgres;
mod programs;
#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../../tests/cli/support/proxy.rs"]
mod proxy;
mod repository;
mod sandbox;
mod top_screen;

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
    /// Make a release archive for this system in target/dist, and try it outside the checkout
    Dist,
    /// Rewrite the README's picture of `top`, from real builds
    Picture,
    /// Check that the real Claude Code and Codex share the queue, against a mock model server
    Agents(agents::Agents),
    /// Measure the release binary beside its peers
    Bench(bench::Bench),
    /// Run a random mix of jobs under random signals, and check it against what the commands log
    Chaos(chaos::Chaos),
    #[command(hide = true)]
    ChaosWork(chaos::Work),
    #[command(hide = true)]
    ChaosCargo(chaos::FakeCargo),
    #[command(hide = true)]
    Grow(bench::Grow),
    #[command(hide = true)]
    Burn(bench::Burn),
}

fn main() -> ExitCode {
    let result = match Task::parse() {
        Task::Ci => ci::run(),
        Task::Programs => programs::install_missing(),
        Task::Generate => generate::rewrite(),
        Task::Package => package::check(),
        Task::Dist => dist::make_and_check(repository::Profile::Release),
        Task::Picture => picture::rewrite(),
        Task::Agents(agents) => agents.run(),
        Task::Bench(bench) => bench.run(),
        Task::Chaos(chaos) => chaos.run(),
        Task::ChaosWork(work) => work.run(),
        Task::ChaosCargo(cargo) => cargo.run(),
        Task::Grow(grow) => grow.run(),
        Task::Burn(burn) => burn.run(),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
