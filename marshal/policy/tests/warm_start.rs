//! Examples of what a cold build copies from a sibling, and of when it waits for one.

use std::time::Duration;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::permits::{denied_compiler, paced_run};
use super::support::*;
use crate::model::CompileKind;
use crate::policy::PaceSnapshot;
use crate::policy::warm_start::Reusability::{AlreadyTaken, Takeable, Unfit};
use crate::policy::warm_start::*;

const MIB: u64 = 1 << 20;
const BUILDING: Offer = Offer {
    lacking: 100,
    ready: 10,
    coming: 90,
    is_compiling: true,
    silence: Duration::ZERO,
    pulse: SiblingActivity::Working,
};

fn unit(fingerprint: u64, built_on: &[u64], fitness: Reusability) -> BuiltUnit {
    BuiltUnit { fingerprint, built_on: built_on.to_vec(), fitness }
}

#[test]
fn a_unit_is_taken_only_after_all_that_it_was_built_on() {
    let stock = [
        unit(1, &[2, 3], Takeable),
        unit(2, &[3], Takeable),
        unit(3, &[], AlreadyTaken),
        unit(4, &[5], Takeable),
        unit(5, &[], Unfit),
        unit(6, &[99], Takeable),
        unit(7, &[7], Takeable),
    ];
    assert_eq!(takeable(&stock), [1, 0]);
    assert_eq!(takeable(&[unit(1, &[2], Takeable), unit(2, &[], Takeable), unit(2, &[], Unfit)]), [1]);
}

#[test]
fn a_build_waits_for_a_live_sibling_that_will_have_half_and_more_than_any_other() {
    let finished = Offer { ready: 100, coming: 0, is_compiling: false, ..BUILDING };
    assert_eq!(sibling_to_await(&[Offer { ready: 99, ..finished }, BUILDING]), Some(1));
    assert_eq!(sibling_to_await(&[Offer { coming: 40, ..BUILDING }]), Some(0));
    assert_eq!(sibling_to_await(&[finished, BUILDING]), None);
    let not_worth_it = [
        Offer { coming: 39, ..BUILDING },
        Offer { is_compiling: false, ..BUILDING },
        Offer { pulse: SiblingActivity::Suspended, ..BUILDING },
        Offer { silence: Duration::from_secs(30), pulse: SiblingActivity::Unknown, ..BUILDING },
        Offer { is_compiling: true, ..finished },
    ];
    for offer in not_worth_it {
        assert_eq!(sibling_to_await(&[offer]), None, "{offer:?}");
    }
}

#[test]
fn a_held_back_sibling_counts_as_working_only_for_a_run_that_would_be_held_back_too() {
    let now = START.moment;
    let waiting = denied_compiler(2, CompileKind::FirstBuild, now);
    let runs = (1..=3).map(|number| paced_run(number, 2)).collect();
    let mut snapshot =
        PaceSnapshot { now, runs, compile_totals: Vec::new(), compilers: vec![waiting], free_bytes: None };
    assert_eq!(
        [1, 3].map(|own| pulse(&snapshot, id(2), Some(id(own)))),
        [SiblingActivity::Unknown, SiblingActivity::Working]
    );
    snapshot.runs[0].tree.is_busy = false;
    assert_eq!(
        [1, 3, 9].map(|run| pulse(&snapshot, id(run), None)),
        [SiblingActivity::Unknown, SiblingActivity::Working, SiblingActivity::Unknown]
    );
    snapshot.now = now + HOUR;
    assert_eq!(pulse(&snapshot, id(3), None), SiblingActivity::Suspended);
}

#[test]
fn a_copy_must_beat_the_build_on_all_the_cpus_and_leave_room() {
    let times = [Duration::from_secs(1); 8];
    assert!(is_quicker_to_copy(1200 * MIB, &times, 2) && !is_quicker_to_copy(1201 * MIB, &times, 2));
    assert!(is_quicker_to_copy(300 * MIB, &times, 64) && !is_quicker_to_copy(301 * MIB, &times, 64));
    assert!(is_quicker_to_copy(75 * MIB, &[], 1) && !is_quicker_to_copy(76 * MIB, &[], 1));
    let rooms = [(10, None), (1000, None), (10, Some(5000 * MIB))]
        .map(|(size, min_free)| room_to_copy(size * MIB, min_free) / MIB);
    assert_eq!(rooms, [266, 2000, 5010]);
}

proptest! {
    #![proptest_config(Config { cases: 200, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_kill_after_any_unit_leaves_none_without_what_it_was_built_on(
        units in vec((0..12_u64, vec(0..12_u64, 0..3), prop::sample::select(vec![Takeable, Takeable, AlreadyTaken, Unfit])), 0..16)
    ) {
        let stock: Vec<BuiltUnit> = units.iter().map(|(hash, built_on, fitness)| unit(*hash, built_on, *fitness)).collect();
        let order = takeable(&stock);
        let can_follow = |index: usize, done: &[usize]| {
            let is_here = |other: usize| stock[other].fitness == AlreadyTaken || done.contains(&other);
            stock[index].fitness == Takeable && stock[index].built_on.iter().all(|dependency| {
                let mut builds = (0..stock.len()).filter(|&other| stock[other].fingerprint == *dependency).peekable();
                builds.peek().is_some() && builds.all(is_here)
            })
        };
        for index in 0..stock.len() {
            match order.iter().position(|&taken| taken == index) {
                Some(place) => prop_assert!(can_follow(index, &order[..place])),
                None => prop_assert!(!can_follow(index, &order)),
            }
        }
    }
}
