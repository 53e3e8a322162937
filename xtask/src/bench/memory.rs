//! Measures six commands that each grow to 40% of the `memory` capacity.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::Result;
use clap::Args;

use super::builds::race;
use super::scores::Scores;
use crate::sandbox::Sandbox;

const LIMIT_MIB: usize = 1000;
const COMMANDS: usize = 6;
const LOG: &str = "grown.log";
const GROWTH_STEPS: usize = 20;
const STEP: Duration = Duration::from_millis(100);

/// The hidden task that allocates memory for this benchmark.
#[derive(Args)]
pub struct Grow {
    mib: usize,
}

impl Grow {
    /// Takes 2 s to reach its size, and stays there for 1 s. It logs `+` at its start and `-` at its end.
    pub fn run(self) -> Result<()> {
        let mut log = File::options().append(true).create(true).open(LOG)?;
        log.write_all(b"+")?;
        let mut kept = Vec::new();
        for _ in 0..GROWTH_STEPS {
            kept.push(std::hint::black_box(vec![1_u8; (self.mib << 20) / GROWTH_STEPS]));
            std::thread::sleep(STEP);
        }
        std::thread::sleep(10 * STEP);
        Ok(log.write_all(b"-")?)
    }
}

pub fn measure(marshal: &Path, scores: &mut Scores) -> Result<()> {
    let sandbox = Sandbox::new(marshal)?;
    fs::write(sandbox.join("marshal.toml"), format!("resources.memory.capacity = '{LIMIT_MIB}MiB'"))?;
    let xtask = std::env::current_exe()?;
    let grow = |_| -> Command {
        let mut command = sandbox.marshal("run --quiet --resource memory=auto --");
        command.arg(&xtask).args(["grow", &(LIMIT_MIB * 2 / 5).to_string()]);
        command
    };
    race(vec![grow(0)])?;
    let all = race((0..COMMANDS).map(grow).collect())?;
    let running = fs::read(sandbox.join(LOG))?.into_iter().scan(0.0, |running, mark| {
        *running += if mark == b'+' { 1.0 } else { -1.0 };
        Some(*running)
    });
    let max_running = running.fold(0.0, f64::max);
    scores.show("six commands, their peak memory", "MiB", [("marshal", Some(all.peak_mib))]);
    scores.check_target("peak memory, of the limit", Some(all.peak_mib / LIMIT_MIB as f64), 1.0);
    scores.show("the most of them that ran together", "at once", [("marshal", Some(max_running))]);
    scores.check_target("how far that is from two", Some((max_running - 2.0).abs()), 0.0);
    scores.show("time until the last ends", "s", [("marshal", all.seconds.last().copied())]);
    Ok(())
}
