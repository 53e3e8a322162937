use std::io::Read;

use serde::Deserialize;

use crate::pick::{self, Aging, Capacity, Job, Time};
use crate::problem::{Problem, Result};
use crate::ui::Shell;

const LARGEST_INPUT: u64 = 16 << 20;

#[derive(Deserialize)]
struct Input {
    now: Time,
    aging: Option<Aging>,
    #[serde(default)]
    capacity: Capacity,
    jobs: Vec<Job>,
}

pub(super) fn execute(shell: Shell) -> Result<()> {
    let bad = |cause: &dyn std::fmt::Display| Problem::new(format!("cannot decide: {cause}"));
    let mut text = String::new();
    std::io::stdin().take(LARGEST_INPUT + 1).read_to_string(&mut text).map_err(|cause| bad(&cause))?;
    if text.len() as u64 > LARGEST_INPUT {
        return Err(bad(&"the input is larger than the limit of 16 MiB"));
    }
    let Input { now, aging, capacity, jobs } =
        serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|cause| bad(&cause))?;
    let rank =
        |jobs: &[Job], now| aging.map_or_else(|| pick::as_given(jobs, now), |aging| aging.order(jobs, now));
    shell.json(&pick::pick(&jobs, &capacity, rank, |_, _| None, now).map_err(|cause| bad(&cause))?)
}
