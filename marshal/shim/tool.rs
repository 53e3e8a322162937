//! Says which calls of a tool are worth queueing. A tool is any program but cargo and the package managers.

use crate::tools::long_running;
use crate::tools::program_call::{monorepo_tasks, operands};

/// The tools that test, compile or lint whenever they are called.
const HEAVY_TOOLS: [&str; 23] = [
    "ava",
    "babel",
    "esbuild",
    "eslint",
    "jasmine",
    "jest",
    "mocha",
    "oxlint",
    "rolldown",
    "rollup",
    "rspack",
    "stylelint",
    "svelte-check",
    "swc",
    "tap",
    "tsc",
    "tsdown",
    "tsgo",
    "tsup",
    "unbuild",
    "vitest",
    "vue-tsc",
    "webpack",
];
/// The tools that do such work only under these subcommands. Their others serve, install or print.
const HEAVY_SUBCOMMANDS: [(&str, &[&str]); 14] = [
    ("astro", &["build", "check"]),
    ("biome", &["check", "ci", "lint"]),
    ("cypress", &["run"]),
    ("go", &["build", "generate", "install", "test", "vet"]),
    ("next", &["build", "lint"]),
    ("ng", &["build", "e2e", "lint", "test"]),
    ("nuxi", &["build", "generate", "typecheck"]),
    ("nuxt", &["build", "generate", "typecheck"]),
    ("parcel", &["build"]),
    ("playwright", &["test"]),
    ("react-scripts", &["build", "test"]),
    ("rsbuild", &["build"]),
    ("storybook", &["build"]),
    ("vite", &["build"]),
];
/// With one of these options a tool only prints something, or talks to an editor, an agent or a debugger.
const IDLE_OPTIONS: [&str; 14] = [
    "-h",
    "--help",
    "--version",
    "--init",
    "--showConfig",
    "--print-config",
    "--inspect-brk",
    "--inspect-config",
    "--lsp",
    "--mcp",
    "--stdin",
    "--stdio",
    "--ui-host",
    "--ui-port",
];
/// The subcommands that do the same.
const IDLE_SUBCOMMANDS: [&str; 8] =
    ["help", "version", "init", "daemon", "graph", "language-server", "lsp", "mcp"];

/// When a call of a tool is queued.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Queued {
    ByDefault,
    ByRule,
    Never,
}

/// Judges one call. Whether it watches is a separate question, which `long_running` answers.
pub(super) fn classify(tool: &str, args: &[&str]) -> Queued {
    let operands = operands(args);
    let subcommand = operands.first().unwrap_or(&"");
    let is_idle_option = |word: &&str| IDLE_OPTIONS.contains(&word.split('=').next().unwrap_or(word));
    if args.iter().any(is_idle_option) || args.first().is_some_and(|first| IDLE_SUBCOMMANDS.contains(first)) {
        return Queued::Never;
    }
    // To other tools, such as pytest, `-v` means verbose.
    let prints_version = matches!(args, ["-v" | "-V"]);
    if HEAVY_TOOLS.contains(&tool) {
        return if prints_version { Queued::Never } else { Queued::ByDefault };
    }
    if let Some((_, subcommands)) = HEAVY_SUBCOMMANDS.iter().find(|(name, _)| *name == tool) {
        return if subcommands.contains(subcommand) { Queued::ByDefault } else { Queued::Never };
    }
    match monorepo_tasks(tool, args) {
        Some(tasks) if tasks.is_empty() => Queued::Never,
        // `nx generate` writes files from a template, and asks questions.
        Some(_) if *subcommand == "generate" => Queued::ByRule,
        Some(tasks) if tasks.iter().any(|task| long_running::has_build_name(task)) => Queued::ByDefault,
        Some(_) => Queued::ByRule,
        // The operands of an unknown tool may be tasks, as in `make dev`. Those that look like files are not.
        None if operands
            .iter()
            .any(|word| !word.contains(['/', '.', '=']) && long_running::has_endless_name(word)) =>
        {
            Queued::Never
        }
        None => Queued::ByRule,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_calls_that_do_heavy_work_are_queued() {
        let by_default =
            ["tsc", "jest server", "vite --mode dev build", "nx build server", "turbo check-types"];
        let by_rule = ["pytest -v", "pytest tests/test_server.py", "make -j4 all MODE=dev", "turbo run docs"];
        let never = [
            "tsc -v",
            "eslint --mcp",
            "biome lsp-proxy",
            "nx mcp",
            "go env",
            "make -j4 dev",
            "make --version",
        ];
        for (lines, expected) in
            [(&by_default[..], Queued::ByDefault), (&by_rule, Queued::ByRule), (&never, Queued::Never)]
        {
            for line in lines {
                let words: Vec<&str> = line.split(' ').collect();
                assert_eq!(classify(words[0], &words[1..]), expected, "{line}");
            }
        }
    }
}
