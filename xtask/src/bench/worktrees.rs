//! Measures `warm-start` on worktrees of one workspace.

use std::cell::Cell;
use std::collections::HashSet;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use clap::Args;
use walkdir::WalkDir;

use super::builder::{Builder, Launcher};
use super::builds::{NO_OP_ROUNDS, alternately, race};
use super::scores::{Scores, median, ratio};
use super::{usage, workspace};
use crate::sandbox::wait_until;

const LAUNCHERS: [Launcher; 3] = [Launcher::Plain, Launcher::Mbx, Launcher::Marshal];
const WORKTREES: [&str; 4] = ["first", "second", "third", "fourth"];
const EDIT_ROUNDS: usize = 15;

/// The workspace that `bench worktrees` builds.
#[derive(Args)]
#[command(next_help_heading = "Options of `worktrees`")]
pub struct Project {
    /// A git repository to build, in place of the generated workspace
    #[arg(long, value_name = "FOLDER", requires = "edit")]
    repository: Option<PathBuf>,
    /// The source file of a crate in the middle of the workspace
    #[arg(long, value_name = "FILE", default_value = "middle0/src/lib.rs")]
    edit: String,
    /// Cargo's arguments
    #[arg(long, value_name = "LINE", default_value = "build")]
    cargo: String,
    /// The arguments of the `cargo update` that makes the new lock file
    #[arg(long, value_name = "LINE", default_value = "unicode-ident --precise 1.0.18")]
    update: String,
}

/// The figures of one round. Times are in seconds.
#[derive(Debug)]
struct Round {
    first: f64,
    second: f64,
    added_mib: f64,
    first_mib: f64,
    edited: f64,
    rebased: f64,
    mean_of_four: f64,
}

pub fn measure(marshal: &Path, project: &Project, rounds: usize, scores: &mut Scores) -> Result<()> {
    let mut results: Vec<(Builder, Vec<Round>)> = Vec::new();
    for launcher in LAUNCHERS {
        if let Some(builder) = Builder::new(launcher, marshal)? {
            project.add_worktrees(&builder)?;
            results.push((builder, Vec::new()));
        }
    }
    for _ in 0..rounds {
        for (builder, done) in &mut results {
            let round = project.round(builder)?;
            eprintln!("{:>12} {round:.2?}", builder.launcher.name());
            done.push(round);
        }
    }
    let results_of = |launcher| results.iter().find(|(builder, _)| builder.launcher == launcher);
    let medians = |figure: fn(&Round) -> f64| {
        LAUNCHERS.map(|launcher| results_of(launcher).map(|(_, done)| median(done.iter().map(figure))))
    };
    let [cold, ..] = medians(|round| round.first);
    let mut report = |measure, unit, figure, base, target| {
        let figures @ [.., own] = medians(figure);
        scores.show(measure, unit, LAUNCHERS.map(Launcher::name).into_iter().zip(figures));
        scores.check_target(&format!("{measure}, as a share"), ratio(own, base), target);
    };
    report("the first build", "s", |round| round.first, cold, 1.10);
    report("a second worktree", "s", |round| round.second, cold, 0.06);
    report("the same on a new lock file", "s", |round| round.rebased, cold, 0.06);
    report("a new worktree with one crate edited", "s", |round| round.edited, cold, 0.30);
    let [four_plain, ..] = medians(|round| round.mean_of_four);
    report("four together, mean time to finish", "s", |round| round.mean_of_four, four_plain, 0.30);
    let [.., first_mib] = medians(|round| round.first_mib);
    report("disk added by the second worktree", "MiB", |round| round.added_mib, first_mib, 0.5);

    let (builder, _) = results_of(Launcher::Marshal).context("marshal took no part")?;
    project.edit_loop(builder, scores)
}

impl Project {
    fn add_worktrees(&self, builder: &Builder) -> Result<()> {
        let [first, others @ ..] = WORKTREES;
        match &self.repository {
            Some(folder) => builder
                .run_in("", &format!("git clone -q {} {first}", fs::canonicalize(folder)?.display()))?,
            None => workspace::write(builder, first)?,
        }
        let update = format!("cargo update -q {}", self.update);
        let lines = [
            "cargo fetch -q",
            "git tag old",
            &update,
            "cargo fetch -q",
            "git commit -qam update",
            "git tag new",
        ];
        lines.iter().try_for_each(|line| builder.run_in(first, line))?;
        others
            .iter()
            .try_for_each(|name| builder.run_in(first, &format!("git worktree add -q --detach ../{name}")))?;
        builder.set_warm_start(true)
    }

