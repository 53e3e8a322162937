//! Finds which script a package manager's command line runs, and whether that script ever ends.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use walkdir::{DirEntry, WalkDir};

use super::package::{MANIFEST, Manager, Package};
use crate::sys::git::within_worktree;
use crate::tools::long_running::{self, Session};
use crate::tools::shell;

const FOLDER_OPTIONS: [&str; 4] = ["--prefix", "-C", "--dir", "--cwd"];
const PACKAGE_OPTIONS: [&str; 4] = ["--workspace", "--filter", "-F", "--include"];
const ALL_PACKAGES_FLAGS: [&str; 5] = ["--workspaces", "-ws", "--ws", "-r", "--recursive"];
const OTHER_OPTIONS_WITH_VALUES: [&str; 13] = [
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
/// The programs whose arguments name scripts.
const SCRIPT_RUNNERS: [&str; 5] = ["run-p", "run-s", "npm-run-all", "npm-run-all2", "concurrently"];
/// `packages/group/name/package.json` is this deep in its workspace.
const MAX_PACKAGE_DEPTH: usize = 4;
/// How many scripts one search reads. This also bounds how deeply the search recurses.
const MAX_SCRIPTS: usize = 512;

/// A package manager's command line that runs a script, such as `pnpm --filter web test`.
#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct ScriptCall<'a> {
    pub(crate) script: &'a str,
    /// The script's arguments, and any `--watch` that bun takes for itself.
    args: Vec<&'a str>,
    folder: Option<&'a str>,
    /// The selected packages. This is `None` for just the nearest package, and empty for the whole workspace.
    packages: Option<Vec<&'a str>>,
}

impl<'a> ScriptCall<'a> {
    /// Returns `None` if the command line runs no script, or only asks for help or the version.
    pub(crate) fn parse(manager: Manager, words: &[&'a str]) -> Option<Self> {
        let mut call = Self::default();
        let mut words = words.iter().copied();
        let mut has_seen_run = false;
        let mut next_may_be_a_value = false;
        while let Some(word) = words.next() {
            let may_be_a_value = std::mem::take(&mut next_may_be_a_value);
            let has_script = !call.script.is_empty();
            let (option, attached_value) = match word.split_once('=') {
                Some((option, value)) => (option, Some(value)),
                None => (word, None),
            };
            let mut take_value = || attached_value.or_else(|| words.next());
            // Only npm reads its own options after the script's name.
            let is_for_manager = !has_script || manager == Manager::Npm;
            match (manager, option) {
                (_, "-h" | "--help" | "-v" | "--version") if is_for_manager => return None,
                (_, "--") if has_script => call.args.extend(words.by_ref()),
                _ if !is_for_manager => call.args.push(word),
                _ if FOLDER_OPTIONS.contains(&option) => call.folder = take_value(),
                (Manager::Npm, "-w") | (Manager::Yarn, "workspace") => call.select_packages(take_value()),
                _ if PACKAGE_OPTIONS.contains(&option) => call.select_packages(take_value()),
                (Manager::Yarn, "workspaces" | "foreach") | (Manager::Pnpm, "recursive") if !has_seen_run => {
                    call.select_packages(None);
                }
                _ if ALL_PACKAGES_FLAGS.contains(&option) => call.select_packages(None),
                _ if OTHER_OPTIONS_WITH_VALUES.contains(&option) => {
                    take_value();
                }
                (Manager::Bun, "--watch" | "--hot") => call.args.push(word),
                _ if word.starts_with('-') => next_may_be_a_value = attached_value.is_none(),
                _ if has_script => call.args.push(word),
                _ if has_seen_run => call.script = word,
                (_, "run" | "run-script") | (Manager::Npm, "rum" | "urn") => has_seen_run = true,
                (Manager::Npm | Manager::Pnpm, "test" | "t" | "tst") => call.script = "test",
                (Manager::Npm, _) if may_be_a_value => {}
                (Manager::Npm, _) => return None,
                _ => call.script = word,
            }
        }
        if call.script.is_empty() { None } else { Some(call) }
    }

    /// Returns whether the script, or one that it calls, serves or watches in any package that it may run in.
    pub(crate) fn is_endless(&self, current_folder: &Path, session: Session) -> bool {
        let mut search = ScriptSearch { session, workspace: None, visited: HashSet::new() };
        search.is_call_endless(self, current_folder)
    }

    /// Makes the call run across the workspace, and adds the `selector` if there is one.
    fn select_packages(&mut self, selector: Option<&'a str>) {
        let selectors = self.packages.get_or_insert_default();
        if let Some(selector) = selector {
            selectors.push(selector);
        }
    }
}

/// A search for a server or a watcher among scripts that call each other.
struct ScriptSearch {
    session: Session,
    /// Every package of the workspace. They are read when a call first needs them.
    workspace: Option<Vec<Rc<Package>>>,
    /// The package folder and the name of each script that has been read.
    visited: HashSet<(PathBuf, String)>,
}

impl ScriptSearch {
    fn is_call_endless(&mut self, call: &ScriptCall, current_folder: &Path) -> bool {
        if long_running::has_endless_name(call.script) || long_running::has_watch_flag(&call.args) {
            return true;
        }
        self.selected_packages(call, current_folder).iter().any(|package| self.is_endless_in(package, call))
    }

