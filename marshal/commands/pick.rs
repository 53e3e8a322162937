//! The `pick` command, which offers the library's pure decision to any language, as JSON.

use std::fmt::Display;
use std::io::Read;

use serde::Deserialize;

use crate::model::{Problem, Result};
use crate::pick::{self, Aging, Capacity, Decision, Holder, Job, Refusal, Time};
use crate::ui::Shell;

const MAX_INPUT_BYTES: u64 = 16 << 20;
/// Each refusal names every holder in its way, so the answer grows with jobs times holders.
const MAX_NAMED_BYTES: usize = 64 << 20;
/// Each job is checked against every window of its budgets.
const MAX_WINDOWS: usize = 1000;

/// The JSON on stdin.
#[derive(Deserialize)]
struct Input {
    now: Time,
    aging: Option<Aging>,
    #[serde(default)]
    capacity: Capacity,
    jobs: Vec<Job>,
}

pub(super) fn execute(shell: Shell) -> Result<()> {
    shell.json(&decide(std::io::stdin())?)
}

fn decide(input: impl Read) -> Result<Decision> {
    let mut text = String::new();
    input.take(MAX_INPUT_BYTES + 1).read_to_string(&mut text).map_err(cannot_decide)?;
    if text.len() as u64 > MAX_INPUT_BYTES {
        return Err(cannot_decide("the input is larger than the limit of 16 MiB"));
    }
    let Input { now, aging, capacity, jobs } =
        serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(cannot_decide)?;
    let rank = |jobs: &[Job], now| match aging {
        Some(aging) => aging.order(jobs, now),
        None => pick::as_given(jobs, now),
    };
    if capacity.budget.values().any(|windows| windows.len() > MAX_WINDOWS) {
        return Err(cannot_decide(format!("a budget may have at most {MAX_WINDOWS} windows")));
    }
    let mut named_bytes = 0;
    let is_within_limit = |refusal: &Refusal| {
        named_bytes += named_holder_bytes(refusal);
        named_bytes <= MAX_NAMED_BYTES
    };
    let decision =
        pick::pick_while(&jobs, &capacity, rank, |_, _| None, now, is_within_limit).map_err(cannot_decide)?;
    if named_bytes > MAX_NAMED_BYTES {
        return Err(cannot_decide("the holders that its refusals name would pass the limit of 64 MiB")
            .help("ask about fewer jobs at once, or give many holders as one with their units summed"));
    }
    Ok(decision)
}

/// Returns the memory that the holders named by a refusal take.
fn named_holder_bytes(refusal: &Refusal) -> usize {
    let bytes =
        |holder: &Holder| size_of::<Holder>() + holder.id.len() + holder.what.len() + holder.since.len();
    match refusal {
        Refusal::NoCapacity { holders, .. } => holders.iter().map(bytes).sum(),
        Refusal::ResourceHeld { by, .. } => bytes(by),
        _ => 0,
    }
}

fn cannot_decide(cause: impl Display) -> Problem {
    Problem::new(format!("cannot decide: {cause}"))
}
