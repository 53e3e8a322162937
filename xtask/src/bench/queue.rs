//! Measures what it costs to go through the queue.

use std::fs;
use std::path::Path;
use std::time::{Duration, SystemTime};

use anyhow::Result;

use super::peer::{Peer, Tool};
use super::scores::{Scores, median, ratio};
use super::usage;
use crate::sandbox::{Sandbox, pid};

const WRAPS: usize = 1000;
/// Only the first gaps count, while the queue still has about its full length.
const GAPS: usize = 19;
const IDLE: Duration = Duration::from_secs(5);

/// A figure for each of `Tool::ALL`.
type Figures = [Option<f64>; 3];

pub fn measure(marshal: &Path, scores: &mut Scores) -> Result<()> {
    let peers = Tool::ALL.into_iter().map(|tool| Peer::new(tool, marshal)).collect::<Result<Vec<_>>>()?;
    let named = |figures: Figures| Tool::ALL.map(Tool::name).into_iter().zip(figures);

    let project = twenty_steps(marshal)?;
    let mut step_times = Vec::new();
    let wrap @ [own, flock, _] = in_rotation(&peers, WRAPS, |peer| {
        step_times.push(usage::milliseconds(&mut project.marshal("run --quiet step-10"))?);
        Ok(vec![usage::milliseconds(&mut peer.wrap(&["true"]))?])
    })?;
    scores.show("wrap `true`", "ms", named(wrap));
    scores.check_target("wrapping, times flock", ratio(own, flock), 1.7);
    let step = Some(median(step_times));
    scores.show("`true` as one of 20 steps", "ms", [("marshal", step)]);
    scores.check_target("a step, times flock", ratio(step, flock), 2.5);

    let gaps = |length, rounds| in_rotation(&peers, rounds, |peer| gaps(peer, length));
    let few @ [own, _, spooler] = gaps(20, 15)?;
    scores.show("gap between jobs, 20 waiting", "ms", named(few));
    scores.check_target("the gap, times task-spooler", ratio(own, spooler), 1.4);
    let hundred = gaps(100, 9)?;
    let thousand = gaps(1000, 5)?;
    scores.show("gap between jobs, 100 waiting", "ms", named(hundred));
    scores.show("gap between jobs, 1,000 waiting", "ms", named(thousand));
    scores.check_target("the gap with 1,000, times that with 100", ratio(thousand[0], hundred[0]), 3.0);

    let cpu = in_rotation(&peers, 3, idle_cpu)?;
    scores.show("CPU time of 100 idle waiters in 5 s", "ms", named(cpu));
    scores.check_target("idle CPU time, ms", cpu[0], 25.0);
    let memory = in_rotation(&peers, 1, idle_memory)?;
    scores.show("PSS of each of 100 waiters", "KiB", named(memory));
    scores.check_target("a waiter's PSS, KiB", memory[0], 1024.0);

    let recovery = in_rotation(&peers, 15, after_kill)?;
    scores.show("next start after the holder is killed", "ms", named(recovery));
    scores.check_target("the start after a kill, ms", recovery[0], 250.0);
    Ok(())
}

/// Returns each tool's median. Every round measures each tool, so that a slow spell affects them all alike.
fn in_rotation(
    peers: &[Option<Peer>],
    rounds: usize,
    mut measure: impl FnMut(&Peer) -> Result<Vec<f64>>,
) -> Result<Figures> {
    let mut samples: [Vec<f64>; 3] = Default::default();
    for _ in 0..rounds {
        for (peer, samples) in peers.iter().zip(&mut samples) {
            if let Some(peer) = peer {
                samples.extend(measure(peer)?);
            }
        }
    }
    Ok(samples.map(|samples| (!samples.is_empty()).then(|| median(samples))))
}

fn twenty_steps(marshal: &Path) -> Result<Sandbox> {
    let step = |index| {
        format!(
            "[steps.step-{index}]\ndescription = \"Step {index}\"\nrun = \"true\"\nneeds = [\"slot\"]\n\n"
        )
    };
    let project = Sandbox::new(marshal)?;
    fs::write(
        project.join("marshal.toml"),
        "[resources.slot]\ncapacity = 1\n\n".to_owned() + &(0..20).map(step).collect::<String>(),
    )?;
    Ok(project)
}

/// Returns the milliseconds from each waiter's start to the next one's.
fn gaps(peer: &Peer, length: usize) -> Result<Vec<f64>> {
    let starts = peer.queue(length)?.drain()?;
    Ok(starts.windows(2).take(GAPS).map(|pair| pair[1].abs_diff(pair[0]) as f64 / 1e6).collect())
}

fn idle_cpu(peer: &Peer) -> Result<Vec<f64>> {
    let queue = peer.queue(100)?;
    let total = || queue.waiters.iter().map(|waiter| usage::cpu_ms(pid(waiter))).sum::<f64>();
    let before = total();
    std::thread::sleep(IDLE);
    let used = total() - before;
    queue.drain()?;
    Ok(vec![used])
}

fn idle_memory(peer: &Peer) -> Result<Vec<f64>> {
    let queue = peer.queue(100)?;
    let sizes = queue.waiters.iter().map(|waiter| usage::proportional_mib(pid(waiter)) * 1024.0).collect();
    queue.drain()?;
    Ok(sizes)
}

fn after_kill(peer: &Peer) -> Result<Vec<f64>> {
    let queue = peer.queue(1)?;
    let killed = SystemTime::UNIX_EPOCH.elapsed()?.as_nanos();
    queue.kill_holder()?;
    Ok(queue.drain()?.iter().map(|start| start.abs_diff(killed) as f64 / 1e6).collect())
}
