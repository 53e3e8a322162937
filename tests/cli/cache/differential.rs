//! Random changes across three worktrees, after each of which the program must behave as its own cold build does.

use crate::support::*;

const WORKTREES: [&str; 3] = ["a", "b", "longer"];
/// `DIFFERENTIAL_SEEDS=20` tries more than this one seed.
const SEEDS_VARIABLE: &str = "DIFFERENTIAL_SEEDS";
const ROUNDS: usize = 24;

const SCRIPT: &str = r#"fn main() {
    let word = std::fs::read_to_string("script.txt").unwrap();
    std::fs::write(std::env::var("OUT_DIR").unwrap() + "/made.rs", format!("const MADE: &str = {word:?};")).unwrap();
}"#;
const LOW: &str = r#"mod part;
include!(concat!(env!("OUT_DIR"), "/made.rs"));
pub fn text() -> String { format!("{} {MADE} {} {:?}", part::text(), include_str!("included.txt"), option_env!("MODE")) }
pub fn generic<T>(_: T) -> String { format!("generic-0 {}", std::panic::Location::caller()) }"#;
const PART: &str = r#"pub fn text() -> String { format!("part-0 {}", file!()) }"#;
const HIGH: &str = r#"pub fn text() -> String { format!("high-0 {} {}", low::generic(1), inner::text!()) }"#;
const MACRO: &str =
    r#"std::fs::read_to_string(std::env::var("CARGO_MANIFEST_DIR").unwrap() + "/macro.txt").unwrap()"#;

/// Each file that may be edited, and the word in it after which a digit changes.
const EDITABLE: [(&str, &str); 7] = [
    ("low/src/lib.rs", "generic-"),
    ("low/src/part.rs", "part-"),
    ("low/src/part/mod.rs", "part-"),
    ("low/src/included.txt", "included-"),
    ("low/script.txt", "script-"),
    ("high/src/lib.rs", "high-"),
    ("high/macro.txt", "macro-"),
];

fn project() -> Siblings {
    Siblings::prepared(&WORKTREES.join(" "), |world| {
        world.publish_macro("inner", MACRO);
        let low = [
            ("build.rs", SCRIPT),
            ("script.txt", "script-0"),
            ("src/lib.rs", LOW),
            ("src/part.rs", PART),
            ("src/included.txt", "included-0"),
        ];
        world.add_member("low", "", &low);
        let high = [("src/lib.rs", HIGH), ("macro.txt", "macro-0")];
        world.add_member("high", "[dependencies]\ninner = '1'\nlow.path = '../low'", &high);
    })
}

/// Changes take few values, so that the worktrees often meet each other's states and their own earlier ones.
fn change(world: &Siblings, worktree: &str, random: &mut fastrand::Rng) -> String {
    let script = match random.usize(..10) {
        0..5 => {
            let (file, word) = random.choice(EDITABLE).unwrap();
            format!("[ ! -e {file} ] || perl -pi -e 's/{word}./{word}{}/' {file}", random.u8(..2))
        }
        5 => "cd low/src; if [ -e part.rs ]; then mkdir part; mv part.rs part/mod.rs; else mv part/mod.rs part.rs; rmdir part; fi"
            .to_owned(),
        6 | 7 => "git checkout -q . && git clean -qfd".to_owned(),
        _ => "rm -rf target".to_owned(),
    };
    // Cargo itself does not compile a crate again for a file that only its macro reads.
    world.passes_in(worktree, &format!("({script}) && touch high/src/lib.rs"));
    script
}

#[test]
fn every_program_behaves_as_its_own_cold_build() {
    for seed in 1..=std::env::var(SEEDS_VARIABLE).map_or(1, |count| count.parse().unwrap()) {
        let world = project();
        let mut random = fastrand::Rng::with_seed(seed);
        for round in 0..ROUNDS {
            let worktree = random.choice(WORKTREES).unwrap();
            let script = change(&world, worktree, &mut random);
            let variables = random.choice(["", "", "", "MODE=on", "RUSTFLAGS=--cfg=flag"]).unwrap();
            let flags = random.choice(["", "", "", "--features loud"]).unwrap();
            println!("seed {seed}, round {round}, in {worktree}: {script}; {variables} cargo run {flags}");
            world.compare_with_cold_build(worktree, variables, flags);
        }
        let totals = world.json("cache");
        assert!(totals["hit_rate"].as_f64() > Some(0.3), "too little was reused to prove anything: {totals}");
    }
}
