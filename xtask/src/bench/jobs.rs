//! Measures jobs with a very large log, and commands among very many stored jobs.

use std::fs;
use std::io::Read;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use nix::unistd::Pid;

use super::scores::{Scores, median};
use super::usage;
use crate::repository::{read, run};
use crate::sandbox::{Sandbox, pid, wait_until};

const LOG_BYTES: u64 = 1_000_000_000;
const STORED_JOBS: usize = 5000;
const REPEATS: usize = 21;

pub fn measure(marshal: &Path, scores: &mut Scores) -> Result<()> {
    large_log(&Sandbox::new(marshal)?, scores)?;
    many_jobs(&Sandbox::new(marshal)?, scores)
}

fn large_log(sandbox: &Sandbox, scores: &mut Scores) -> Result<()> {
    // The job lingers, so that each process can be asked for its peak.
    let script = format!("head -c {LOG_BYTES} /dev/zero; until [ -e done ]; do sleep 0.1; done");
    let job = read(sandbox.marshal("run --detach --json --resource slot -- sh -c").arg(script))?;
    let job: serde_json::Value = serde_json::from_str(&job)?;
    let (id, supervisor) = job["id"].as_str().zip(job["pid"].as_i64()).context("no job was detached")?;

    let mut follower = sandbox.marshal("logs --follow").arg(id).stdout(Stdio::piped()).spawn()?;
    let output = follower.stdout.as_mut().context("`logs` has no stdout")?;
    let copied = std::io::copy(&mut output.take(LOG_BYTES), &mut std::io::sink());
    let helpers = usage::tree(Pid::from_raw(supervisor.try_into()?));
    let peaks = [
        ("the supervisor or its helper", helpers.into_iter().map(usage::peak_mib).fold(0.0, f64::max)),
        ("logs --follow", usage::peak_mib(pid(&follower))),
    ];
    let times = [
        ("logs --tail 10", median_ms(sandbox, &format!("logs --quiet --tail 10 {id}"))),
        ("status", median_ms(sandbox, "status")),
    ];
    fs::write(sandbox.join("done"), "")?;
    follower.wait()?;
    ensure!(copied? == LOG_BYTES, "the log is short");

    scores.show("peak memory with a 1 GB log", "MiB", peaks.map(|(name, mib)| (name, Some(mib))));
    scores.check_target("any process's peak, MiB", Some(peaks[0].1.max(peaks[1].1)), 20.0);
    let times = times.into_iter().map(|(name, time)| Ok((name, Some(time?)))).collect::<Result<Vec<_>>>()?;
    scores.show("time with that log, which has no newline", "ms", times);
    Ok(())
}

fn many_jobs(sandbox: &Sandbox, scores: &mut Scores) -> Result<()> {
    let detach = || {
        usage::milliseconds(
            sandbox.marshal("run --detach --resource slot --capacity 8 -- true").stdout(Stdio::null()),
        )
    };
    let detaching = median((0..STORED_JOBS).map(|_| detach()).collect::<Result<Vec<_>>>()?);
    wait_until("the jobs have ended", Duration::from_millis(100), || {
        Ok(sandbox.json("status")?["jobs"].as_array().is_some_and(Vec::is_empty))
    })?;
    let stored = sandbox.json("jobs --limit 100000")?.as_array().map_or(0, Vec::len);
    ensure!(stored == STORED_JOBS, "{stored} jobs are stored");
    run(&mut sandbox.command("sync"))?;

    let listing = median_ms(sandbox, "jobs")?;
    let others = [("status", median_ms(sandbox, "status")?), ("history", median_ms(sandbox, "history")?)];
    let times = [("jobs", listing), ("run --detach", detaching)].into_iter().chain(others);
    scores.show("time among 5,000 stored jobs", "ms", times.map(|(name, time)| (name, Some(time))));
    scores.check_target("`jobs`, ms", Some(listing), 100.0);
    Ok(())
}

fn median_ms(sandbox: &Sandbox, args: &str) -> Result<f64> {
    let time = |_| usage::milliseconds(sandbox.marshal(args).stdout(Stdio::null()));
    Ok(median((0..REPEATS).map(time).collect::<Result<Vec<_>>>()?))
}
