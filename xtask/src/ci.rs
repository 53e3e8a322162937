use anyhow::Result;

use crate::repository::{self, cargo};
use crate::{chaos, generate, package};

const CARGO_CHECKS: [&str; 6] = [
    "fmt --all --check",
    "clippy --locked --workspace --all-targets -- -D warnings",
    "clippy --locked --no-default-features --all-targets -- -D warnings",
    "doc --locked --no-deps",
    "test --locked --workspace",
    "test --locked --no-default-features --doc",
];

pub fn run() -> Result<()> {
    for args in CARGO_CHECKS {
        announce(&format!("cargo {args}"));
        repository::run(cargo(args).env("RUSTDOCFLAGS", "-D warnings"))?;
    }
    announce("that generated files are fresh");
    generate::check()?;
    announce("a short round of chaos");
    chaos::short_round()?;
    announce("the package");
    package::check()
}

fn announce(check: &str) {
    eprintln!("\n    Checking {check}");
}
