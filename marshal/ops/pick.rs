//! `pick`: the public decision, from JSON.

use std::fmt::Display;
use std::io::Read;

use serde::Deserialize;

use crate::model::{Problem, Result};
use crate::pick::{self, Aging, Capacity, Decision, Holder, Job, Refusal, Time};

const LARGEST_INPUT: u64 = 16 << 20;
/// Each refusal names every holder in its way, so the answer grows with jobs times holders.
const MOST_NAMED_BYTES: usize = 64 << 20;
/// Each job is checked against every window of its budgets.
const MOST_WINDOWS: usize = 1000;

#[derive(Deserialize)]
struct Input {
    now: Time,
    aging: Option<Aging>,
    #[serde(default)]
    capacity: Capacity,
    jobs: Vec<Job>,
}

pub(crate) fn pick(input: impl Read) -> Result<Decision> {
    let mut text = String::new();
    input.take(LARGEST_INPUT + 1).read_to_string(&mut text).map_err(cannot_decide)?;
    if text.len() as u64 > LARGEST_INPUT {
        return Err(cannot_decide("the input is larger than the limit of 16 MiB"));
    }
    let Input { now, aging, capacity, jobs } =
        serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(cannot_decide)?;
    let rank = |jobs: &[Job], now| match aging {
        Some(aging) => aging.order(jobs, now),
        None => pick::as_given(jobs, now),
    };
    if capacity.budget.values().any(|windows| windows.len() > MOST_WINDOWS) {
        return Err(cannot_decide(format!("a budget may have at most {MOST_WINDOWS} windows")));
    }
    let mut named_bytes = 0;
    let goes_on = |refusal: &Refusal| {
        named_bytes += bytes_named(refusal);
        named_bytes <= MOST_NAMED_BYTES
    };
    let decision =
        pick::pick_while(&jobs, &capacity, rank, |_, _| None, now, goes_on).map_err(cannot_decide)?;
    if named_bytes > MOST_NAMED_BYTES {
        return Err(cannot_decide("the holders that its refusals name would pass the limit of 64 MiB")
            .help("ask about fewer jobs at once, or give many holders as one with their units summed"));
    }
    Ok(decision)
}

fn bytes_named(refusal: &Refusal) -> usize {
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
