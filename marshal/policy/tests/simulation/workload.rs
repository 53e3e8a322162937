//! The runs that the simulated agents make: edits, cold builds and test suites, with heavy-tailed sizes.

use std::collections::VecDeque;

use super::CORES;

/// The shape of the Pareto distribution of every size. Near 1, a few runs have most of the work.
const TAIL: f64 = 1.1;
/// An estimate is too high or too low by a factor of up to this.
const MAX_ERROR: f64 = 4.0;
/// The share of a cold build's crates in each layer. The layers narrow to a few large crates.
const COLD_LAYERS: [f64; 8] = [0.44, 0.24, 0.16, 0.08, 0.04, 0.02, 0.008, 0.004];

/// One run. All times are in seconds.
#[derive(Clone)]
pub struct Job {
    /// How long its agent thinks before starting it.
    pub pause: f64,
    pub work: Work,
    /// The CPU time that it needs.
    pub size: f64,
    /// The factor by which its estimate is wrong, or `None` if it has no estimate.
    pub error: Option<f64>,
}

#[derive(Clone)]
pub enum Work {
    /// The CPU time of each compiler, layer by layer. Each layer needs the one before.
    Build(VecDeque<Vec<f64>>),
    /// A test suite, with this many threads.
    Suite(usize),
}

/// Makes a random run. A quarter of the runs are test suites, and one in `cold_in` is a cold build.
pub fn random_job(rng: &mut fastrand::Rng, cold_in: u32) -> Job {
    let choice = rng.f64();
    let mut error = Some(MAX_ERROR.powf(between(rng, -1.0, 1.0)));
    let (work, size) = if choice < 0.25 {
        if rng.u32(..10) == 0 {
            error = None;
        }
        // Two in three suites size their pools to the whole machine.
        if rng.u32(..3) > 0 {
            (Work::Suite(CORES), pareto(rng, 20.0, 3000.0))
        } else {
            (Work::Suite(1), pareto(rng, 2.0, 120.0))
        }
    } else {
        let layers = if choice < 0.25 + 1.0 / f64::from(cold_in) { cold_build(rng) } else { edit(rng) };
        let size = layers.iter().flatten().sum();
        (Work::Build(layers), size)
    };
    Job { pause: between(rng, 2.0, 20.0), work, size, error }
}

fn cold_build(rng: &mut fastrand::Rng) -> VecDeque<Vec<f64>> {
    let crates = pareto(rng, 100.0, 1500.0);
    let layer = |(depth, share): (usize, f64)| {
        (0..(crates * share).ceil() as usize).map(|_| between(rng, 0.2, 3.0 + depth as f64)).collect()
    };
    COLD_LAYERS.into_iter().enumerate().map(layer).collect()
}

/// An edit rebuilds one crate, and then twice as many dependents in each layer.
fn edit(rng: &mut fastrand::Rng) -> VecDeque<Vec<f64>> {
    let mut crates = pareto(rng, 2.0, 100.0) as usize;
    let mut layers = VecDeque::new();
    while crates > 0 {
        let width = crates.min(1 << layers.len());
        layers.push_back((0..width).map(|_| between(rng, 0.2, 1.5)).collect());
        crates -= width;
    }
    layers
}

fn between(rng: &mut fastrand::Rng, low: f64, high: f64) -> f64 {
    low + (high - low) * rng.f64()
}

fn pareto(rng: &mut fastrand::Rng, min: f64, max: f64) -> f64 {
    (min / (1.0 - rng.f64()).powf(1.0 / TAIL)).min(max)
}
