//! Recognizes servers and watchers. They run until they are stopped, so they must hold no slot.

use super::shell;

/// A script with one of these words in its name is a server, unless the name also has a `FINITE_NAMES` word.
const SERVER_NAMES: [&str; 6] = ["dev", "start", "serve", "server", "preview", "storybook"];
const FINITE_NAMES: [&str; 9] =
    ["build", "test", "lint", "check", "typecheck", "compile", "bundle", "e2e", "generate"];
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
const WATCH_WITH_W: [&str; 11] =
    ["tsc", "rollup", "webpack", "mocha", "vitest", "ava", "babel", "vite", "tailwindcss", "sass", "postcss"];
/// The words that only start the program that is named after them.
const LAUNCHERS: [&str; 11] =
    ["npx", "bunx", "exec", "dlx", "env", "cross-env", "dotenv", "npm", "pnpm", "yarn", "bun"];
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
        || shell::possible_commands(body).iter().any(|words| serves_or_watches(&without_launchers(words)))
}

/// Returns whether a script or task is named like a server or a watcher, as `dev` and `test:watch` are.
pub(crate) fn has_endless_name(name: &str) -> bool {
    let mentions = |words: &[&str]| name.split([':', '-', '_', '.']).any(|word| words.contains(&word));
    mentions(&["watch"]) || (mentions(&SERVER_NAMES) && !mentions(&FINITE_NAMES))
}

/// Returns whether the script starts a test runner that watches unless it is told not to.
pub(super) fn watches_by_default(body: &str, session: Session) -> bool {
    if body.contains("CI=") {
        return false;
    }
    shell::possible_commands(body).iter().any(|words| {
        let words = without_launchers(words);
        let has_any = |wanted: &[&str]| words.iter().any(|word| wanted.contains(word));
        match words.as_slice() {
            _ if has_any(&RUN_ONCE_FLAGS) => false,
            ["vitest", ..] => session == Session::Terminal && !has_any(&["run", "list", "bench"]),
            ["react-scripts" | "craco" | "ng", "test", ..] => session != Session::Ci,
            _ => false,
        }
    })
}

/// Returns whether the arguments have a flag such as `--watch`, which keeps any program running.
pub(crate) fn has_watch_flag(args: &[&str]) -> bool {
    args.iter().enumerate().any(|(index, word)| {
        let next_word = args.get(index + 1).unwrap_or(&"");
        let (option, value) = word.split_once('=').unwrap_or((word, next_word));
        matches!(option, "--watch" | "--watchAll" | "--hot" | "--serve") && value != "false"
    })
}

/// Returns the file name of the program that really runs, and its arguments.
fn without_launchers(words: &[String]) -> Vec<&str> {
    let belongs_to_launcher = |word: &&str| {
        LAUNCHERS.contains(word) || word.starts_with('-') || word.starts_with(".env") || word.contains('=')
    };
    let mut words: Vec<&str> = words.iter().map(String::as_str).skip_while(belongs_to_launcher).collect();
    if let Some(program) = words.first_mut()
        && let Some((_, file_name)) = program.rsplit_once('/')
    {
        *program = file_name;
    }
    words
}

fn serves_or_watches(words: &[&str]) -> bool {
    let is_flag = |word: &&str| word.starts_with('-');
    match words {
        _ if has_watch_flag(words) => true,
        [program, ..] if ENDLESS_PROGRAMS.contains(program) => true,
        [program, rest @ ..] if WATCH_WITH_W.contains(program) && rest.contains(&"-w") => true,
        ["vitest" | "playwright", rest @ ..] if rest.contains(&"--ui") => true,
        ["vite", rest @ ..] if rest.first().is_none_or(is_flag) && !rest.contains(&"build") => true,
        ["cargo", "watch", ..] | ["cypress", "open", ..] => true,
        ["turbo" | "nx" | "lerna", "run", task, ..] | ["turbo" | "nx", task, ..] => has_endless_name(task),
        [
            "vite" | "vitest" | "next" | "nuxt" | "astro" | "webpack" | "ng" | "tsx" | "wrangler" | "parcel",
            "dev" | "start" | "serve" | "preview" | "watch",
            ..,
        ] => true,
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
        ] {
            assert!(!is_endless("test", body), "{body}");
        }
        let sessions = [Session::Terminal, Session::NoTerminal, Session::Ci];
        let watches = |body| sessions.map(|session| watches_by_default(body, session));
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
}
