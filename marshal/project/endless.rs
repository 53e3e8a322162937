//! Telling a server or a watcher, which runs until it is stopped and so must hold no slot.

const SERVING: [&str; 6] = ["dev", "start", "serve", "server", "preview", "storybook"];
const ENDING: [&str; 9] =
    ["build", "test", "lint", "check", "typecheck", "compile", "bundle", "e2e", "generate"];
const ENDLESS_PROGRAMS: [&str; 9] = [
    "nodemon",
    "webpack-dev-server",
    "http-server",
    "live-server",
    "tsc-watch",
    "chokidar",
    "onchange",
    "watchexec",
    "bacon",
];

/// By its name and its text alone.
pub(crate) fn is_endless(name: &str, body: &str) -> bool {
    let names = |words: &[&str]| name.split([':', '-', '_', '.']).any(|word| words.contains(&word));
    names(&["watch"])
        || (names(&SERVING) && !names(&ENDING))
        || commands(body).any(|words| serves_or_watches(&words))
}

/// Whether it is a test runner that watches unless it is told not to.
pub(super) fn watches_by_default(body: &str, audience: Audience) -> bool {
    commands(body).any(|words| {
        let has = |wanted: &[&str]| words.iter().any(|word| wanted.contains(word));
        match words.as_slice() {
            _ if has(&["--watch=false", "--watchAll=false", "--no-watch", "--run", "--single-run"]) => false,
            ["vitest", ..] => audience == Audience::Terminal && !has(&["run", "list", "bench"]),
            ["react-scripts" | "craco", "test", ..] => audience != Audience::Ci && !body.contains("CI="),
            ["ng", "test", ..] => audience != Audience::Ci,
            _ => false,
        }
    })
}

/// Where a command runs, as far as that changes what a test runner does.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Audience {
    Terminal,
    NoTerminal,
    Ci,
}

/// The words of each command, from its program on.
pub(super) fn commands(body: &str) -> impl Iterator<Item = Vec<&str>> {
    let is_preamble = |word: &&str| word.contains('=') || ["npx", "bunx", "cross-env", "exec"].contains(word);
    let plain = body.split(['&', '|', ';', '\n']);
    // What stands in quotes may be a command too, as for `concurrently`.
    let quoted = body.split(['"', '\'']).skip(1).step_by(2).flat_map(|part| part.split(['&', '|', ';']));
    plain.chain(quoted).map(move |command| command.split_whitespace().skip_while(is_preamble).collect())
}

fn serves_or_watches(words: &[&str]) -> bool {
    let is_flag = |word: &&str| word.starts_with('-');
    let asks_to_watch =
        |word: &&str| matches!(word.trim_end_matches("=true"), "--watch" | "--watchAll" | "--hot");
    let is_turned_off = words.windows(2).any(|pair| asks_to_watch(&pair[0]) && pair[1] == "false");
    match words {
        _ if words.iter().any(asks_to_watch) && !is_turned_off => true,
        [program, ..] if ENDLESS_PROGRAMS.contains(program) => true,
        ["tsc" | "rollup" | "webpack" | "mocha" | "vitest" | "ava" | "babel" | "vite", rest @ ..]
            if rest.contains(&"-w") =>
        {
            true
        }
        ["vitest" | "playwright", rest @ ..] if rest.contains(&"--ui") => true,
        ["vite", rest @ ..] if rest.first().is_none_or(is_flag) && !rest.contains(&"build") => true,
        ["cargo" | "turbo" | "nx", "watch", ..] | ["cypress", "open", ..] => true,
        [
            "vite" | "vitest" | "next" | "nuxt" | "astro" | "webpack" | "ng" | "tsx" | "wrangler",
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
        assert_eq!(watches("vitest --coverage"), [true, false, false]);
        assert_eq!(watches("react-scripts test"), [true, true, false]);
        assert_eq!(
            ["vitest run", "vitest --run", "CI=true react-scripts test"].map(watches),
            [[false; 3]; 3]
        );
    }
}