    fn round(&self, builder: &Builder) -> Result<Round> {
        let [one, two, three, _] = WORKTREES;
        start_cold(builder)?;
        let first = self.seconds(builder, one)?;
        let (first_mib, before) = (disk_mib(&builder.path(one).join("target/")), disk_mib(&builder.path("")));
        let second = self.seconds(builder, two)?;
        let added_mib = disk_mib(&builder.path("")) - before;
        self.edit(builder, three, 0)?;
        let edited = self.seconds(builder, three)?;
        [one, two].iter().try_for_each(|name| builder.run_in(name, "git checkout -q --detach new"))?;
        self.seconds(builder, one)?;
        let rebased = self.seconds(builder, two)?;

        start_cold(builder)?;
        let mean_of_four = race(WORKTREES.map(|name| builder.cargo(name, &self.cargo)).into())?.mean();
        builder.make_cold(&WORKTREES)?;
        Ok(Round { first, second, added_mib, first_mib, edited, rebased, mean_of_four })
    }

    /// Compares a worktree that has reused its crates with one that has `warm-start` off.
    fn edit_loop(&self, builder: &Builder, scores: &mut Scores) -> Result<()> {
        let [filler, on, off, _] = WORKTREES;
        let time_in = |&worktree: &&str| {
            builder.set_warm_start(worktree != off)?;
            let milliseconds = self.seconds(builder, worktree)? * 1e3;
            // A result that is stored in the background must not slow down the other worktree's build.
            let claims = builder.path("cache/marshal/crates/claims");
            let is_stored = || Ok(fs::read_dir(&claims).into_iter().flatten().next().is_none());
            wait_until("the result is stored", Duration::from_millis(10), is_stored)?;
            Ok(milliseconds)
        };
        start_cold(builder)?;
        let [cold, ..] = [time_in(&off)?, time_in(&filler)?, time_in(&on)?];
        let edits = Cell::new(0);
        let time_edit = |worktree: &&str| {
            self.edit(builder, worktree, edits.replace(edits.get() + 1))?;
            time_in(worktree)
        };
        let first_edits = [("with `warm-start` off", Some(time_edit(&off)?)), ("on", Some(time_edit(&on)?))];
        scores.show("the first edit of a reused crate", "ms", first_edits);

        let mut compare = |measure: &str, times: [Vec<f64>; 2]| {
            let [off, on] = times.map(|times| Some(median(times)));
            scores.show(measure, "ms", [("with `warm-start` off", off), ("on", on)]);
            scores.check_target(&format!("{measure}, of one with it off"), ratio(on, off), 1.05);
        };
        compare("a one-line edit", alternately(&[off, on], EDIT_ROUNDS, time_edit)?);
        compare("a build with nothing to do", alternately(&[off, on], NO_OP_ROUNDS, time_in)?);

        builder.run_in(off, "cargo clean -q --workspace")?;
        scores.show(
            "the workspace's own crates, of a cold build",
            "%",
            [("", Some(time_in(&off)? / cold * 100.0))],
        );
        Ok(())
    }

    fn seconds(&self, builder: &Builder, worktree: &str) -> Result<f64> {
        Ok(usage::milliseconds(&mut builder.cargo(worktree, &self.cargo))? / 1e3)
    }

    /// Gives the edited file a last line that differs for each `number`.
    fn edit(&self, builder: &Builder, worktree: &str, number: usize) -> Result<()> {
        const START: &str = "\n#[allow(dead_code)] fn edited() -> usize";
        let file = builder.path(worktree).join(&self.edit);
        let text = fs::read_to_string(&file).with_context(|| format!("cannot read {}", file.display()))?;
        let original = text.split(START).next().unwrap_or_default();
        Ok(fs::write(file, format!("{original}{START} {{ {number} }}\n"))?)
    }
}

fn start_cold(builder: &Builder) -> Result<()> {
    builder.make_cold(&WORKTREES)?;
    WORKTREES.iter().try_for_each(|name| builder.run_in(name, "git checkout -qf --detach old"))
}

/// Returns what the folder takes of the disk. A file with several hard links counts once.
fn disk_mib(folder: &Path) -> f64 {
    let mut seen = HashSet::new();
    let files =
        WalkDir::new(folder).into_iter().flatten().filter_map(|found| found.path().symlink_metadata().ok());
    files.filter(|file| seen.insert(file.ino())).map(|file| file.blocks() as f64 / 2048.0).sum()
}