    fn is_endless_in(&mut self, package: &Package, call: &ScriptCall) -> bool {
        let Some(script) = package.script(call.script) else { return false };
        let key = (package.folder().to_owned(), call.script.to_owned());
        if self.visited.len() >= MAX_SCRIPTS || !self.visited.insert(key) {
            return false;
        }
        let body = format!("{script} {}", call.args.join(" "));
        if long_running::is_endless(call.script, &body)
            || long_running::watches_by_default(&body, self.session)
        {
            return true;
        }
        shell::possible_commands(&body)
            .iter()
            .flat_map(|command| calls_in(command, package))
            .any(|inner| self.is_call_endless(&inner, package.folder()))
    }

    fn selected_packages(&mut self, call: &ScriptCall, current_folder: &Path) -> Vec<Rc<Package>> {
        let folder = match call.folder {
            Some(folder) => current_folder.join(folder),
            None => current_folder.to_owned(),
        };
        let Some(selectors) = &call.packages else {
            return Package::nearest(&folder).map(|package| vec![Rc::new(package)]).unwrap_or_default();
        };
        let mut packages = self.workspace.get_or_insert_with(|| workspace_packages(&folder)).clone();
        let is_selected = |package: &Package, selector: &str| {
            package.name.as_deref() == Some(selector) || package.folder() == folder.join(selector)
        };
        // A selector that names no package is a pattern, which may match any of them.
        let are_all_names =
            selectors.iter().all(|selector| packages.iter().any(|package| is_selected(package, selector)));
        if !selectors.is_empty() && are_all_names {
            packages.retain(|package| selectors.iter().any(|selector| is_selected(package, selector)));
        }
        packages
    }
}

/// Returns the scripts that `command` runs. The command is part of a script of `package`.
fn calls_in<'a>(command: &'a [String], package: &'a Package) -> Vec<ScriptCall<'a>> {
    let sets_variable = |word: &&str| word.contains('=') || *word == "cross-env";
    let words: Vec<&str> = command.iter().map(String::as_str).skip_while(sets_variable).collect();
    let Some((program, args)) = words.split_first() else { return Vec::new() };
    if let Some(manager) = Manager::ALL.into_iter().find(|manager| manager.program() == *program) {
        return Vec::from_iter(ScriptCall::parse(manager, args));
    }
    let mut patterns = Vec::new();
    if program.starts_with("npm:") {
        patterns.push(program.to_string());
    } else if SCRIPT_RUNNERS.contains(program) {
        // One argument can hold a script together with its own arguments.
        let words = args.iter().flat_map(|arg| shell::split_words(arg).unwrap_or_default());
        patterns.extend(words.map(|word| word.text));
    }
    let scripts = package.scripts().map(|(name, _)| name);
    scripts
        .filter(|name| patterns.iter().any(|pattern| matches_pattern(name, pattern)))
        .map(|script| ScriptCall { script, ..ScriptCall::default() })
        .collect()
}

/// Returns whether a pattern such as `build:*` or `npm:lint` may name the script.
fn matches_pattern(script: &str, pattern: &str) -> bool {
    let pattern = pattern.trim_start_matches("npm:");
    match pattern.split_once('*') {
        Some((prefix, _)) => script.starts_with(prefix),
        None => script == pattern,
    }
}

/// Returns the outermost package that contains `folder`, and every package below that one.
fn workspace_packages(folder: &Path) -> Vec<Rc<Package>> {
    let Some(root) = within_worktree(folder).filter(|above| above.join(MANIFEST).is_file()).last() else {
        return Vec::new();
    };
    let is_source = |entry: &DirEntry| {
        let name = entry.file_name().to_string_lossy();
        entry.depth() == 0 || !(name.starts_with('.') || name == "node_modules" || name == "target")
    };
    let entries = WalkDir::new(root).max_depth(MAX_PACKAGE_DEPTH).into_iter().filter_entry(is_source);
    let manifests = entries.flatten().filter(|entry| entry.file_name() == MANIFEST);
    manifests.filter_map(|entry| Package::read(entry.path()).ok().map(Rc::new)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn script(line: &str) -> Option<&str> {
        let words: Vec<&str> = line.split(' ').collect();
        let manager = Manager::ALL.into_iter().find(|manager| manager.program() == words[0]).unwrap();
        ScriptCall::parse(manager, &words[1..]).map(|call| call.script)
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
