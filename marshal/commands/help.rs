//! The layout of `--help`: the groups of commands, and each command's examples.
//!
//! A run does not need any of this, so it is added to clap's description only when help is printed.

use std::fmt::Write;

use clap::CommandFactory;

use super::args::Arguments;

/// A command line without its leading `cargo marshal`, and what it does.
type Example = (&'static str, &'static str);

/// Each group's heading and commands. The everyday commands come first.
const GROUPS: [(&str, &[&str]); 8] = [
    ("Everyday", &["setup", "run", "top", "status", "why", "doctor"]),
    ("Projects", &["init", "list", "check"]),
    ("Controlling runs", &["cancel", "bump", "pause", "resume"]),
    ("Jobs", &["jobs", "wait", "logs"]),
    ("Worktrees and disk", &["worktrees", "env", "cache", "gc"]),
    ("Resources and budgets", &["close", "open", "spend", "team"]),
    ("History", &["history", "report", "clean"]),
    ("Other", &["completions", "shim", "schema", "man", "pick"]),
];

const FIRST_STEPS: [Example; 3] = [
    ("setup", "Queue every `cargo build` and `npm test` on this machine"),
    ("top", "See what runs, and what waits"),
    ("help run", "Show a command's options and examples"),
];

/// An example belongs to the help of each command whose name it begins with.
const EXAMPLES: &[Example] = &[
    ("setup", "Show the change, and ask"),
    ("setup --undo", "Remove what `setup` added"),
    ("run clippy test", "Run two steps, in this order"),
    ("run release version=1.4.0", "Give a step a value"),
    ("run test -- --lib parser", "Give a step more arguments"),
    ("run --watch --affected test", "Test what has changed, on every save"),
    ("run --dry-run ci", "Show what would run, wait or be skipped"),
    ("run --resource gpu -- ./train", "Run any command, one at a time"),
    ("run --detach test", "Start a job in the background"),
    ("run --share --tail 40 test", "Join an identical run, and print only its end"),
    ("top", "Open the screen, where `?` lists the keys"),
    ("status", "Show every run and resource"),
    ("status --resource db --watch", "Follow the queue for one resource"),
    ("why e2e", "Ask about a step"),
    ("why --resource db", "Ask about a resource"),
    ("doctor", "Check this shell, or the agent that runs it"),
    ("init", "Write steps for the project in this folder"),
    ("init --template api-budget", "Start from an example"),
    ("list --all", "Include the hidden steps"),
    ("check", "Check this project's file and your personal one"),
    ("cancel 3fa2b1c9", "End a run, by the id that `status` shows"),
    ("cancel test", "End this worktree's run of the step `test`"),
    ("cancel --orphans", "End what a closed agent has left running"),
    ("bump 3fa2b1c9", "Let a run go first, by the id that `status` shows"),
    ("pause 3fa2b1c9", "Free the CPUs that a run is using"),
    ("resume 3fa2b1c9", "Let that run go on"),
    ("jobs --limit 5", "List the five newest jobs"),
    ("wait test", "Wait for this worktree's newest job of the step `test`"),
    ("wait --all --timeout 10m", "Wait for all of this worktree's jobs"),
    ("logs --follow test", "Print a job's output as it comes"),
    ("worktrees --all", "Include those of other repositories"),
    ("env", "Print `export` lines, for `eval` or an .envrc"),
    ("cache", "Show the size and the hit rate"),
    ("cache explain", "Explain this worktree's last build"),
    ("gc --dry-run", "Show what is old enough to remove"),
    ("gc --free 50GiB", "Remove the oldest output until 50 GiB are free"),
    ("close staging --for 2h --reason demo", "Keep new runs out for two hours"),
    ("open staging", "Let the waiting runs start"),
    ("spend api 2.5", "Charge 2.5 to the budget `api`"),
    ("team init", "Create the tables, once for the whole team"),
    ("history --since 7d", "Show the last week"),
    ("report --since 1d --output day.html", "Draw the last day"),
    ("clean --older-than 7d", "Keep only the last week"),
    ("completions bash", "In .bashrc: source <(cargo-marshal completions bash)"),
    ("completions zsh", "In .zshrc: source <(cargo-marshal completions zsh)"),
    ("completions fish", "In config.fish: cargo-marshal completions fish | source"),
    ("shim install", "Create the shims without changing your profile"),
    ("schema > marshal.schema.json", "Save the schema for an editor"),
    ("man | man -l -", "Read the page on Linux"),
    ("pick < jobs.json", "Print which of those jobs may start"),
];

