//! Telling a server or a watcher, which runs until it is stopped and so must hold no slot.

const SERVING: [&str; 6] = ["dev", "start", "serve", "server", "preview", "storybook"];
const ENDING: [&str; 9] =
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

const WATCH_WITH_W: [&str; 11] =
    ["tsc", "rollup", "webpack", "mocha", "vitest", "ava", "babel", "vite", "tailwindcss", "sass", "postcss"];

/// By its name and its text alone.
pub(crate) fn is_endless(name: &str, body: &str) -> bool {
    let names = |words: &[&str]| name.split([':', '-', '_', '.']).any(|word| words.contains(&word));
    names(&["watch"])
        || (names(&SERVING) && !names(&ENDING))
        || commands(body).any(|words| serves_or_watches(&launched(&words)))
}

/// Whether it is a test runner that watches unless it is told not to.
pub(super) fn watches_by_default(body: &str, audience: Audience) -> bool {
    commands(body).any(|words| {
        let words = launched(&words);
        let has = |wanted: &[&str]| words.iter().any(|word| wanted.contains(word));
        match words.as_slice() {
            _ if has(&["--watch=false", "--watchAll=false", "--no-watch", "--run", "--single-run"]) => false,
            _ if body.contains("CI=") => false,
            ["vitest", ..] => audience == Audience::Terminal && !has(&["run", "list", "bench"]),
            ["react-scripts" | "craco", "test", ..] => audience != Audience::Ci,
            ["ng", "test", ..] => audience != Audience::Ci,
            _ => false,
        }
    })
}

/// Where a command runs, as far as that changes what a test runner does.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Audience {
    Terminal,
    NoTerminal,
    Ci,
}

/// The words of each command, less the variables before it.
pub(super) fn commands(body: &str) -> impl Iterator<Item = Vec<&str>> {
    let is_preamble = |word: &&str| word.contains('=') || *word == "cross-env";
    let plain = body.split(['&', '|', ';', '\n']);
    // What stands in quotes may be a command too, as for `concurrently`.
    let quoted = body.split(['"', '\'']).skip(1).step_by(2).flat_map(|part| part.split(['&', '|', ';']));
    plain.chain(quoted).map(move |command| command.split_whitespace().skip_while(is_preamble).collect())
}

/// From the name of the program that really runs.
fn launched<'a>(words: &[&'a str]) -> Vec<&'a str> {
    const LAUNCHERS: [&str; 10] =
        ["npx", "bunx", "exec", "dlx", "env", "dotenv", "npm", "pnpm", "yarn", "bun"];

    let comes_first = |word: &&str| {
        LAUNCHERS.contains(word) || word.starts_with(['-']) || word.starts_with(".env") || word.contains('=')
    };
    let mut rest = words.iter().copied().skip_while(comes_first);
    rest.next().and_then(|path| path.rsplit('/').next()).into_iter().chain(rest).collect()
}

/// Whether arguments for any program tell it to go on.
pub(crate) fn asks_to_go_on(words: &[&str]) -> bool {
    let asks = |(index, word): (usize, &&str)| {
        let (option, value) = word.split_once('=').unwrap_or((word, words.get(index + 1).unwrap_or(&"")));
        matches!(option, "--watch" | "--watchAll" | "--hot" | "--serve") && value != "false"
    };
    words.iter().enumerate().any(asks)
}

fn serves_or_watches(words: &[&str]) -> bool {
    let is_flag = |word: &&str| word.starts_with('-');
    match words {
        _ if asks_to_go_on(words) => true,
        [program, ..] if ENDLESS_PROGRAMS.contains(program) => true,
        [program, rest @ ..] if WATCH_WITH_W.contains(program) && rest.contains(&"-w") => true,
        ["vitest" | "playwright", rest @ ..] if rest.contains(&"--ui") => true,
        ["vite", rest @ ..] if rest.first().is_none_or(is_flag) && !rest.contains(&"build") => true,
        ["cargo", "watch", ..] | ["cypress", "open", ..] => true,
        ["turbo" | "nx" | "lerna", "run", task, ..] | ["turbo" | "nx", task, ..] => is_endless(task, ""),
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
    fn a_watcher_is_told_from_a_run_that_ends() {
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
        ] {
            assert!(!is_endless("test", body), "{body}");
        }
        let audiences = [Audience::Terminal, Audience::NoTerminal, Audience::Ci];
        let watches = |body| audiences.map(|audience| watches_by_default(body, audience));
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
