//! Measures the up-to-date check of a large tree that has not changed, beside `git status`.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Result, ensure};

use super::scores::{Scores, median};
use super::usage;
use crate::repository::{read, run};
use crate::sandbox::Sandbox;

const FILES: usize = 10_000;
const FILES_IN_A_FOLDER: usize = 20;
const REPEATS: usize = 101;
const CONFIG: &str = "steps.tracked = { shell = 'echo >> runs', sources = ['src/**/*.rs'] }";

pub fn measure(marshal: &Path, scores: &mut Scores) -> Result<()> {
    let sandbox = Sandbox::new(marshal)?;
    for file in 0..FILES {
        let folder = file / FILES_IN_A_FOLDER;
        let folder = sandbox.join(format!("src/crate{}/module{folder}", folder / 10));
        fs::create_dir_all(&folder)?;
        fs::write(folder.join(format!("file{file}.rs")), format!("// Line of file {file}.\n").repeat(200))?;
    }
    fs::write(sandbox.join("marshal.toml"), CONFIG)?;
    fs::write(sandbox.join(".gitignore"), "/cache\n/state\n/runs\n")?;
    let git = |args: &str| {
        let mut git = sandbox.command("git");
        git.env("GIT_CONFIG_GLOBAL", "/dev/null").args(args.split(' '));
        git
    };
    // Automatic garbage collection is off, so that git packs nothing in the background.
    let commit = "-c user.name=xtask -c user.email=xtask@example.invalid -c gc.auto=0 commit -q -m start";
    ["init -q", "add .", commit].into_iter().try_for_each(|args| run(&mut git(args)))?;
    run(&mut sandbox.command("sync"))?;

    let time = |command: &mut Command| usage::milliseconds(command.stdout(Stdio::null()));
    let run_step = || time(&mut sandbox.marshal("run --quiet tracked"));
    let first = run_step()?;
    let rounds = (0..REPEATS).map(|_| Ok((run_step()?, time(&mut git("status"))?)));
    let (own, git_times): (Vec<f64>, Vec<f64>) = rounds.collect::<Result<_>>()?;
    ensure!(fs::read_to_string(sandbox.join("runs"))? == "\n", "the step was not skipped");
    ensure!(read(&mut git("status --short"))?.is_empty(), "git sees a change");

    let own = median(own);
    let git_times = median(git_times);
    scores.show("10,000 unchanged files", "ms", [("marshal", Some(own)), ("git status", Some(git_times))]);
    scores.check_target("times `git status`", Some(own / git_times), 2.0);
    scores.show("the first run, which reads them all", "ms", [("marshal", Some(first))]);

    let job = read(&mut sandbox.marshal("run --detach --resource r -- true"))?;
    let wait = format!("wait --quiet {job}");
    let wait_times = (0..REPEATS).map(|_| time(&mut sandbox.marshal(&wait))).collect::<Result<Vec<_>>>()?;
    ensure!(sandbox.json(&wait)?["outdated"] == false, "the worktree is taken for changed");
    scores.show(
        "telling that a job's checkout has not changed",
        "ms",
        [("marshal", Some(median(wait_times)))],
    );
    Ok(())
}
