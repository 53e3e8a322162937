//! Measures cargo builds with default settings, both many at once and alone.

use std::fs::File;
use std::io;
use std::path::Path;
use std::process::{Child, Command};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use nix::pty::{Winsize, openpty};

use super::builder::{Builder, COLD_DEPENDENCIES, DEPENDENCIES, Launcher};
use super::scores::{Scores, median, ratio};
use super::usage;
use crate::repository::run;
use crate::sandbox::pid;

const COLD: [&str; 4] = ["cold_0", "cold_1", "cold_2", "cold_3"];
const WARM: &str = "warm";
/// Each edit is made this long after the start, or after the previous edit was built.
const EDIT_PAUSE: Duration = Duration::from_secs(7);
const MAX_EDITS: usize = 3;
/// Many rounds are needed, since two runs of the same build can differ by more than the target of 3%.
const LONE_ROUNDS: usize = 11;
pub const NO_OP_ROUNDS: usize = 101;
const STAGGER: Duration = Duration::from_millis(50);
const SAMPLE_INTERVAL: Duration = Duration::from_millis(100);

/// The measurements of several commands that ran together.
#[derive(Default)]
pub struct Race {
    /// When each command ended, earliest first.
    pub seconds: Vec<f64>,
    pub peak_mib: f64,
    /// The CPU time of the commands themselves, without their children.
    own_cpu_ms: f64,
}

/// Four cold builds, and the edits that were rebuilt among them.
struct Crowd {
    cold: Race,
    edit_seconds: Vec<f64>,
}

impl Race {
    pub fn mean(&self) -> f64 {
        self.seconds.iter().sum::<f64>() / self.seconds.len() as f64
    }

    fn last(&self) -> f64 {
        self.seconds.last().copied().unwrap_or(f64::NAN)
    }
}

/// Measures four cold builds at once, and small edits that are rebuilt among them.
pub fn crowded(marshal: &Path, rounds: usize, scores: &mut Scores) -> Result<()> {
    let mut results: Vec<(Builder, Vec<Crowd>)> = Vec::new();
    for launcher in Launcher::ALL {
        if let Some(builder) = Builder::new(launcher, marshal)? {
            let projects = COLD.into_iter().zip(COLD_DEPENDENCIES).chain([(WARM, DEPENDENCIES)]);
            for (name, dependencies) in projects {
                builder.add_project(name, dependencies)?;
            }
            results.push((builder, Vec::new()));
        }
    }
    for _ in 0..rounds {
        for (builder, crowds) in &mut results {
            let crowd = crowd(builder)?;
            let Crowd { cold: Race { seconds, peak_mib, .. }, edit_seconds } = &crowd;
            eprintln!(
                "{:>12} {seconds:.1?} s, {peak_mib:.0} MiB, edits {edit_seconds:.2?} s",
                builder.launcher.name()
            );
            crowds.push(crowd);
        }
    }
    let show = |scores: &Scores, measure, unit, figure: fn(&Crowd) -> f64| {
        let results_of = |launcher| results.iter().find(|(builder, _)| builder.launcher == launcher);
        let medians = Launcher::ALL
            .map(|launcher| results_of(launcher).map(|(_, crowds)| median(crowds.iter().map(figure))));
        scores.show(measure, unit, Launcher::ALL.map(Launcher::name).into_iter().zip(medians));
        medians
    };

    let [plain, .., own] =
        show(scores, "the edit, among four cold builds", "s", |crowd| median(crowd.edit_seconds.clone()));
    scores.check_target("the edit, s", own, plain.context("there is no cargo")? * 1.5 + 0.2);
    let [plain, peers @ .., own] =
        show(scores, "four cold builds, mean time to finish", "s", |crowd| crowd.cold.mean());
    scores.check_target("mean time, of no tool", ratio(own, plain), 0.6);
    scores.check_target(
        "mean time, of the best peer",
        ratio(own, peers.into_iter().flatten().reduce(f64::min)),
        1.0,
    );
    let [plain, .., own] = show(scores, "their peak memory", "MiB", |crowd| crowd.cold.peak_mib);
    scores.check_target("peak memory, of no tool", ratio(own, plain), 0.45);
    let [plain, .., own] = show(scores, "time until the last ends", "s", |crowd| crowd.cold.last());
    scores.check_target("time to the last, of no tool", ratio(own, plain), 1.0);
    Ok(())
}

