//! Measures builds and test suites of mixed sizes. Each crate and each suite uses a fixed amount of CPU time.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Result, anyhow};
use clap::Args;
use nix::time::{ClockId, clock_gettime};

use super::builder::{Builder, Launcher};
use super::scores::{Scores, median, ratio};
use super::usage;
use crate::repository::run;

const LAUNCHERS: [Launcher; 4] = [Launcher::Plain, Launcher::Taskguard, Launcher::Mbx, Launcher::Marshal];
const SECONDS_PER_CRATE: f64 = 1.5;

/// A macro that keeps the compiler busy until it has used this many seconds of CPU time in all.
const BURN_MACRO: &str = r#"
#[proc_macro]
pub fn burn(seconds: proc_macro::TokenStream) -> proc_macro::TokenStream {
    let nanoseconds = seconds.to_string().parse::<f64>().unwrap() * 1e9;
    let used = || -> f64 {
        let figures = std::fs::read_to_string("/proc/thread-self/schedstat").unwrap();
        figures.split(' ').next().unwrap().parse().unwrap()
    };
    while used() < nanoseconds {}
    Default::default()
}
"#;

/// One run of a mix.
#[derive(Clone, Copy)]
struct Run {
    description: &'static str,
    /// The name of its project's folder.
    project: &'static str,
    cpu_seconds: f64,
    starts_at: f64,
}

const EDIT: Run = Run { description: "an edit", project: "edit", cpu_seconds: 15.0, starts_at: 4.0 };
const BUILDS: [Run; 4] = [
    Run { description: "a cold build", project: "large", cpu_seconds: 66.0, starts_at: 0.0 },
    Run { description: "another cold build", project: "other", cpu_seconds: 60.0, starts_at: 1.0 },
    EDIT,
    Run { description: "a small cold build", project: "small", cpu_seconds: 9.0, starts_at: 12.0 },
];
const LONG_SUITE: Run =
    Run { description: "a long suite", project: "long", cpu_seconds: 24.0, starts_at: 0.0 };
const SUITES: [Run; 4] = [
    LONG_SUITE,
    Run { starts_at: 0.5, ..LONG_SUITE },
    Run { starts_at: 1.0, ..LONG_SUITE },
    Run { description: "a new suite", project: "new", cpu_seconds: 2.0, starts_at: 4.0 },
];

/// The hidden task that stands in for a test runner.
#[derive(Args)]
pub struct Burn {
    seconds: f64,
}

impl Burn {
    /// Uses its CPU time on one thread for each CPU, as a test runner's pool does.
    pub fn run(self) -> Result<()> {
        let budget = Duration::try_from_secs_f64(self.seconds)?;
        let has_time_left = || {
            clock_gettime(ClockId::CLOCK_PROCESS_CPUTIME_ID).is_ok_and(|used| Duration::from(used) < budget)
        };
        let threads = std::thread::available_parallelism()?.get();
        std::thread::scope(|scope| {
            for _ in 0..threads {
                scope.spawn(|| while has_time_left() {});
            }
        });
        Ok(())
    }
}

pub fn measure(marshal: &Path, rounds: usize, scores: &mut Scores) -> Result<()> {
    measure_mix(marshal, rounds, scores, &BUILDS, 0.80, prepare_builds)?;
    measure_mix(marshal, rounds, scores, &SUITES, 0.90, prepare_suites)
}