/// Returns the description of the command line, with the grouped list of commands and all the examples.
pub(super) fn command() -> clap::Command {
    let mut root = Arguments::command();
    // The subcommands of a subcommand exist only once the command has been built.
    root.build();
    let template = template(&root);
    let first_steps = examples_section(&root, &FIRST_STEPS);
    root.help_template(template).after_help(first_steps).mut_subcommands(|command| with_examples(command, ""))
}

/// Returns the names of the commands, in the order of the help.
pub(super) fn command_names() -> impl Iterator<Item = &'static str> {
    GROUPS.into_iter().flat_map(|(_, names)| names).copied()
}

/// Clap can list subcommands only under one heading, so this template has the list already written out.
fn template(root: &clap::Command) -> String {
    let (header, literal) = (root.get_styles().get_header(), root.get_styles().get_literal());
    let width = command_names().map(str::len).max().unwrap_or_default();
    let mut list = String::new();
    for (heading, names) in GROUPS {
        let _ = writeln!(list, "{header}{heading}:{header:#}");
        for command in names.iter().filter_map(|name| root.find_subcommand(name)) {
            let about = command.get_about().cloned().unwrap_or_default();
            let _ = writeln!(list, "  {literal}{:width$}{literal:#}  {about}", command.get_name());
        }
        list.push('\n');
    }
    format!(
        "{{about}}\n\n{{usage-heading}} {{usage}}\n\n{list}{header}Options:{header:#}\n{{options}}{{after-help}}"
    )
}

/// Adds the examples to `command` and its subcommands. `parents` has the names above it, each followed by a space.
fn with_examples(command: clap::Command, parents: &str) -> clap::Command {
    let start = format!("{parents}{} ", command.get_name());
    let examples: Vec<Example> =
        EXAMPLES.iter().copied().filter(|(line, _)| format!("{line} ").starts_with(&start)).collect();
    if examples.is_empty() {
        return command;
    }
    let section = examples_section(&command, &examples);
    command.after_help(section).mut_subcommands(|inner| with_examples(inner, &start))
}

fn examples_section(command: &clap::Command, examples: &[Example]) -> String {
    let header = command.get_styles().get_header();
    let width = examples.iter().map(|(line, _)| line.len()).max().unwrap_or_default();
    let mut section = format!("{header}Examples:{header:#}");
    for (line, purpose) in examples {
        let _ = write!(section, "\n  cargo marshal {line:width$}  {purpose}");
    }
    section
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_command_is_in_one_group_and_has_an_example() {
        let root = command();
        let commands = || root.get_subcommands().filter(|command| command.get_name() != "help");
        let mut declared: Vec<&str> = commands().map(clap::Command::get_name).collect();
        let mut grouped: Vec<&str> = command_names().collect();
        declared.sort_unstable();
        grouped.sort_unstable();
        assert_eq!(grouped, declared);

        let inner = commands().flat_map(clap::Command::get_subcommands);
        for command in commands().chain(inner).filter(|command| command.get_name() != "help") {
            assert!(command.get_after_help().is_some(), "{}", command.get_name());
        }
    }

    #[test]
    fn every_example_is_a_valid_command_line() {
        for (line, _) in EXAMPLES {
            let words = line.split(' ').take_while(|word| !["|", "<", ">"].contains(word));
            let parsed =
                Arguments::command().try_get_matches_from(["cargo-marshal"].into_iter().chain(words));
            assert!(parsed.is_ok(), "{line}: {parsed:?}");
        }
    }
}
