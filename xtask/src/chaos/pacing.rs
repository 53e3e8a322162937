//! Paced builds under random signals. A stand-in for cargo calls the real wrapper, with the command of
//! a chaos job for each compiler.

use std::fs;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Args;
use fastrand::Rng;

use super::check::{Finding, spans};
use super::drive::{finish, in_parallel};
use super::mix::{self, Fault, FaultKind};
use super::work::{self, Entry, Mark};
use crate::sandbox::{Sandbox, pid, wait_until};

const CPUS: usize = 2;
/// The limit allows for the extra lane, and for a compiler that is still running there after its run's first seconds.
const MAX_AT_ONCE: usize = CPUS + 2;
const COMPILERS: usize = 6;
const PARALLEL_COMPILERS: usize = 3;

/// The stand-in for cargo.
#[derive(Args)]
pub struct FakeCargo {
    build: usize,
    milliseconds: u64,
}

struct Build {
    id: usize,
    priority: i32,
    works_ms: u64,
    fault: Option<Fault>,
}

impl FakeCargo {
    pub fn run(self) -> Result<()> {
        let xtask = std::env::current_exe()?;
        let wrapper = std::env::var_os("CARGO_BUILD_RUSTC_WRAPPER").unwrap_or("env".into());
        let jobs: Vec<usize> = (self.build * COMPILERS..).take(COMPILERS).collect();
        for side_by_side in jobs.chunks(PARALLEL_COMPILERS) {
            let start = |job: &usize| {
                let mut compiler = Command::new(&wrapper);
                compiler.arg(&xtask).args(["chaos-work", &job.to_string(), &self.milliseconds.to_string()]);
                compiler.env("CARGO_CRATE_NAME", "chaos").spawn()
            };
            for compiler in side_by_side.iter().map(start).collect::<Vec<_>>() {
                ensure!(compiler?.wait()?.success(), "a compiler failed");
            }
        }
        Ok(())
    }
}

impl Build {
    fn is_killed(&self) -> bool {
        self.fault.is_some_and(|fault| fault.kind == FaultKind::Kill)
    }

    /// Whether the build's compilers count toward the limit. They are unpaced once its marshal is dead, and give up
    /// their lanes when it is stopped for long.
    fn always_counts(&self) -> bool {
        self.fault.is_none_or(|fault| matches!(fault.kind, FaultKind::Stop(length) if length.as_secs() == 0))
    }
}

/// Runs `count` builds, and returns what went wrong. With a fixed `capacity` nothing is paced, which shows that
/// this check can fail.
pub fn findings(marshal: &Path, count: usize, seed: u64, capacity: &str) -> Result<Vec<Finding>> {
    let sandbox = Sandbox::new(marshal)?;
    fs::write(sandbox.join("marshal.toml"), format!("cpus = {CPUS}\nresources.build.capacity = {capacity}"))?;
    fs::write(sandbox.join(work::LOG), "")?;
    std::os::unix::fs::symlink(std::env::current_exe()?, sandbox.join("cargo"))?;
    let mut rng = Rng::with_seed(seed);
    let build = |id| Build {
        id,
        priority: rng.i32(-1..=1),
        works_ms: rng.u64(..20),
        fault: (rng.u8(..3) == 0).then(|| mix::fault(&mut rng)),
    };
    let builds: Vec<Build> = (0..count).map(build).collect();

    let mut findings = in_parallel(&builds, |build| drive(&sandbox, build))?;
    wait_until("nothing is left of the builds", Duration::from_millis(50), || {
        let status = sandbox.json("status")?;
        let left = [
            &status["compilers"]["running"],
            &status["compilers"]["waiting"],
            &status["memory"]["used_bytes"],
        ];
        Ok(status["resources"][0]["holders"] == serde_json::json!([]) && left.iter().all(|&count| count == 0))
    })?;
    let log = work::read_log(&fs::read_to_string(sandbox.join(work::LOG))?)?;
    let peak = peak_compilers(&builds, &log);
    let faults = builds.iter().filter(|build| build.fault.is_some()).count();
    let began = log.iter().filter(|entry| entry.mark == Mark::Began).count();
    println!("{count} builds ({faults} due a signal): {began} compilers began, at most {peak} at once");
    if peak > MAX_AT_ONCE {
        findings.push(Finding::OverAdmitted(format!("{peak} compilers ran at once")));
    }
    findings.extend(builds.iter().filter_map(|build| lost_compilers(build, &log)));
    Ok(findings)
}

fn drive(sandbox: &Sandbox, build: &Build) -> Result<Option<Finding>> {
    let mut command = sandbox.marshal(&format!(
        "run --quiet --resource build --priority={} -- ./cargo chaos-cargo {} {}",
        build.priority, build.id, build.works_ms
    ));
    let mut child = command.process_group(0).spawn()?;
    let target = pid(&child);
    let began = sandbox.join(work::began_file(build.id * COMPILERS));
    let status = finish(&mut child, target, build.fault, &began).context("pacing is wedged")?;
    let has_failed = !status.success() && !build.is_killed();
    Ok(has_failed.then(|| Finding::Misbehaved(format!("build {} ended with {status}", build.id))))
}

fn peak_compilers(builds: &[Build], log: &[Entry]) -> usize {
    let counted = spans(log).into_iter().filter(|(entry, _)| builds[entry.job / COMPILERS].always_counts());
    let lines: Vec<_> = counted.map(|(_, lines)| lines).collect();
    lines
        .iter()
        .map(|own| lines.iter().filter(|other| other.contains(own.start())).count())
        .max()
        .unwrap_or(0)
}

/// Checks that a build which has begun runs all its compilers, unless cargo itself was killed.
fn lost_compilers(build: &Build, log: &[Entry]) -> Option<Finding> {
    let count =
        |mark| log.iter().filter(|entry| entry.job / COMPILERS == build.id && entry.mark == mark).count();
    let may_stop =
        build.is_killed() && (count(Mark::Began) == 0 || build.fault.is_some_and(|fault| fault.whole_group));
    let ended = count(Mark::Ended);
    (ended != COMPILERS && !may_stop)
        .then(|| Finding::Misbehaved(format!("{ended} compilers of build {} ended", build.id)))
}
