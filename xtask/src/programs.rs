//! Lists the programs that the checks run, and installs those that are missing.

use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};

use crate::postgres;
use crate::repository::{cargo, root, run};

/// A program, and the packages that provide it.
struct Program {
    name: &'static str,
    apt: &'static str,
    /// This is `None` if macOS comes with the program, or if its tests do not run there.
    brew: Option<&'static str>,
}

/// A test that runs a new program adds it here.
const PROGRAMS: [Program; 19] = [
    Program { name: "bash", apt: "bash", brew: None },
    Program { name: "cc", apt: "gcc", brew: None },
    Program { name: "fakeroot", apt: "fakeroot", brew: None },
    Program { name: "faketime", apt: "faketime", brew: None },
    Program { name: "fish", apt: "fish", brew: Some("fish") },
    Program { name: "git", apt: "git", brew: Some("git") },
    Program { name: "make", apt: "make", brew: None },
    Program { name: "mount", apt: "mount", brew: None },
    Program { name: "npm", apt: "npm", brew: Some("node") },
    Program { name: "openssl", apt: "openssl", brew: None },
    Program { name: "perl", apt: "perl-base", brew: None },
    Program { name: "pgbouncer", apt: "pgbouncer", brew: Some("pgbouncer") },
    Program { name: "postgres", apt: "postgresql", brew: Some("postgresql@17") },
    Program { name: "ps", apt: "procps", brew: None },
    Program { name: "sccache", apt: "sccache", brew: Some("sccache") },
    Program { name: "tar", apt: "tar", brew: None },
    Program { name: "time", apt: "time", brew: None },
    Program { name: "unshare", apt: "util-linux", brew: None },
    Program { name: "zsh", apt: "zsh", brew: None },
];

/// The folder for tools that no system package provides. The tests look for them there.
const TOOLS: &str = "target/tools";
const NPM_PACKAGES: [&str; 6] =
    ["bun@1.5.0", "pnpm@12.30.1", "tombi@0.11.7", "turbo@2.11.14", "vitest@4.1.12", "yarn@1.22.22"];

/// Each cargo command, and the rustup component that has it.
const COMPONENTS: [(&str, &str); 2] = [("fmt", "rustfmt"), ("clippy", "clippy")];

pub fn install_missing() -> Result<()> {
    let missing = missing_packages();
    if !missing.is_empty() {
        let names = missing.join(", ");
        let commands = install_commands(&missing).with_context(|| format!("the tests need {names}"))?;
        announce_and_run(&names, &commands)?;
        let still_missing = missing_packages();
        ensure!(
            still_missing.is_empty(),
            "the programs of {} are still not on PATH",
            still_missing.join(", ")
        );
    }
    for (command, component) in COMPONENTS {
        let probe = cargo(command).arg("--version").stdout(Stdio::null()).stderr(Stdio::null()).status();
        if !probe.is_ok_and(|status| status.success()) {
            announce_and_run(component, &[vec!["rustup", "component", "add", component]])?;
        }
    }
    install_tools()
}

fn install_tools() -> Result<()> {
    let marker = root().join(TOOLS).join("installed");
    let wanted = NPM_PACKAGES.join(", ");
    if std::fs::read_to_string(&marker).ok().as_ref() != Some(&wanted) {
        let install = ["npm", "install", "--no-package-lock", "--no-audit", "--no-fund", "--prefix", TOOLS];
        announce_and_run(&wanted, &[[install.as_slice(), &NPM_PACKAGES].concat()])?;
        std::fs::write(marker, wanted)?;
    }
    if on_path("cargo-nextest").is_none() && !root().join(TOOLS).join("bin/cargo-nextest").exists() {
        announce_and_run(
            "nextest",
            &[vec!["cargo", "install", "--locked", "--root", TOOLS, "cargo-nextest"]],
        )?;
    }
    Ok(())
}

pub fn on_path(name: &str) -> Option<PathBuf> {
    let path = std::env::var_os("PATH")?;
    std::env::split_paths(&path).map(|folder| folder.join(name)).find(|file| file.is_file())
}

fn missing_packages() -> Vec<&'static str> {
    let package =
        |program: &Program| if cfg!(target_os = "macos") { program.brew } else { Some(program.apt) };
    let is_missing = |program: &&Program| match program.name {
        "pgbouncer" => postgres::pgbouncer().is_none(),
        "postgres" => postgres::program(program.name).is_none(),
        name => on_path(name).is_none(),
    };
    PROGRAMS.iter().filter(is_missing).filter_map(package).collect()
}

fn install_commands(packages: &[&'static str]) -> Result<Vec<Vec<&'static str>>> {
    let manager = if cfg!(target_os = "macos") { "brew" } else { "apt-get" };
    if on_path(manager).is_none() {
        bail!("there is no `{manager}` to get them with; install them another way, and run this again");
    }
    if manager == "brew" {
        return Ok(vec![[&["brew", "install"], packages].concat()]);
    }
    let as_root: &[&str] = if nix::unistd::geteuid().is_root() { &[] } else { &["sudo"] };
    let install =
        ["env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "install", "--yes", "--no-install-recommends"];
    Ok(vec![[as_root, &["apt-get", "update"]].concat(), [as_root, &install, packages].concat()])
}

fn announce_and_run(what: &str, commands: &[Vec<&str>]) -> Result<()> {
    eprintln!("  Installing {what}, which the checks need, with:");
    for words in commands {
        eprintln!("             {}", words.join(" "));
    }
    for words in commands {
        run(Command::new(words[0]).args(&words[1..]).current_dir(root()))
            .with_context(|| format!("cannot install {what}"))?;
    }
    Ok(())
}
