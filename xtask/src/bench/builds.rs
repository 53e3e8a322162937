//! Cold builds of a crate with real dependencies, with default settings.

use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use nix::pty::{Winsize, openpty};

use super::scores::{Scores, median};
use super::usage;
use crate::repository::run;
use crate::sandbox::{Sandbox, pid};

const DEPENDENCIES: &str = r#"
clap = { version = "4", features = ["derive"] }
regex = "1"
serde = { version = "1", features = ["derive"] }
toml = "1"
"#;
const MAIN: &str = r#"
use clap::Parser;

#[derive(Parser, serde::Serialize)]
struct Search {
    pattern: String,
}

fn main() {
    let search = Search::parse();
    println!("{:?} {:?}", regex::Regex::new(&search.pattern), toml::to_string(&search));
}
"#;
const LONG: [&str; 4] = ["long-0", "long-1", "long-2", "long-3"];
const SHORT: &str = "short";
const ROUNDS: usize = 3;
/// Two runs of the same build can differ by more than the 5% that this one is held to.
const LONE_ROUNDS: usize = 11;
const SAMPLE: Duration = Duration::from_millis(100);
const HEAD_START: Duration = Duration::from_secs(3);

#[derive(Clone, Copy)]
enum Way {
    Unmanaged,
    Flock,
    Marshal,
}

const WAYS: [(&str, Way); 3] =
    [("unmanaged", Way::Unmanaged), ("flock", Way::Flock), ("marshal", Way::Marshal)];

#[derive(Default)]
struct Race {
    /// In the order that they ended.
    seconds: Vec<f64>,
    peak_mib: f64,
    /// Of the processes that were started, without their children.
    own_cpu_ms: f64,
}

pub fn measure(marshal: &Path, scores: &mut Scores) -> Result<()> {
    let sandbox = projects(marshal)?;
    // The first build also reads the toolchain and the sources from disk.
    race(vec![build(&sandbox, Way::Unmanaged, LONG[0])?])?;

    let four = in_rotation(ROUNDS, |way| {
        race(LONG.iter().map(|name| build(&sandbox, way, name)).collect::<Result<_>>()?)
    })?;
    let mean = |race: &Race| race.seconds.iter().sum::<f64>() / race.seconds.len() as f64;
    let last = |race: &Race| race.seconds.iter().copied().fold(0.0, f64::max);
    let [unmanaged, _, own] = show(scores, "four cold builds, mean time to finish", "s", &four, mean);
    scores.judge("mean time, of unmanaged", Some(own / unmanaged), 0.7);
    let [unmanaged, _, own] = show(scores, "their peak memory", "MiB", &four, |race| race.peak_mib);
    scores.judge("peak memory, of unmanaged", Some(own / unmanaged), 0.5);
    let [unmanaged, _, own] = show(scores, "time until the last ends", "s", &four, last);
    scores.judge("time to the last, of unmanaged", Some(own / unmanaged), 1.0);

    let short = in_rotation(ROUNDS, |way| short_behind_long(&sandbox, way))?;
    let [unmanaged, _, own] =
        show(scores, "a short build behind a long one", "s", &short, |&seconds| seconds);
    scores.judge("the short build, s", Some(own), 2.0 * unmanaged + 0.1);

    let lone = in_rotation(LONE_ROUNDS, |way| race(vec![build(&sandbox, way, LONG[0])?]))?;
    let [unmanaged, _, own] = show(scores, "a lone build", "s", &lone, last);
    scores.judge("a lone build, of plain cargo", Some(own / unmanaged), 1.05);

    let percent = |race: &Race| race.own_cpu_ms / last(race) / 10.0;
    let (piped, drawn) = (median(lone[2].iter().map(percent)), percent(&under_bars(&sandbox)?));
    scores.show(
        "marshal's own CPU time",
        "% of a core",
        [("off a terminal", Some(piped)), ("under bars", Some(drawn))],
    );
    scores.judge("marshal's own CPU time, %", Some(piped.max(drawn)), 1.0);
    Ok(())
}

