//! Random jobs under random signals. Marshal's own state is asked only what the budgets came to.

mod drive;
mod judge;
mod mix;
mod pacing;
mod team;
mod work;

use std::fs;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use clap::Args;
use serde_json::Value;

use crate::repository::{Profile, binary, read};
use crate::sandbox::{Sandbox, wait_until};
use drive::{Driver, in_parallel};
use judge::Finding;
use mix::{Machine, Round};
pub use pacing::FakeCargo;
use team::Cluster;
pub use work::Work;

/// A paced build has several compilers, so there is one for this many jobs.
const JOBS_PER_BUILD: usize = 5;
const MOST_SHOWN: usize = 10;

#[derive(Args, Clone, Copy)]
pub struct Chaos {
    /// How many jobs to run. On one machine, a fifth as many paced builds follow
    #[arg(long, default_value_t = 1000)]
    jobs: usize,
    /// It fixes the jobs and their signals, though not the kernel's timing
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Use the release binary
    #[arg(long)]
    release: bool,
    /// Spread the jobs over three machines that share a PostgreSQL, which crashes and is cut off
    #[arg(long)]
    team: bool,
    /// Have marshal skip the queue's lock, or the team's, to show that this check can fail
    #[arg(long, conflicts_with = "release")]
    break_lock: bool,
}

/// Two rounds that must pass, and two with a broken lock and one with no pacing that must be caught.
pub fn short_rounds() -> Result<()> {
    let round = Chaos { jobs: 500, seed: 1, release: false, team: false, break_lock: false };
    round.run()?;
    let of_a_team = Chaos { jobs: 300, seed: 3, team: true, ..round };
    of_a_team.run()?;
    for (round, broken) in [(round, "the lock"), (of_a_team, "the team's lock")] {
        let findings = Chaos { break_lock: true, ..round }.findings()?;
        let harm = findings.iter().find(|finding| !matches!(finding, Finding::Misbehaved(_)));
        println!(
            "with {broken} broken: {}",
            harm.ok_or_else(|| anyhow!("chaos missed that {broken} was broken"))?
        );
    }
    let unpaced = pacing::findings(&binary(Profile::Debug)?, 24, round.seed, "24")?;
    println!(
        "with no pacing: {}",
        unpaced.first().ok_or_else(|| anyhow!("chaos missed that nothing was paced"))?
    );
    Ok(())
}

impl Chaos {
    pub fn run(&self) -> Result<()> {
        let mut findings = self.findings()?;
        if !self.team {
            let builds = self.jobs / JOBS_PER_BUILD;
            findings.extend(pacing::findings(&binary(self.profile())?, builds, self.seed, "'auto'")?);
        }
        findings.sort();
        findings.iter().take(MOST_SHOWN).for_each(|finding| println!("{finding}"));
        ensure!(findings.is_empty(), "chaos found {} faults with seed {}", findings.len(), self.seed);
        println!("no over-admission, no wedge, no lost debit and no failed build");
        Ok(())
    }

    fn profile(&self) -> Profile {
        if self.release { Profile::Release } else { Profile::Debug }
    }

    fn findings(&self) -> Result<Vec<Finding>> {
        let marshal = binary(self.profile())?;
        let sandbox = Sandbox::new(&marshal)?;
        let round = if self.team { Round::Team } else { Round::OneMachine };
        let mut cluster = self.team.then(|| Cluster::start(&sandbox)).transpose()?;
        fs::write(sandbox.join("marshal.toml"), mix::config(self.jobs, round))?;
        fs::write(sandbox.join(work::LOG), "")?;
        let jobs = mix::jobs(self.jobs, self.seed, round);

        let began = Instant::now();
        let broken = self.break_lock.then_some(if self.team { "no-revision" } else { "no-lock" });
        let driver = Driver { sandbox: &sandbox, binary: &marshal, broken };
        let drive = || in_parallel(&jobs, |job| driver.drive(job));
        let mut findings = match cluster.as_mut().filter(|_| !self.break_lock) {
            Some(cluster) => {
                let (findings, faults) = cluster.disturb(self.seed, drive)?;
                println!("in a team, with {faults}:");
                findings?
            }
            None => drive()?,
        };
        for machine in Machine::ALL.into_iter().filter(|&it| jobs.iter().any(|job| job.machine == it)) {
            let mut status = sandbox.marshal("status --json");
            team::move_to(machine, &sandbox, &mut status);
            wait_until("the queue is empty", Duration::from_millis(50), || {
                Ok(is_idle(&serde_json::from_str(&read(&mut status)?)?))
            })?;
        }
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