/// Measures what marshal adds to a build that has the machine to itself.
pub fn lone(marshal: &Path, scores: &mut Scores) -> Result<()> {
    let builder = |launcher| Builder::new(launcher, marshal)?.context("there is no cargo");
    let pair = [builder(Launcher::Plain)?, builder(Launcher::Marshal)?];
    for builder in &pair {
        builder.add_project(WARM, DEPENDENCIES)?;
    }

    let [plain, own] = alternately(&pair, LONE_ROUNDS, |builder| {
        builder.make_cold(&[WARM])?;
        let before = usage::children_cpu_seconds()?;
        let seconds = usage::milliseconds(&mut builder.build(WARM))? / 1e3;
        Ok([usage::children_cpu_seconds()? - before, seconds])
    })?;
    for (index, measure) in
        ["a lone cold build, by CPU time", "a lone cold build, by the clock"].into_iter().enumerate()
    {
        let [plain, own] = [&plain, &own].map(|all| Some(median(all.iter().map(|figures| figures[index]))));
        scores.show(measure, "s", [("no tool", plain), ("marshal", own)]);
        scores.check_target(&format!("{measure}, of no tool"), ratio(own, plain), 1.03);
    }

    let [plain, own] =
        alternately(&pair, NO_OP_ROUNDS, |builder| usage::milliseconds(&mut builder.build(WARM)))?
            .map(median);
    scores.show("a build with nothing to do", "ms", [("no tool", Some(plain)), ("marshal", Some(own))]);
    scores.check_target("what marshal adds to it, ms", Some(own - plain), 15.0);

    let own_share = |command| {
        pair[1].make_cold(&[WARM])?;
        race(vec![command]).map(|race| race.own_cpu_ms / race.last() / 10.0)
    };
    let piped = own_share(pair[1].build(WARM))?;
    let drawn = own_share(under_bars(pair[1].build(WARM))?)?;
    scores.show(
        "marshal's own CPU time",
        "% of a core",
        [("off a terminal", Some(piped)), ("under bars", Some(drawn))],
    );
    scores.check_target("marshal's own CPU time, %", Some(piped.max(drawn)), 1.0);
    Ok(())
}

/// Measures both contenders in each round, and alternates which goes first.
pub fn alternately<C, T>(
    pair: &[C; 2],
    rounds: usize,
    measure: impl Fn(&C) -> Result<T>,
) -> Result<[Vec<T>; 2]> {
    let mut results: [Vec<T>; 2] = Default::default();
    for round in 0..rounds {
        for index in [round % 2, 1 - round % 2] {
            results[index].push(measure(&pair[index])?);
        }
    }
    Ok(results)
}

fn crowd(builder: &Builder) -> Result<Crowd> {
    builder.make_cold(&COLD)?;
    // The project is built twice, so that the compiler has its incremental state.
    for number in [0, 1] {
        builder.edit(WARM, number)?;
        run(&mut builder.build(WARM))?;
    }
    let is_crowded = AtomicBool::new(true);
    let edit = || -> Result<Vec<f64>> {
        let mut seconds = Vec::new();
        std::thread::sleep(EDIT_PAUSE);
        while seconds.len() < MAX_EDITS && is_crowded.load(Relaxed) {
            builder.edit(WARM, 2 + seconds.len())?;
            seconds.push(usage::milliseconds(&mut builder.build(WARM))? / 1e3);
            std::thread::sleep(EDIT_PAUSE);
        }
        Ok(seconds)
    };
    std::thread::scope(|scope| {
        let editing = scope.spawn(edit);
        let cold = race(COLD.iter().map(|name| builder.build(name)).collect());
        is_crowded.store(false, Relaxed);
        Ok(Crowd { cold: cold?, edit_seconds: editing.join().map_err(|_| anyhow!("the edits panicked"))?? })
    })
}

/// Runs the commands together, and samples their processes until the last has ended.
///
/// They start a moment apart, so that every tool sees them arrive in the same order.
pub fn race(commands: Vec<Command>) -> Result<Race> {
    let began = Instant::now();
    let spawn = |mut command: Command| {
        let child = command.spawn()?;
        std::thread::sleep(STAGGER);
        Ok((child, 0.0))
    };
    let mut running: Vec<(Child, f64)> = commands.into_iter().map(spawn).collect::<Result<_>>()?;
    let mut race = Race::default();
    while !running.is_empty() {
        std::thread::sleep(SAMPLE_INTERVAL);
        let processes = running.iter().flat_map(|(child, _)| usage::tree(pid(child)));
        race.peak_mib = race.peak_mib.max(processes.map(usage::resident_mib).sum());
        for (mut child, cpu_ms) in std::mem::take(&mut running) {
            let cpu_ms = usage::cpu_ms(pid(&child)).max(cpu_ms);
            match child.try_wait()? {
                Some(status) => {
                    ensure!(status.success(), "a build ended with {status}");
                    race.seconds.push(began.elapsed().as_secs_f64());
                    race.own_cpu_ms += cpu_ms;
                }
                None => running.push((child, cpu_ms)),
            }
        }
    }
    Ok(race)
}

/// Gives the command a pseudo-terminal, so that marshal draws its bars.
fn under_bars(mut command: Command) -> Result<Command> {
    let terminal = openpty(&Winsize { ws_row: 24, ws_col: 80, ws_xpixel: 0, ws_ypixel: 0 }, None)?;
    command.env("TERM", "xterm").stdout(terminal.slave.try_clone()?).stderr(terminal.slave);
    std::thread::spawn(|| io::copy(&mut File::from(terminal.master), &mut io::sink()));
    Ok(command)
}