/// `prepare` returns the command of each of the `runs`, or `None` if the tool cannot start them.
fn measure_mix(
    marshal: &Path,
    rounds: usize,
    scores: &mut Scores,
    runs: &[Run],
    max_mean: f64,
    prepare: fn(&Builder) -> Result<Option<Vec<Command>>>,
) -> Result<()> {
    let mut results: [Vec<Vec<f64>>; LAUNCHERS.len()] = Default::default();
    for _ in 0..rounds {
        for (launcher, results) in LAUNCHERS.into_iter().zip(&mut results) {
            // Each round has a new state folder, so that no tool has seen the cold builds or the new suite.
            let Some(builder) = Builder::new(launcher, marshal)? else { continue };
            let Some(commands) = prepare(&builder)? else { continue };
            let seconds = start_on_time(runs, commands)?;
            eprintln!("{:>12} {seconds:.1?} s", launcher.name());
            results.push(seconds);
        }
    }
    let show = |scores: &Scores, measure: &str, figure: &dyn Fn(&Vec<f64>) -> f64| {
        let medians = results.each_ref().map(|all| (!all.is_empty()).then(|| median(all.iter().map(figure))));
        scores.show(measure, "s", LAUNCHERS.map(Launcher::name).into_iter().zip(medians));
        medians
    };
    for (index, run) in runs.iter().enumerate() {
        let measure =
            format!("{} ({} s of CPU time, at {} s)", run.description, run.cpu_seconds, run.starts_at);
        let [plain, .., own] = show(scores, &measure, &|seconds| seconds[index]);
        scores.check_target(&format!("{measure}, s"), own, plain.unwrap_or(0.0) * 1.1 + 0.5);
    }
    let mean = |seconds: &Vec<f64>| seconds.iter().sum::<f64>() / seconds.len() as f64;
    let [plain, .., own] = show(scores, "their mean time to finish", &mean);
    scores.check_target("mean time, of no tool", ratio(own, plain), max_mean);
    Ok(())
}

/// Starts each command at its run's time, and returns how many seconds each took.
fn start_on_time(runs: &[Run], commands: Vec<Command>) -> Result<Vec<f64>> {
    std::thread::scope(|scope| {
        let start = |(run, mut command): (&Run, Command)| {
            let delay = Duration::from_secs_f64(run.starts_at);
            scope.spawn(move || {
                std::thread::sleep(delay);
                Ok(usage::milliseconds(&mut command)? / 1e3)
            })
        };
        let threads: Vec<_> = runs.iter().zip(commands).map(start).collect();
        threads.into_iter().map(|thread| thread.join().map_err(|_| anyhow!("a run panicked"))?).collect()
    })
}

fn prepare_builds(builder: &Builder) -> Result<Option<Vec<Command>>> {
    for build in &BUILDS {
        add_workspace(builder, build)?;
    }
    run(&mut builder.build(EDIT.project))?;
    write_crate(builder, &EDIT, 0, "pub fn edited() {}")?;
    Ok(Some(BUILDS.iter().map(|build| builder.build(build.project)).collect()))
}

/// Writes a workspace whose crates add up to the run's CPU time. All the others depend on the first.
fn add_workspace(builder: &Builder, run: &Run) -> Result<()> {
    let project = run.project;
    let manifest = |name: &str, rest: &str| format!("[package]\nname = '{name}'\nedition = '2024'\n\n{rest}");
    builder.write(&format!("{project}/Cargo.toml"), "[workspace]\nresolver = '3'\nmembers = ['crates/*']")?;
    builder
        .write(&format!("{project}/crates/burn/Cargo.toml"), &manifest("burn", "[lib]\nproc-macro = true"))?;
    builder.write(&format!("{project}/crates/burn/src/lib.rs"), BURN_MACRO)?;
    for index in 0..(run.cpu_seconds / SECONDS_PER_CRATE).round() as usize {
        let mut dependencies = "[dependencies]\nburn.path = '../burn'\n".to_owned();
        if index > 0 {
            dependencies += &format!("{project}_0.path = '../0'\n");
        }
        let manifest = manifest(&format!("{project}_{index}"), &dependencies);
        builder.write(&format!("{project}/crates/{index}/Cargo.toml"), &manifest)?;
        write_crate(builder, run, index, "")?;
    }
    Ok(())
}

fn write_crate(builder: &Builder, run: &Run, index: usize, code: &str) -> Result<()> {
    let source = format!("burn::burn!({SECONDS_PER_CRATE});\n{code}");
    builder.write(&format!("{}/crates/{index}/src/lib.rs", run.project), &source)
}

fn prepare_suites(builder: &Builder) -> Result<Option<Vec<Command>>> {
    let xtask = std::env::current_exe()?;
    let command = |suite: &Run| {
        let mut command = builder.wrap(suite.project, &xtask)?;
        command.args(["burn", &suite.cpu_seconds.to_string()]);
        Some(command)
    };
    for suite in &SUITES {
        builder.write(&format!("{}/marshal.toml", suite.project), "resources.build.capacity = 'auto'")?;
    }
    let Some(mut earlier) = command(&LONG_SUITE) else { return Ok(None) };
    run(&mut earlier)?;
    Ok(SUITES.iter().map(command).collect())
}
