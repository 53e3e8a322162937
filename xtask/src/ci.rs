//! Every check that CI runs, in order.

use anyhow::Result;

use crate::repository::{self, Profile, cargo};
use crate::{chaos, dist, generate, package, programs};

const CARGO_CHECKS: [&str; 7] = [
    "fmt --all --check",
    "clippy --locked --workspace --all-targets -- -D warnings",
    "clippy --locked --no-default-features --all-targets -- -D warnings",
    "clippy --locked --no-default-features --features cli --all-targets -- -D warnings",
    "doc --locked --no-deps",
    "test --locked --workspace",
    "test --locked --no-default-features --doc",
];

pub fn run() -> Result<()> {
    programs::install_missing()?;
    for args in CARGO_CHECKS {
        announce(&format!("cargo {args}"));
        repository::run(cargo(args).env("RUSTDOCFLAGS", "-D warnings"))?;
    }
    announce("that generated files are fresh");
    generate::check()?;
    announce("short rounds of chaos");
    chaos::short_rounds()?;
    announce("the release archive");
    dist::make_and_check(Profile::Debug)?;
    announce("the package");
    package::check()
}

fn announce(check: &str) {
    eprintln!("\n    Checking {check}");
}
