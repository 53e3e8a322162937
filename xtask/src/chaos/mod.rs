//! Random jobs under random signals. Marshal's own state is asked only what the budgets came to.

mod drive;
mod judge;
mod mix;
mod work;

use std::fs;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail, ensure};
use clap::Args;
use serde_json::Value;

use crate::release;
use crate::repository::{Profile, binary};
use crate::sandbox::{Sandbox, wait_until};
use drive::Driver;
use judge::Finding;
pub use work::Work;

const JOBS_IN_FLIGHT: usize = 12;
const MOST_SHOWN: usize = 10;

#[derive(Args)]
pub struct Chaos {
    /// How many jobs to run
    #[arg(long, default_value_t = 1000)]
    jobs: usize,
    /// It fixes the jobs and their signals, though not the kernel's timing
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Use the release binary
    #[arg(long)]
    release: bool,
    /// Give half of the work to the release in use, in the same queue
    #[arg(long)]
    mixed: bool,
    /// Have marshal skip the queue's lock, to show that this check can fail
    #[arg(long, conflicts_with = "release")]
    break_lock: bool,
}

/// Two rounds that must pass, and one with a broken lock that must be caught.
pub fn short_rounds() -> Result<()> {
    let round = Chaos { jobs: 500, seed: 1, release: false, mixed: false, break_lock: false };
    round.run()?;
    Chaos { seed: 2, mixed: true, ..round }.run()?;
    let findings = Chaos { break_lock: true, ..round }.findings()?;
    let harm = findings.iter().find(|finding| !matches!(finding, Finding::Misbehaved(_)));
    println!("with the lock broken: {}", harm.ok_or_else(|| anyhow!("chaos missed a broken lock"))?);
    Ok(())
}

impl Chaos {
    pub fn run(&self) -> Result<()> {
        let mut findings = self.findings()?;
        findings.sort();
        findings.iter().take(MOST_SHOWN).for_each(|finding| println!("{finding}"));
        ensure!(findings.is_empty(), "chaos found {} faults with seed {}", findings.len(), self.seed);
        println!("no over-admission, no wedge and no lost debit");
        Ok(())
    }

    fn findings(&self) -> Result<Vec<Finding>> {
        let profile = if self.release { Profile::Release } else { Profile::Debug };
        let mut binaries = vec![binary(profile)?];
        if self.mixed {
            binaries.push(release::binary(profile)?);
            println!("beside release {}:", release::NAME);
        }
        let sandbox = Sandbox::new(&binaries[0])?;
        fs::write(sandbox.join("marshal.toml"), mix::config(self.jobs))?;
        fs::write(sandbox.join(work::LOG), "")?;
        let jobs = mix::jobs(self.jobs, self.seed);

        let began = Instant::now();
        let driver = Driver { sandbox: &sandbox, binaries: &binaries, break_lock: self.break_lock };
        let next = AtomicUsize::new(0);
        let drive = || -> Result<Vec<Finding>> {
            let taken = std::iter::from_fn(|| jobs.get(next.fetch_add(1, Relaxed)));
            let findings = taken.filter_map(|job| driver.drive(job).transpose()).collect::<Result<_>>();
            findings.inspect_err(|_| next.store(jobs.len(), Relaxed))
        };
        let mut findings = Vec::new();
        std::thread::scope(|scope| {
            for thread in (0..JOBS_IN_FLIGHT).map(|_| scope.spawn(drive)).collect::<Vec<_>>() {
                let Ok(found) = thread.join() else { bail!("a driver panicked") };
                findings.extend(found?);
            }
            Ok(())
        })?;

        wait_until("the queue is empty", Duration::from_millis(50), || {
            Ok(is_idle(&sandbox.json("status")?))
        })?;
        let log = work::read_log(&fs::read_to_string(sandbox.join(work::LOG))?)?;
        println!("{} in {:.0?}", mix::summary(&jobs, &log), began.elapsed());
        findings.extend(judge::judge(&jobs, &log, &sandbox.json("status")?));
        Ok(findings)
    }
}

fn is_idle(status: &Value) -> bool {
    let is_empty = |list: &Value| list.as_array().is_some_and(Vec::is_empty);
    let mut resources = status["resources"].as_array().into_iter().flatten();
    is_empty(&status["jobs"]) && resources.all(|one| is_empty(&one["holders"]) && is_empty(&one["waiters"]))
}
