//! Which script a package manager's command line runs, and whether that ever ends.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::endless::{self, Audience};
use super::npm::{MANIFEST, Manager, Package};

const NAME_A_FOLDER: [&str; 4] = ["--prefix", "-C", "--dir", "--cwd"];
const NAME_A_PACKAGE: [&str; 4] = ["--workspace", "--filter", "-F", "--include"];
const MEAN_EVERY_PACKAGE: [&str; 5] = ["--workspaces", "-ws", "--ws", "-r", "--recursive"];
const TAKE_ANOTHER_VALUE: [&str; 13] = [
    "--loglevel",
    "--script-shell",
    "--registry",
    "--cache",
    "--userconfig",
    "--reporter",
    "--workspace-concurrency",
    "--exclude",
    "--from",
    "--jobs",
    "-j",
    "--env-file",
    "--config",
];
/// Programs whose arguments are scripts.
const RUN_SCRIPTS: [&str; 5] = ["run-p", "run-s", "npm-run-all", "npm-run-all2", "concurrently"];
/// `packages/group/name/package.json` is this deep.
const DEEPEST_PACKAGE: usize = 4;

#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct ScriptCall<'a> {
    pub(super) script: &'a str,
    /// What the script is given, and a `--watch` that bun takes for itself.
    args: Vec<&'a str>,
    folder: Option<&'a str>,
    /// None if it runs in one package alone. Empty for every package of the workspace.
    packages: Option<Vec<&'a str>>,
}

