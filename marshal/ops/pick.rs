//! `pick`: the public decision, from JSON.

use std::fmt::Display;
use std::io::Read;

use serde::Deserialize;

use crate::model::{Problem, Result};
use crate::pick::{self, Aging, Capacity, Decision, Job, Time};

const LARGEST_INPUT: u64 = 16 << 20;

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
    pick::pick(&jobs, &capacity, rank, |_, _| None, now).map_err(cannot_decide)
}

fn cannot_decide(cause: impl Display) -> Problem {
    Problem::new(format!("cannot decide: {cause}"))
}
