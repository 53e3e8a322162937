//! Finds out whether a package manager's command line ever ends, by reading the scripts that it leads to.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use walkdir::{DirEntry, WalkDir};

use super::call::{Launcher, PackageCall, Target};
use super::package::{MANIFEST, Package};
use crate::sys::git::within_worktree;
use crate::tools::long_running::{self, Session};
use crate::tools::program_call::{monorepo_tasks, without_wrappers};
use crate::tools::shell;

/// The programs whose arguments name scripts.
const SCRIPT_RUNNERS: [&str; 5] = ["run-p", "run-s", "npm-run-all", "npm-run-all2", "concurrently"];
/// `packages/group/name/package.json` is this deep in its workspace.
const MAX_PACKAGE_DEPTH: usize = 4;
/// How many scripts one search reads. This also bounds how deeply the search recurses.
const MAX_SCRIPTS: usize = 512;

/// Returns whether the call, or a script that it leads to, serves or watches in any package that it may run in.
pub(crate) fn is_endless(call: &PackageCall, current_folder: &Path, session: Session) -> bool {
    let mut search = ScriptSearch { session, workspace: None, visited: HashSet::new() };
    if search.is_call_endless(call, current_folder) {
        return true;
    }
    // A monorepo runner's tasks are the scripts of the workspace's packages.
    call.programs().iter().any(|words| {
        let words = without_wrappers(words);
        let tasks = words.split_first().and_then(|(program, args)| monorepo_tasks(program, args));
        tasks.into_iter().flatten().any(|name| {
            let task = PackageCall {
                name,
                folder: call.folder,
                packages: Some(Vec::new()),
                ..PackageCall::default()
            };
            search.is_call_endless(&task, current_folder)
        })
    })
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
    fn is_call_endless(&mut self, call: &PackageCall, current_folder: &Path) -> bool {
        if call.script().is_some_and(long_running::has_endless_name)
            || long_running::has_watch_flag(&call.args)
        {
            return true;
        }
        if call.script().is_some() {
            let packages = self.selected_packages(call, current_folder);
            if packages.iter().any(|package| package.script(call.name).is_some()) {
                return packages.iter().any(|package| self.is_endless_in(package, call));
            }
        }
        let programs = call.programs();
        if programs.iter().any(|words| long_running::is_endless_command(words, self.session)) {
            return true;
        }
        // Shell text may call scripts, as a script does.
        call.target == Target::ShellText
            && self.visit(current_folder, call.name)
            && self
                .selected_packages(call, current_folder)
                .iter()
                .any(|package| programs.iter().any(|command| self.calls_endless_script(command, package)))
    }

    fn is_endless_in(&mut self, package: &Package, call: &PackageCall) -> bool {
        let Some(script) = package.script(call.name) else { return false };
        if !self.visit(package.folder(), call.name) {
            return false;
        }
        let body = format!("{script} {}", call.args.join(" "));
        let outer_session = self.session;
        self.session = long_running::session_in(&body, outer_session);
        let is_endless = long_running::awaited_commands(&body).iter().any(|command| {
            long_running::is_endless_command(command, self.session)
                || self.calls_endless_script(command, package)
        });
        self.session = outer_session;
        is_endless
    }

    fn calls_endless_script(&mut self, command: &[String], package: &Package) -> bool {
        calls_in(command, package).iter().any(|inner| self.is_call_endless(inner, package.folder()))
    }

    /// Notes that a script is being read. Returns `false` if it has been read before, or if too many have.
    fn visit(&mut self, folder: &Path, name: &str) -> bool {
        self.visited.len() < MAX_SCRIPTS && self.visited.insert((folder.to_owned(), name.to_owned()))
    }

    fn selected_packages(&mut self, call: &PackageCall, current_folder: &Path) -> Vec<Rc<Package>> {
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

/// Returns the scripts and packaged programs that `command` runs. The command is part of a script of `package`.
fn calls_in<'a>(command: &'a [String], package: &'a Package) -> Vec<PackageCall<'a>> {
    let sets_variable = |word: &&str| word.contains('=') || *word == "cross-env";
    let words: Vec<&str> = command.iter().map(String::as_str).skip_while(sets_variable).collect();
    let Some((program, args)) = words.split_first() else { return Vec::new() };
    if let Some(launcher) = Launcher::from_name(program) {
        return Vec::from_iter(PackageCall::parse(launcher, args));
    }
    let mut patterns = Vec::new();
    if program.starts_with("npm:") {
        patterns.push(program.to_string());
    } else if SCRIPT_RUNNERS.contains(program) || long_running::SERVER_AND_TEST.contains(program) {
        let first_awaited =
            if long_running::stops_its_servers(&words) { args.len().saturating_sub(1) } else { 0 };
        // One argument can hold a script together with its own arguments.
        let words = args[first_awaited..].iter().flat_map(|arg| shell::split_words(arg).unwrap_or_default());
        patterns.extend(words.map(|word| word.text));
    }
    let scripts = package.scripts().map(|(name, _)| name);
    scripts
        .filter(|name| patterns.iter().any(|pattern| matches_pattern(name, pattern)))
        .map(|name| PackageCall { name, ..PackageCall::default() })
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