impl<'a> ScriptCall<'a> {
    /// None if it runs no script, or only asks for help.
    pub(super) fn read(manager: Manager, words: &[&'a str]) -> Option<Self> {
        let (mut call, mut words, mut has_run) = (Self::default(), words.iter().copied(), false);
        while let Some(word) = words.next() {
            let (option, joined) =
                word.split_once('=').map_or((word, None), |(name, value)| (name, Some(value)));
            let mut value = || joined.or_else(|| words.next());
            match (manager, option) {
                (_, "-h" | "--help") | (_, "-v" | "--version")
                    if call.script.is_empty() || manager == Manager::Npm =>
                {
                    return None;
                }
                (_, "--") if !call.script.is_empty() => call.args.extend(words.by_ref()),
                // Only npm reads its own options after the script's name.
                _ if !call.script.is_empty() && manager != Manager::Npm => call.args.push(word),
                _ if NAME_A_FOLDER.contains(&option) => call.folder = value(),
                (Manager::Npm, "-w") | (Manager::Yarn, "workspace") => {
                    call.packages.get_or_insert_default().extend(value())
                }
                _ if NAME_A_PACKAGE.contains(&option) => {
                    call.packages.get_or_insert_default().extend(value())
                }
                (Manager::Yarn, "workspaces" | "foreach") | (Manager::Pnpm, "recursive") if !has_run => {
                    call.packages.get_or_insert_default();
                }
                _ if MEAN_EVERY_PACKAGE.contains(&option) => drop(call.packages.get_or_insert_default()),
                _ if TAKE_ANOTHER_VALUE.contains(&option) => drop(value()),
                (Manager::Bun, "--watch" | "--hot") => call.args.push(word),
                _ if word.starts_with('-') => {}
                _ if !call.script.is_empty() => call.args.push(word),
                _ if has_run => call.script = word,
                (_, "run" | "run-script") | (Manager::Npm, "rum" | "urn") => has_run = true,
                (Manager::Npm | Manager::Pnpm, "test" | "t" | "tst") => call.script = "test",
                (Manager::Npm, _) => return None,
                _ => call.script = word,
            }
        }
        Some(call).filter(|call| !call.script.is_empty())
    }

    /// Whether it serves or watches in any package that it may run in, itself or by a script that it calls.
    pub(super) fn is_endless(&self, here: &Path, audience: Audience) -> bool {
        let args = self.args.join(" ");
        endless::is_endless(self.script, &args)
            || self.packages(here).iter().any(|package| never_ends(package, self.script, &args, audience))
    }

    fn packages(&self, here: &Path) -> Vec<Package> {
        let folder: PathBuf = self.folder.map_or(here.to_owned(), |folder| here.join(folder));
        let Ok(nearest) = Package::nearest(&folder) else { return Vec::new() };
        let Some(selectors) = &self.packages else { return vec![nearest] };
        let is_own = |entry: &walkdir::DirEntry| {
            let name = entry.file_name().to_string_lossy();
            entry.depth() == 0 || !(name.starts_with('.') || name == "node_modules" || name == "target")
        };
        let entries =
            WalkDir::new(nearest.folder()).max_depth(DEEPEST_PACKAGE).into_iter().filter_entry(is_own);
        let manifests = entries.flatten().filter(|entry| entry.file_name() == MANIFEST);
        let mut all: Vec<Package> = manifests.filter_map(|entry| Package::read(entry.path()).ok()).collect();
        let is_named = |package: &Package, selector: &str| {
            package.name.as_deref() == Some(selector) || package.folder() == folder.join(selector)
        };
        // A selector that is a pattern may mean any of them.
        if !selectors.is_empty()
            && selectors.iter().all(|selector| all.iter().any(|it| is_named(it, selector)))
        {
            all.retain(|package| selectors.iter().any(|selector| is_named(package, selector)));
        }
        all
    }
}

fn never_ends(package: &Package, script: &str, args: &str, audience: Audience) -> bool {
    let (mut to_visit, mut seen) = (vec![(script.to_owned(), args.to_owned())], HashSet::new());
    while let Some((script, args)) = to_visit.pop() {
        let Some(body) = package.script(&script).filter(|_| seen.insert(script.clone())) else { continue };
        let body = format!("{body} {args}");
        if endless::is_endless(&script, &body) || endless::watches_by_default(&body, audience) {
            return true;
        }
        for words in endless::commands(&body) {
            let Some((program, rest)) = words.split_first() else { continue };
            let manager = Manager::ALL.into_iter().find(|manager| manager.program() == *program);
            let call = manager.and_then(|manager| ScriptCall::read(manager, rest));
            to_visit.extend(call.map(|call| (call.script.to_owned(), call.args.join(" "))));
            let listed = rest.iter().copied().filter(|_| RUN_SCRIPTS.contains(program));
            let listed =
                listed.chain(program.strip_prefix("npm:")).map(|word| word.trim_start_matches("npm:"));
            to_visit.extend(listed.map(|script| (script.to_owned(), String::new())));
        }
    }
    false
}

#[cfg(test)]
mod tests {
    use super::*;

    fn script(line: &str) -> Option<&str> {
        let words: Vec<&str> = line.split(' ').collect();
        let manager = Manager::ALL.into_iter().find(|manager| manager.program() == words[0]).unwrap();
        ScriptCall::read(manager, &words[1..]).map(|call| call.script)
    }

    #[test]
    fn the_script_is_found_among_each_managers_options() {
        for line in [
            "npm t",
            "npm --prefix web test",
            "npm -w lint run --silent test -- --help",
            "npm run-script test build",
            "pnpm --filter build -r test",
            "pnpm -w run test",
            "pnpm recursive tst",
            "yarn workspace lint run test",
            "yarn --cwd=web test --help",
            "yarn workspaces foreach -A -j 2 run test",
            "bun test a",
            "bun run --filter * test",
        ] {
            assert_eq!(script(line), Some("test"), "{line}");
        }
        for line in
            ["npm install test", "npm build", "npm run", "npm test --help", "pnpm --help test", "yarn -v"]
        {
            assert_eq!(script(line), None, "{line}");
        }
        assert_eq!(["yarn add test", "pnpm run t"].map(script), [Some("add"), Some("t")]);
    }
}
