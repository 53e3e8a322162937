//! The name under which a run is shown beyond its own machine: on the team's server, and in a report.
//!
//! A wrapped command's label is its command line, and any argument may be a secret. No pattern can tell which,
//! so no argument is shown, apart from a subcommand that is listed here.

const UNNAMED: &str = "a command";

const SUBCOMMANDS: [(&[&str], &[&str]); 4] = [
    (
        &["cargo"],
        &[
            "bench", "build", "check", "clippy", "doc", "fix", "fmt", "install", "nextest", "package",
            "publish", "run", "rustc", "rustdoc", "test", "xtask",
        ],
    ),
    (
        &["npm", "pnpm", "yarn", "bun"],
        &["build", "ci", "exec", "install", "lint", "publish", "run", "start", "test", "typecheck"],
    ),
    (&["docker", "podman"], &["build", "compose", "pull", "push", "run"]),
    (&["git"], &["clone", "fetch", "pull", "push"]),
];

/// Returns `label` if it `is_chosen`, as a step's name or a `--label` is. Any other label may be a command
/// line, and is cut down to its program's name.
pub(crate) fn public_label(label: &str, is_chosen: bool) -> String {
    if is_chosen {
        return label.to_owned();
    }
    let mut words = label.split_whitespace();
    let first = words.next().unwrap_or_default();
    // A word with any other character may be an assignment, a URL, or a part of something in quotes.
    let is_plain = |character: char| character.is_alphanumeric() || "-_.+/:".contains(character);
    let program = first.rsplit('/').next().unwrap_or_default();
    if program.is_empty() || first.contains("://") || !first.chars().all(is_plain) {
        return UNNAMED.to_owned();
    }
    let is_known = |word: &&str| {
        SUBCOMMANDS.iter().any(|(programs, known)| programs.contains(&program) && known.contains(word))
    };
    match words.next().filter(is_known) {
        Some(subcommand) => format!("{program} {subcommand}"),
        None => program.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_program_and_a_known_subcommand_are_kept() {
        for (label, shown) in [
            ("cargo publish --token x", "cargo publish"),
            ("cargo x", "cargo"),
            ("./bin/deploy build", "deploy"),
            ("env KEY=x curl", "env"),
            ("test:unit", "test:unit"),
            ("KEY=x curl", UNNAMED),
            ("https://host/x", UNNAMED),
            ("'my program' x", UNNAMED),
            ("", UNNAMED),
        ] {
            assert_eq!(public_label(label, false), shown);
        }
        assert_eq!(public_label("my label", true), "my label");
    }
}
