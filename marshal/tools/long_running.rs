//! Recognizes servers and watchers. They run until they are stopped, so they must hold no slot.

use super::program_call::{monorepo_tasks, operands, without_wrappers};
use super::shell;

/// A script with one of these words in its name is a server, unless the name also has a `BUILD_NAMES` word.
const SERVER_NAMES: [&str; 6] = ["dev", "start", "serve", "server", "preview", "storybook"];
const BUILD_NAMES: [&str; 9] =
    ["build", "test", "lint", "check", "typecheck", "compile", "bundle", "e2e", "generate"];
/// After one of these words, a word like `dev` names an environment, as it does in `db:seed:dev`.
const CHORE_NAMES: [&str; 22] = [
    "clean",
    "codegen",
    "copy",
    "deploy",
    "dist",
    "export",
    "format",
    "import",
    "install",
    "migrate",
    "migration",
    "migrations",
    "pack",
    "package",
    "publish",
    "pull",
    "push",
    "release",
    "reset",
    "seed",
    "setup",
    "upload",
];
const ENDLESS_PROGRAMS: [&str; 10] = [
    "nodemon",
    "webpack-dev-server",
    "http-server",
    "live-server",
    "tsc-watch",
    "chokidar",
    "onchange",
    "watchexec",
    "serve",
    "bacon",
];

/// The programs whose `-w` means `--watch`.
const WATCH_WITH_W: [&str; 18] = [
    "tsc",
    "tsgo",
    "vue-tsc",
    "rollup",
    "rolldown",
    "webpack",
    "rspack",
    "rsbuild",
    "tsdown",
    "swc",
    "mocha",
    "vitest",
    "ava",
    "babel",
    "vite",
    "tailwindcss",
    "sass",
    "postcss",
];
/// The names of the program that starts servers, runs the command in its last argument, and stops them again.
pub(super) const SERVER_AND_TEST: [&str; 3] = ["start-server-and-test", "server-test", "start-test"];
/// The flags that tell a test runner to run its tests once.
const RUN_ONCE_FLAGS: [&str; 5] =
    ["--watch=false", "--watchAll=false", "--no-watch", "--run", "--single-run"];

/// Where a command runs, as far as that changes what a test runner does.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Session {
    Terminal,
    NoTerminal,
    Ci,
}

/// Returns whether a script serves or watches, going only by its name and its own text.
pub(crate) fn is_endless(name: &str, body: &str) -> bool {
    has_endless_name(name)
        || awaited_commands(body).iter().any(|words| serves_or_watches(&without_wrappers(words)))
}

/// Returns whether a script or task is named like a server or a watcher, as `dev` and `test:watch` are.
pub(crate) fn has_endless_name(name: &str) -> bool {
    let mut verbs = words_in(name).filter(|word| SERVER_NAMES.contains(word) || CHORE_NAMES.contains(word));
    let is_server = verbs.next().is_some_and(|first| SERVER_NAMES.contains(&first)) && !has_build_name(name);
    is_server || words_in(name).any(|word| word == "watch")
}

/// Returns whether a script or task is named like a build or a check, as `test:unit` and `check-types` are.
pub(crate) fn has_build_name(name: &str) -> bool {
    words_in(name).any(|word| BUILD_NAMES.contains(&word))
}

fn words_in(name: &str) -> impl Iterator<Item = &str> {
    name.split([':', '-', '_', '.', '#'])
}

/// Returns whether a subcommand of cargo's suggests a server or a watcher, as `watch` and `xtask serve` do.
pub(crate) fn is_endless_subcommand(subcommand: &str, args: &[&str]) -> bool {
    // These two words are never the value of an option, as `dev` may be.
    let has_endless_verb = args.iter().any(|word| matches!(*word, "serve" | "watch"));
    let name = format!("{subcommand}:{}", operands(args).join(":"));
    has_endless_verb || has_endless_name(&name) || has_watch_flag(args)
}

/// Returns whether one command serves or watches when it runs in this `session`.
pub(crate) fn is_endless_command(words: &[String], session: Session) -> bool {
    let words = without_wrappers(words);
    serves_or_watches(&words) || watches_by_default(&words, session)
}

/// Returns the session that the commands of a script run in. A script may set `CI` for itself.
pub(super) fn session_in(body: &str, session: Session) -> Session {
    if body.contains("CI=") { Session::Ci } else { session }
}

/// Returns the commands in `body` that it may wait for. That leaves out the servers that it stops by itself.
pub(super) fn awaited_commands(body: &str) -> Vec<Vec<String>> {
    let mut commands = shell::possible_commands(body);
    let mut stopped = Vec::new();
    for command in &commands {
        if let words @ [_, servers @ .., _] = without_wrappers(command).as_slice()
            && stops_its_servers(words)
        {
            stopped.extend(servers.iter().flat_map(|server| shell::possible_commands(server)));
        }
    }
    // The same server may also be started elsewhere in the script, so only one mention of each is removed.
    for server in stopped {
        if let Some(index) = commands.iter().position(|command| *command == server) {
            commands.remove(index);
        }
    }
    commands
}

