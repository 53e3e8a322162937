//! Measures `warm-start` on worktrees of one project: four that start cold together, and a fifth afterwards.

use std::path::Path;

use anyhow::{Context, Result};

use super::builder::{Builder, Launcher};
use super::builds::{NO_OP_ROUNDS, alternately, race};
use super::scores::{Scores, median, ratio};
use super::usage;

const LAUNCHERS: [Launcher; 3] = [Launcher::Plain, Launcher::Mbx, Launcher::Marshal];
const WORKTREES: [&str; 5] = ["app", "second", "third", "fourth", "fifth"];
/// Two medians of the same no-op build differ by up to this ratio.
const NOISE_RATIO: f64 = 1.01;

struct Round {
    mean_of_four: f64,
    fifth: f64,
}

pub fn measure(marshal: &Path, rounds: usize, scores: &mut Scores) -> Result<()> {
    let mut results: Vec<(Builder, Vec<Round>)> = Vec::new();
    for launcher in LAUNCHERS {
        if let Some(builder) = Builder::new(launcher, marshal)? {
            builder.add_worktrees(&WORKTREES)?;
            builder.set_warm_start(true)?;
            results.push((builder, Vec::new()));
        }
    }
    for _ in 0..rounds {
        for (builder, done) in &mut results {
            builder.make_cold(&WORKTREES)?;
            let four = race(WORKTREES[..4].iter().map(|name| builder.build(name)).collect())?;
            let fifth = usage::milliseconds(&mut builder.build(WORKTREES[4]))? / 1e3;
            eprintln!("{:>12} {:.1?} s, and then {fifth:.2} s", builder.launcher.name(), four.seconds);
            done.push(Round { mean_of_four: four.mean(), fifth });
        }
    }
    let results_of = |launcher| results.iter().find(|(builder, _)| builder.launcher == launcher);
    let show = |scores: &Scores, measure, figure: fn(&Round) -> f64| {
        let medians =
            LAUNCHERS.map(|launcher| results_of(launcher).map(|(_, done)| median(done.iter().map(figure))));
        scores.show(measure, "s", LAUNCHERS.map(Launcher::name).into_iter().zip(medians));
        medians
    };
    let [plain, mbx, own] =
        show(scores, "four cold worktrees, mean time to finish", |round| round.mean_of_four);
    scores.check_target("the four worktrees, of no tool", ratio(own, plain), 0.3);
    scores.check_target("the four worktrees, of mbx", ratio(own, mbx), 1.0);
    let [cold, _, own] = show(scores, "a fifth, afterwards", |round| round.fifth);
    scores.check_target("the fifth, of a cold build", ratio(own, cold), 0.1);

    let (builder, _) = results_of(Launcher::Marshal).context("marshal took no part")?;
    let time_with = |&is_on: &bool| {
        builder.set_warm_start(is_on)?;
        usage::milliseconds(&mut builder.build(WORKTREES[4]))
    };
    let [off, on] = alternately(&[false, true], NO_OP_ROUNDS, time_with)?.map(|times| Some(median(times)));
    scores.show("a warm build", "ms", [("with `warm-start` off", off), ("on", on)]);
    scores.check_target("the warm build, of one with it off", ratio(on, off), NOISE_RATIO);
    Ok(())
}
