//! Measures `cargo marshal worktrees`, beside `du` on the same build folders.

use std::path::Path;
use std::process::Stdio;

use anyhow::{Context, Result, ensure};

use super::builder::{Builder, Launcher};
use super::scores::{Scores, median};
use super::{usage, workspace};
use crate::repository::{read, run};

const WORKTREES: [&str; 4] = ["first", "second", "third", "fourth"];
const REPEATS: usize = 101;

pub fn measure(marshal: &Path, scores: &mut Scores) -> Result<()> {
    let builder = Builder::new(Launcher::Marshal, marshal)?.context("marshal is not built")?;
    let [first, others @ ..] = WORKTREES;
    workspace::write(&builder, first)?;
    for line in ["build", "test --no-run", "check"] {
        run(&mut builder.cargo(first, line))?;
    }
    for name in others {
        builder.run_in(first, &format!("git worktree add -q --detach ../{name}"))?;
        builder.run_in(first, &format!("cp -a target ../{name}"))?;
    }
    builder.run_in(first, "sync")?;

    let list = || {
        let mut command = builder.command(marshal, first);
        command.args(["worktrees", "--json"]);
        command
    };
    let listed: Vec<serde_json::Value> = serde_json::from_str(&read(list().stdout(Stdio::piped()))?)?;
    let is_measured = |worktree: &serde_json::Value| worktree["build_bytes"].as_u64() > Some(0);
    ensure!(listed.len() == WORKTREES.len() && listed.iter().all(is_measured), "a build folder was missed");

    let mut du = builder.command("du".as_ref(), "");
    du.arg("-s").args(WORKTREES.map(|name| format!("{name}/target")));
    let rounds = (0..REPEATS).map(|_| Ok((usage::milliseconds(&mut list())?, usage::milliseconds(&mut du)?)));
    let (own, du_times): (Vec<f64>, Vec<f64>) = rounds.collect::<Result<_>>()?;
    let (own, du_time) = (median(own), median(du_times));
    scores.show("listing four built worktrees", "ms", [("marshal", Some(own)), ("du", Some(du_time))]);
    scores.check_target("times `du`", Some(own / du_time), 2.0);
    Ok(())
}
