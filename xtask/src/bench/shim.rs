//! Measures what a shim adds to a command that it does not queue.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};

use super::scores::{Scores, median};
use super::usage;
use crate::programs::on_path;
use crate::sandbox::Sandbox;

const REPEATS: usize = 1001;
/// Each command, with extra config. A `[shim]` table makes the shim read the whole config, and `npm test` makes
/// it read `package.json` to look for a watcher.
const CASES: [(&str, &str); 4] = [
    ("cargo metadata", ""),
    ("npm install", ""),
    ("cargo metadata", "shim.cargo.deny = true"),
    ("npm test", ""),
];

/// `true` stands in for the real programs, whose own time would drown the difference.
pub fn measure(marshal: &Path, scores: &mut Scores) -> Result<()> {
    let sandbox = Sandbox::new(marshal)?;
    for (folder, target) in [("shims", marshal), ("real", &on_path("true").context("there is no `true`")?)] {
        fs::create_dir(sandbox.join(folder))?;
        for name in ["cargo", "npm"] {
            std::os::unix::fs::symlink(target, sandbox.join(folder).join(name))?;
        }
    }
    fs::create_dir(sandbox.join(".cargo"))?;
    fs::write(sandbox.join(".cargo/config.toml"), "alias.xtask = 'run --package xtask --'")?;
    fs::write(sandbox.join("package.json"), r#"{ "scripts": { "test": "jest --watch" } }"#)?;
    let steps: String = (0..20).map(|index| format!("steps.step-{index}.run = 'true'\n")).collect();
    let usual = std::env::var("PATH")?;

    for (line, rule) in CASES {
        fs::write(sandbox.join("marshal.toml"), format!("{steps}{rule}"))?;
        let (program, argument) = line.split_once(' ').context("a case has two words")?;
        let path = format!("{}:{}:{usual}", sandbox.join("shims").display(), sandbox.join("real").display());
        let time = |folder| {
            let mut command = sandbox.command(sandbox.join(folder).join(program));
            usage::milliseconds(command.arg(argument).env("PATH", &path).env_remove("MARSHAL_SHIM"))
        };
        let rounds = (0..REPEATS).map(|_| Ok((time("shims")?, time("real")?)));
        let (shimmed, bare): (Vec<f64>, Vec<f64>) = rounds.collect::<Result<_>>()?;
        let (shimmed, bare) = (median(shimmed), median(bare));
        scores.show(&format!("`{line}` {rule}"), "ms", [("shim", Some(shimmed)), ("bare", Some(bare))]);
        scores.check_target("more, in ms", Some(shimmed - bare), 3.0);
    }
    Ok(())
}
