//! Starts one job, injects its fault, and sees how it ends.

use std::io::{Read, Seek};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, ExitStatus};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::{Pid, getpgid};

use super::check::Finding;
use super::mix::{Debit, Fault, FaultKind, Job, Machine};
use super::{team, work};
use crate::sandbox::{Sandbox, pid, wait_until};

const JOBS_IN_FLIGHT: usize = 12;
const NOT_ADMITTED: i32 = 4;

/// Runs the jobs of one round.
pub struct Driver<'a> {
    pub sandbox: &'a Sandbox,
    pub binary: &'a Path,
    /// The value of `MARSHAL_FAIL_AT` that breaks a lock, if this round breaks one.
    pub fail_point: Option<&'static str>,
}

impl Driver<'_> {
    /// Runs one job to its end, and returns a finding if it ended in a way that its fault does not explain.
    pub fn drive(&self, job: &Job) -> Result<Option<Finding>> {
        let mut stderr = tempfile::tempfile()?;
        let mut command = self.command(job)?;
        command.stderr(stderr.try_clone()?).process_group(0);
        let (mut child, target) = if job.detached {
            let output = command.output()?;
            let record: serde_json::Value =
                serde_json::from_slice(&output.stdout).context("no job was detached")?;
            let supervisor = record["pid"].as_i64().context("the job has no pid")?;
            let mut wait = self.marshal(job);
            wait.arg("wait").args(record["id"].as_str()).stderr(stderr.try_clone()?).process_group(0);
            (wait.spawn()?, Pid::from_raw(supervisor.try_into()?))
        } else {
            let child = command.spawn()?;
            let marshal = pid(&child);
            (child, marshal)
        };
        let began = self.sandbox.join(work::began_file(job.id));
        let status = finish(&mut child, target, job.fault, &began).context("the queue is wedged")?;
        if status.success()
            || job.is_killed()
            || (job.may_be_refused() && status.code() == Some(NOT_ADMITTED))
        {
            return Ok(None);
        }
        let mut messages = String::new();
        stderr.rewind().and_then(|()| stderr.read_to_string(&mut messages))?;
        // On the machine that is cut off, a run may lose its lease, and a `spend` gives up after one lease.
        let is_caused_by_cut =
            ["lost its lease", "`spend` failed"].iter().any(|text| messages.contains(text));
        if job.machine == Machine::CutOff && is_caused_by_cut {
            return Ok(None);
        }
        Ok(Some(Finding::Misbehaved(format!("job {} ended with {status}: {}", job.id, messages.trim()))))
    }

    fn marshal(&self, job: &Job) -> Command {
        let mut command = self.sandbox.command(self.binary);
        team::move_to(job.machine, self.sandbox, &mut command);
        command
    }

    fn command(&self, job: &Job) -> Result<Command> {
        let flags = |needs: &[(&str, u64)]| {
            needs.iter().map(|(name, units)| format!("--resource={name}={units}")).collect::<Vec<_>>()
        };
        let work = [
            std::env::current_exe()?.into_os_string(),
            "chaos-work".into(),
            job.id.to_string().into(),
            job.works_ms.to_string().into(),
        ];
        let mut command = self.marshal(job);
        command.args(["run", "--quiet"]).args(flags(&job.needs)).arg(format!("--priority={}", job.priority));
        if let Some(debit) = job.debit {
            command.args(flags(&[(debit.budget, debit.estimate)]));
        }
        if job.detached {
            command.args(["--detach", "--json"]);
        }
        command.arg("--").args(&work);
        if let Some(Debit { budget, actual: Some(actual), .. }) = job.debit {
            command.arg("--spend").arg(self.binary).args(["spend", budget, &actual.to_string()]);
        }
        if let Some(needs) = &job.nested {
            command.arg("--").arg(self.binary).args(["run", "--json"]).args(flags(needs));
            command.arg("--").args(&work).arg("--nested");
        }
        if let Some(point) = self.fail_point {
            command.env("MARSHAL_FAIL_AT", point);
        }
        Ok(command)
    }
}

/// Drives the jobs, `JOBS_IN_FLIGHT` at a time, until the first error.
pub fn in_parallel<T: Sync>(
    jobs: &[T],
    drive: impl Fn(&T) -> Result<Option<Finding>> + Sync,
) -> Result<Vec<Finding>> {
    let next = AtomicUsize::new(0);
    let drive_some = || -> Result<Vec<Finding>> {
        let taken = std::iter::from_fn(|| jobs.get(next.fetch_add(1, Relaxed)));
        let findings = taken.filter_map(|job| drive(job).transpose()).collect::<Result<_>>();
        findings.inspect_err(|_| next.store(jobs.len(), Relaxed))
    };
    std::thread::scope(|scope| {
        let mut findings = Vec::new();
        for thread in (0..JOBS_IN_FLIGHT).map(|_| scope.spawn(drive_some)).collect::<Vec<_>>() {
            let Ok(found) = thread.join() else { bail!("a driver panicked") };
            findings.extend(found?);
        }
        Ok(findings)
    })
}

/// Injects the fault into `target`, and waits for `follower` to end. The file `began` appears when the command starts.
pub fn finish(follower: &mut Child, target: Pid, fault: Option<Fault>, began: &Path) -> Result<ExitStatus> {
    if let Some(fault) = fault {
        let is_due = || Ok(!fault.mid_run || began.exists() || follower.try_wait()?.is_some());
        wait_until("a command begins", Duration::from_millis(1), is_due)?;
        inject(target, fault, follower)?;
    }
    let ended = wait_until("a job ends", Duration::from_millis(2), || Ok(follower.try_wait()?.is_some()));
    ended.inspect_err(|_| _ = killpg(pid(follower), Signal::SIGKILL))?;
    Ok(follower.wait()?)
}

/// Sends the fault's signals. If `follower` has ended then so has the target, whose pid may have been reused, so
/// nothing is sent.
fn inject(target: Pid, fault: Fault, follower: &mut Child) -> Result<()> {
    std::thread::sleep(fault.after);
    let (None, Ok(group)) = (follower.try_wait()?, getpgid(Some(target))) else { return Ok(()) };
    let send = |signal| _ = if fault.whole_group { killpg(group, signal) } else { kill(target, signal) };
    match fault.kind {
        FaultKind::Kill => send(Signal::SIGKILL),
        FaultKind::Stop(length) => {
            send(Signal::SIGSTOP);
            std::thread::sleep(length);
            send(Signal::SIGCONT);
        }
    }
    Ok(())
}
