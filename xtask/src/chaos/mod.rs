//! Runs random jobs under random signals, and checks the result against the commands' own log.
//!
//! Marshal itself is asked only whether its queue is empty, and how much of each budget is spent.

mod check;
mod drive;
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
use check::Finding;
use drive::{Driver, in_parallel};
use mix::{Machine, Round};
pub use pacing::FakeCargo;
use team::Cluster;
pub use work::Work;

/// A paced build has several compilers, so a round has only one build for this many jobs.
const JOBS_PER_BUILD: usize = 5;
const MAX_SHOWN: usize = 10;

#[derive(Args, Clone, Copy)]
pub struct Chaos {
    /// How many jobs to run. On one machine, a fifth as many paced builds follow
    #[arg(long, default_value_t = 1000)]
    jobs: usize,
    /// The seed fixes the jobs and their signals, though not the kernel's timing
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

/// Runs two rounds that must pass. It then runs two with a broken lock and one with no pacing, which must each
/// produce a finding.
pub fn short_rounds() -> Result<()> {
    let round = Chaos { jobs: 500, seed: 1, release: false, team: false, break_lock: false };
    round.run()?;
    let team_round = Chaos { jobs: 300, seed: 3, team: true, ..round };
    team_round.run()?;
    for (round, broken) in [(round, "the lock"), (team_round, "the team's lock")] {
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
        for finding in findings.iter().take(MAX_SHOWN) {
            println!("{finding}");
        }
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
        let mut cluster = if self.team { Some(Cluster::start(&sandbox)?) } else { None };
        fs::write(sandbox.join("marshal.toml"), mix::config(self.jobs, round))?;
        fs::write(sandbox.join(work::LOG), "")?;
        let jobs = mix::jobs(self.jobs, self.seed, round);

        let began = Instant::now();
        let skip_lock = if self.team { "no-revision" } else { "no-lock" };
        let fail_point = self.break_lock.then_some(skip_lock);
        let driver = Driver { sandbox: &sandbox, binary: &marshal, fail_point };
        let drive = || in_parallel(&jobs, |job| driver.drive(job));
        let mut findings = match &mut cluster {
            Some(cluster) if !self.break_lock => {
                let (findings, faults) = cluster.disturb(self.seed, drive)?;
                println!("in a team, with {faults}:");
                findings?
            }
            _ => drive()?,
        };
        for machine in
            Machine::ALL.into_iter().filter(|&machine| jobs.iter().any(|job| job.machine == machine))
        {
            let mut status = sandbox.marshal("status --json");
            team::move_to(machine, &sandbox, &mut status);
            wait_until("the queue is empty", Duration::from_millis(50), || {
                Ok(is_idle(&serde_json::from_str(&read(&mut status)?)?))
            })?;
        }
        let log = work::read_log(&fs::read_to_string(sandbox.join(work::LOG))?)?;
        println!("{} in {:.0?}", mix::summary(&jobs, &log), began.elapsed());
        findings.extend(check::findings(&jobs, &log, &sandbox.json("status")?));
        Ok(findings)
    }
}

fn is_idle(status: &Value) -> bool {
    let is_empty = |list: &Value| list.as_array().is_some_and(Vec::is_empty);
    let mut resources = status["resources"].as_array().into_iter().flatten();
    is_empty(&status["jobs"])
        && resources.all(|resource| is_empty(&resource["holders"]) && is_empty(&resource["waiters"]))
}