fn in_rotation<T>(rounds: usize, measure: impl Fn(Way) -> Result<T>) -> Result<[Vec<T>; 3]> {
    let mut results: [Vec<T>; 3] = Default::default();
    for _ in 0..rounds {
        for ((_, way), results) in WAYS.into_iter().zip(&mut results) {
            results.push(measure(way)?);
        }
    }
    Ok(results)
}

/// Prints and returns the median for each way.
fn show<T>(
    scores: &Scores,
    measure: &str,
    unit: &str,
    results: &[Vec<T>; 3],
    figure: impl Fn(&T) -> f64,
) -> [f64; 3] {
    let medians = results.each_ref().map(|results| median(results.iter().map(&figure)));
    scores.show(measure, unit, WAYS.iter().zip(medians).map(|((name, _), median)| (*name, Some(median))));
    medians
}

fn projects(marshal: &Path) -> Result<Sandbox> {
    let sandbox = Sandbox::new(marshal)?;
    let long = LONG.map(|name| (name, DEPENDENCIES, MAIN));
    for (name, dependencies, main) in long.into_iter().chain([(SHORT, "", "fn main() {}")]) {
        let folder = sandbox.join(name);
        fs::create_dir_all(folder.join("src"))?;
        let package =
            format!("[package]\nname = \"{name}\"\nedition = \"2024\"\n\n[dependencies]{dependencies}");
        fs::write(folder.join("Cargo.toml"), package)?;
        fs::write(folder.join("src/main.rs"), main)?;
        run(sandbox.command("cargo").args(["fetch", "--quiet"]).current_dir(folder))?;
    }
    Ok(sandbox)
}

/// Makes the project cold, and returns the command that builds it.
fn build(sandbox: &Sandbox, way: Way, project: &str) -> Result<Command> {
    let folder = sandbox.join(project);
    if folder.join("target").exists() {
        fs::remove_dir_all(folder.join("target"))?;
    }
    let (program, args) = match way {
        Way::Unmanaged => ("cargo".as_ref(), &["build"][..]),
        Way::Flock => ("flock".as_ref(), &["../lock", "cargo", "build"][..]),
        Way::Marshal => (sandbox.binary(), &["run", "build"][..]),
    };
    let mut command = sandbox.command(program);
    command.args(args).current_dir(folder).stderr(Stdio::null());
    Ok(command)
}

/// Starts them all at once, and samples their processes until the last has ended.
fn race(commands: Vec<Command>) -> Result<Race> {
    let began = Instant::now();
    let spawn = |mut command: Command| Ok((command.spawn()?, 0.0));
    let mut running: Vec<(Child, f64)> = commands.into_iter().map(spawn).collect::<Result<_>>()?;
    let mut race = Race::default();
    while !running.is_empty() {
        std::thread::sleep(SAMPLE);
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

fn short_behind_long(sandbox: &Sandbox, way: Way) -> Result<f64> {
    let mut short = build(sandbox, way, SHORT)?;
    let mut long = build(sandbox, way, LONG[0])?.spawn()?;
    std::thread::sleep(HEAD_START);
    let milliseconds = usage::milliseconds(&mut short);
    ensure!(long.wait()?.success(), "the long build failed");
    Ok(milliseconds? / 1e3)
}

fn under_bars(sandbox: &Sandbox) -> Result<Race> {
    let terminal = openpty(&Winsize { ws_row: 24, ws_col: 80, ws_xpixel: 0, ws_ypixel: 0 }, None)?;
    let mut command = build(sandbox, Way::Marshal, LONG[0])?;
    command.env("TERM", "xterm").stdout(terminal.slave.try_clone()?).stderr(terminal.slave);
    std::thread::spawn(|| io::copy(&mut File::from(terminal.master), &mut io::sink()));
    race(vec![command])
}