/// Returns whether the command runs several others, and stops the rest once its last one has ended.
pub(super) fn stops_its_servers(words: &[&str]) -> bool {
    let has_option =
        |names: [&str; 2]| words.iter().any(|word| names.contains(&word.split('=').next().unwrap_or(word)));
    match words.first() {
        // Without `--success`, `--kill-others` is mostly used to tie several servers together.
        Some(&"concurrently") => has_option(["-k", "--kill-others"]) && has_option(["-s", "--success"]),
        Some(&("run-p" | "npm-run-all" | "npm-run-all2")) => has_option(["-r", "--race"]),
        Some(program) => SERVER_AND_TEST.contains(program),
        None => false,
    }
}

/// Returns whether the command is a test runner that watches unless it is told not to.
fn watches_by_default(words: &[&str], session: Session) -> bool {
    let has_any = |wanted: &[&str]| words.iter().any(|word| wanted.contains(word));
    match words {
        _ if has_any(&RUN_ONCE_FLAGS) => false,
        ["vitest", ..] => session == Session::Terminal && !has_any(&["run", "list"]),
        ["react-scripts" | "craco" | "ng", "test", ..] => session != Session::Ci,
        _ => false,
    }
}

/// Returns whether the arguments have a flag such as `--watch`, which keeps any program running.
pub(crate) fn has_watch_flag(args: &[&str]) -> bool {
    args.iter().enumerate().any(|(index, word)| {
        let next_word = args.get(index + 1).unwrap_or(&"");
        let (option, value) = word.split_once('=').unwrap_or((word, next_word));
        matches!(option, "--watch" | "--watchAll" | "--hot" | "--serve" | "--servedir") && value != "false"
    })
}

fn serves_or_watches(words: &[&str]) -> bool {
    let [program, args @ ..] = words else { return false };
    if has_watch_flag(words) || ENDLESS_PROGRAMS.contains(program) {
        return true;
    }
    if let Some(tasks) = monorepo_tasks(program, args) {
        return tasks.into_iter().any(has_endless_name);
    }
    let has_any = |wanted: &[&str]| args.iter().any(|word| wanted.contains(word));
    match (*program, operands(args).as_slice()) {
        _ if WATCH_WITH_W.contains(program) && has_any(&["-w", "-cw", "-wc"]) => true,
        ("vitest" | "playwright", _) if has_any(&["--ui"]) => true,
        ("playwright", _) => has_any(&["--debug"]),
        ("vite", _) if args.first().is_none_or(|word| word.starts_with('-')) => !has_any(&["build"]),
        ("cargo", ["watch", ..])
        | ("cypress", ["open", ..])
        | ("webpack" | "rspack", ["server" | "s" | "w", ..]) => true,
        (
            "vite" | "vitest" | "next" | "nuxt" | "astro" | "webpack" | "rspack" | "ng" | "tsx" | "wrangler"
            | "parcel",
            _,
        ) => matches!(args.first(), Some(&("dev" | "start" | "serve" | "preview" | "watch"))),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn watchers_are_distinguished_from_commands_that_end() {
        for body in [
            "jest --watch",
            "tsc && tsc -w",
            "A=1 npx nodemon x",
            "concurrently 'tsc -w' 'vite'",
            "jest --watchAll=true",
            "esbuild a --watch=forever",
            "turbo run test:watch",
            "./bin/sass -w a",
            "tsc -p 'a b' -w",
            "(cd web && vite)",
            "cross-env A='b c' vite",
            "npx vite@7",
            "turbo run build dev",
            "start-server-and-test 'vite preview' 4173 'cypress open'",
            "start-test 'vite preview' 4173 'cypress run' && vite preview",
            "concurrently -k 'vite' 'node api.js'",
        ] {
            assert!(is_endless("test", body), "{body}");
        }
        for body in [
            "jest --watch=false",
            "ng test --watch false",
            "jest -w 2",
            "mocha --ui tdd",
            "vite build",
            "tsc --noEmit",
            "tsc # --watch",
            "nx build server",
            "start-server-and-test 'vite preview' 4173 'cypress run'",
            "concurrently -k -s first 'vite preview' 'cypress run'",
        ] {
            assert!(!is_endless("test", body), "{body}");
        }
        let sessions = [Session::Terminal, Session::NoTerminal, Session::Ci];
        let watches = |body| {
            sessions.map(|session| is_endless_command(&awaited_commands(body)[0], session_in(body, session)))
        };
        for body in
            ["vitest --coverage", "pnpm exec vitest", "npx -y vitest", "dotenv -e .env.a -- env A=1 vitest"]
        {
            assert_eq!(watches(body), [true, false, false], "{body}");
        }
        assert_eq!(watches("react-scripts test"), [true, true, false]);
        assert_eq!(
            ["vitest run", "vitest --run", "CI=true react-scripts test"].map(watches),
            [[false; 3]; 3]
        );
    }

    #[test]
    fn an_environment_in_a_name_is_not_taken_for_a_server() {
        for name in ["db:seed:dev", "deploy:preview", "migrate-dev", "build:server"] {
            assert!(!has_endless_name(name), "{name}");
        }
        for name in ["dev", "docs:dev", "start:migrate", "web#dev", "deploy:watch"] {
            assert!(has_endless_name(name), "{name}");
        }
        let is_endless = |line: &str| is_endless_subcommand("xtask", &Vec::from_iter(line.split(' ')));
        assert_eq!(["dist --profile dev", "--env dev ci", "deploy preview"].map(is_endless), [false; 3]);
        assert_eq!(["-v dev", "book --open serve", "docs dev"].map(is_endless), [true; 3]);
    }
}
