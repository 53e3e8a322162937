//! Follows each guide from top to bottom, as a reader would.
//!
//! | A block that opens with | Is |
//! |---|---|
//! | `sh` | run, and must pass |
//! | `sh exit=N` | run, and must exit with that code |
//! | `sh poll` | run until its output matches, since it shows the effect of a job |
//! | `sh skip` | left out, since it needs the network or takes minutes |
//! | `text`, after `sh` | the output, or some of its lines |
//! | `text linux` | the same, but only on Linux |
//! | `LANGUAGE file=NAME`, `LANGUAGE append=NAME` | saved as that file, or added to its end |

use super::{blocks, page};
use crate::support::*;

/// Each block runs in a new shell, which reads the profile. So it has the shims once `setup` has run.
const NEW_TERMINAL: &str = r#"
set -ae
touch "$HOME/.profile" "$HOME/session"
. "$HOME/session"
. "$HOME/.profile"
cd "${HERE:-$HOME}"
trap 'HERE=$PWD; export -p > "$HOME/session"' EXIT
"#;
const VARIABLES: [(&str, &str); 10] = [
    ("SHELL", "/bin/sh"),
    ("GIT_AUTHOR_NAME", "test"),
    ("GIT_AUTHOR_EMAIL", "test@example.invalid"),
    ("GIT_COMMITTER_NAME", "test"),
    ("GIT_COMMITTER_EMAIL", "test@example.invalid"),
    ("GIT_CONFIG_COUNT", "1"),
    ("GIT_CONFIG_KEY_0", "init.defaultBranch"),
    ("GIT_CONFIG_VALUE_0", "main"),
    ("TURBO_TELEMETRY_DISABLED", "1"),
    ("TURBO_NO_UPDATE_NOTIFIER", "1"),
];

fn follow(world: &World, guide: &str) {
    let shell =
        |commands: &str| world.sh(&format!("exec 2>&1{NEW_TERMINAL}{commands}")).envs(VARIABLES).finish();
    let page = page(&format!("guides/{guide}.md"));
    let mut blocks = blocks(&page).peekable();
    while let Some(block) = blocks.next() {
        let output = blocks.next_if(|next| next.language == "text");
        let shown = match output {
            Some(output) if output.tag.is_empty() || output.tag == std::env::consts::OS => output.text,
            _ => "",
        };
        let run = |exit_code: i32| {
            let output = shell(block.text).exits(exit_code).stdout;
            assert!(has_lines(&output, shown), "{}printed\n{output}and not\n{shown}", block.text);
        };
        let save = |redirection: &str, name: &str| {
            shell(&format!("cat {redirection} {name} <<'END'\n{}\nEND", block.text)).passes();
        };
        match (block.language, block.tag.split_once('=').unwrap_or((block.tag, ""))) {
            ("sh", ("", _)) => run(0),
            ("sh", ("exit", code)) => run(code.parse().unwrap()),
            ("sh", ("poll", _)) => until(shown, || has_lines(&shell(block.text).stdout, shown)),
            (_, ("file", name)) => save(">", name),
            (_, ("append", name)) => save(">>", name),
            ("sh", ("skip", _)) | ("just" | "json" | "yaml", ("", _)) => {}
            _ => panic!("{block:?}"),
        }
    }
    world.until_jobs_end();
}

/// Returns whether each of the `shown` lines is part of a line of `output`, in the same order.
///
/// Ports, pids, ages and the widths of columns differ from run to run. So spacing is ignored, and so is a
/// number of three digits or more, or one that counts seconds.
fn has_lines(output: &str, shown: &str) -> bool {
    let normalize = |line: &str| {
        let is_unstable = |word: &&str| {
            let digits = word.chars().filter(char::is_ascii_digit).count();
            let is_version = word.matches('.').count() > 1;
            (digits >= 3 && !is_version) || (digits > 0 && word.ends_with("s)"))
        };
        let words = line.split([' ', ',']).filter(|word| !word.is_empty() && !is_unstable(word));
        words.collect::<Vec<_>>().join(" ")
    };
    let mut output = output.lines().map(normalize);
    shown.lines().map(normalize).all(|shown| output.any(|line| line.contains(&shown)))
}

#[test]
fn the_first_day_goes_as_its_guide_says() {
    let world = World::new();
    follow(&world, "first-day");
    let jobs = world.json("jobs");
    assert_eq!((each(&jobs, "label"), each(&jobs, "exit_code")), (json!(["ci", "migrate"]), json!([0, 143])));
    if cfg!(target_os = "linux") {
        assert_ne!(world.json("history")["saved"]["reused_crates"], 0);
    }
}

#[test]
fn the_guide_to_agents_works() {
    follow(&World::new(), "agents");
}

#[test]
fn the_guide_to_moving_from_a_justfile_works() {
    follow(&World::new(), "justfile");
}

#[test]
fn the_guide_to_a_monorepo_works() {
    let world = World::new();
    world.install("pnpm turbo");
    follow(&world, "monorepo");
}

#[cfg(feature = "team")]
#[test]
fn the_guide_to_services_works() {
    let world = World::new();
    // PostgreSQL refuses to run as root, so root runs it under another id in a user namespace.
    let as_user = if nix::unistd::geteuid().is_root() { "unshare --map-user=nobody" } else { "" };
    for name in ["initdb", "postgres", "pg_isready", "psql"] {
        let program = postgres::program(name).unwrap();
        world.program(name, &format!("LC_ALL=C exec {as_user} '{}' \"$@\"", program.display()));
    }
    follow(&world, "services");
}

#[cfg(feature = "team")]
#[test]
fn the_guide_to_budgets_works() {
    follow(&Team::before_init(""), "budgets");
}

#[test]
fn the_guide_to_ci_works() {
    follow(&World::new(), "ci");
}

#[test]
fn a_line_that_differs_or_is_out_of_order_does_not_match() {
    let output = "Passed a  pid 4121\n7 of 10 spent\n";
    assert!(has_lines(output, "Passed a pid 999\n7 of 10"));
    assert!(!has_lines(output, "8 of 10"));
    assert!(!has_lines(output, "7 of 10\nPassed a"));
}
