//! Reads the CPU time and memory of processes from `/proc`. A process that has ended counts as using nothing.

use std::fs;
use std::process::Command;
use std::time::Instant;

use anyhow::Result;
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use nix::unistd::Pid;

use crate::repository::run;

/// Runs the command, and returns how long it took.
pub fn milliseconds(command: &mut Command) -> Result<f64> {
    let began = Instant::now();
    run(command)?;
    Ok(began.elapsed().as_secs_f64() * 1e3)
}

/// Returns the CPU time of all the children that this process has waited for, and of their descendants.
pub fn children_cpu_seconds() -> Result<f64> {
    let usage = getrusage(UsageWho::RUSAGE_CHILDREN)?;
    Ok((usage.user_time() + usage.system_time()).num_microseconds() as f64 / 1e6)
}

/// Returns the CPU time of the process's live threads, without its children.
pub fn cpu_ms(pid: Pid) -> f64 {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    let statistics = threads.filter_map(|thread| fs::read_to_string(thread.path().join("schedstat")).ok());
    statistics.filter_map(|line| line.split(' ').next()?.parse::<f64>().ok()).sum::<f64>() / 1e6
}

pub fn is_asleep(pid: Pid) -> bool {
    read(pid, "stat").rsplit_once(") ").is_some_and(|(_, rest)| rest.starts_with('S'))
}

/// Returns the PSS, in which a shared page is divided among the processes that share it.
pub fn proportional_mib(pid: Pid) -> f64 {
    mib(&read(pid, "smaps_rollup"), "Pss:")
}

pub fn resident_mib(pid: Pid) -> f64 {
    mib(&read(pid, "status"), "VmRSS:")
}

pub fn peak_mib(pid: Pid) -> f64 {
    mib(&read(pid, "status"), "VmHWM:")
}

/// Lists the process and its descendants.
pub fn tree(root: Pid) -> Vec<Pid> {
    let threads = fs::read_dir(format!("/proc/{root}/task")).into_iter().flatten().flatten();
    let children: String =
        threads.filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok()).collect();
    let children = children.split_whitespace().filter_map(|child| child.parse().ok()).map(Pid::from_raw);
    [root].into_iter().chain(children.flat_map(tree)).collect()
}

fn read(pid: Pid, file: &str) -> String {
    fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap_or_default()
}

fn mib(text: &str, field: &str) -> f64 {
    let kib = |line: &str| line.strip_prefix(field)?.trim_end_matches("kB").trim().parse().ok();
    text.lines().find_map(kib).unwrap_or(0.0) / 1024.0
}
