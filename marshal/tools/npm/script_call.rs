//! Which script a package manager's command line runs, and whether that ever ends.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use walkdir::{DirEntry, WalkDir};

use super::package::{MANIFEST, Manager, Package};
use crate::sys::git::within_worktree;
use crate::tools::long_running::{self, Audience};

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
/// It bounds the depth of the search too.
const MOST_SCRIPTS: usize = 512;

#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct ScriptCall<'a> {
    pub(crate) script: &'a str,
    /// What the script is given, and a `--watch` that bun takes for itself.
    args: Vec<&'a str>,
    folder: Option<&'a str>,
    /// None if it runs in one package alone. Empty for every package of the workspace.
    packages: Option<Vec<&'a str>>,
}

impl<'a> ScriptCall<'a> {
    /// None if it runs no script, or only asks for help.
    pub(crate) fn read(manager: Manager, words: &[&'a str]) -> Option<Self> {
        let (mut call, mut words, mut has_run) = (Self::default(), words.iter().copied(), false);
        let mut may_be_a_value = false;
        while let Some(word) = words.next() {
            let follows_an_option = std::mem::take(&mut may_be_a_value);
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
                _ if word.starts_with('-') => may_be_a_value = joined.is_none(),
                _ if !call.script.is_empty() => call.args.push(word),
                _ if has_run => call.script = word,
                (_, "run" | "run-script") | (Manager::Npm, "rum" | "urn") => has_run = true,
                (Manager::Npm | Manager::Pnpm, "test" | "t" | "tst") => call.script = "test",
                (Manager::Npm, _) if follows_an_option => {}
                (Manager::Npm, _) => return None,
                _ => call.script = word,
            }
        }
        Some(call).filter(|call| !call.script.is_empty())
    }

    /// Whether it serves or watches in any package that it may run in, itself or by a script that it calls.
    pub(crate) fn is_endless(&self, here: &Path, audience: Audience) -> bool {
        ScriptSearch { audience, workspace: None, seen: HashSet::new() }.finds_endless(self, here)
    }
}

struct ScriptSearch {
    audience: Audience,
    /// Every package, once some call has needed them.
    workspace: Option<Vec<Rc<Package>>>,
    seen: HashSet<(PathBuf, String)>,
}

impl ScriptSearch {
    fn finds_endless(&mut self, call: &ScriptCall, here: &Path) -> bool {
        long_running::is_endless(call.script, "")
            || long_running::asks_to_go_on(&call.args)
            || self.packages(call, here).iter().any(|package| self.never_ends(package, call))
    }

    fn never_ends(&mut self, package: &Package, call: &ScriptCall) -> bool {
        let key = (package.folder().to_owned(), call.script.to_owned());
        let body =
            package.script(call.script).filter(|_| self.seen.len() < MOST_SCRIPTS && self.seen.insert(key));
        let Some(body) = body.map(|body| format!("{body} {}", call.args.join(" "))) else { return false };
        long_running::is_endless(call.script, &body)
            || long_running::watches_by_default(&body, self.audience)
            || long_running::commands(&body)
                .flat_map(|words| calls_in(&words, package))
                .any(|inner| self.finds_endless(&inner, package.folder()))
    }

    fn packages(&mut self, call: &ScriptCall, here: &Path) -> Vec<Rc<Package>> {
        let folder: PathBuf = call.folder.map_or(here.to_owned(), |folder| here.join(folder));
        let Some(selectors) = &call.packages else {
            return Vec::from_iter(Package::nearest(&folder).ok().map(Rc::new));
        };
        let mut all = self.workspace.get_or_insert_with(|| workspace(&folder)).clone();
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

/// The scripts that one command of a script of `package` runs.
fn calls_in<'a>(words: &[&'a str], package: &'a Package) -> Vec<ScriptCall<'a>> {
    let Some((program, rest)) = words.split_first() else { return Vec::new() };
    if let Some(manager) = Manager::ALL.into_iter().find(|manager| manager.program() == *program) {
        return Vec::from_iter(ScriptCall::read(manager, rest));
    }
    let listed =
        rest.iter().copied().filter(|_| RUN_SCRIPTS.contains(program)).chain(program.strip_prefix("npm:"));
    let patterns: Vec<&str> =
        listed.map(|word| word.trim_matches(['"', '\'']).trim_start_matches("npm:")).collect();
    let is_listed = |name: &&str| {
        patterns.iter().any(|pattern| {
            pattern.split_once('*').map_or(name == pattern, |(start, _)| name.starts_with(start))
        })
    };
    let scripts = package.scripts().map(|(name, _)| name).filter(is_listed);
    scripts.map(|script| ScriptCall { script, ..ScriptCall::default() }).collect()
}

/// The packages at and below the outermost that `folder` is in.
fn workspace(folder: &Path) -> Vec<Rc<Package>> {
    let Some(root) = within_worktree(folder).filter(|above| above.join(MANIFEST).is_file()).last() else {
        return Vec::new();
    };
    let is_own = |entry: &DirEntry| {
        let name = entry.file_name().to_string_lossy();
        entry.depth() == 0 || !(name.starts_with('.') || name == "node_modules" || name == "target")
    };
    let entries = WalkDir::new(root).max_depth(DEEPEST_PACKAGE).into_iter().filter_entry(is_own);
    let manifests = entries.flatten().filter(|entry| entry.file_name() == MANIFEST);
    manifests.filter_map(|entry| Package::read(entry.path()).ok().map(Rc::new)).collect()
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
            "npm --color always test",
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
