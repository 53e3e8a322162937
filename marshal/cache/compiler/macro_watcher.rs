//! Picks out what a compile does while its macros can run.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::call::RustcCall;
use super::toolchain::Toolchain;
use crate::cache::folders::Folders;
use crate::cache::inputs::{Abilities, Input, Observer, UnitInputs, crate_name_of};
use crate::cache::miss::Miss;
use crate::process::trace::{Access, Watcher};
use crate::sys::cargo::real_path;

/// Macros run between the moment when the compiler opens the crate's root file and that when it writes its list of
/// what it read. What the user's wrapper and the linker do at other times does not count.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Starting,
    Expanding,
    Expanded,
}

pub(super) struct MacroWatcher<'a> {
    call: &'a RustcCall,
    folders: &'a Folders,
    observer: Observer<'a>,
    stage: Stage,
    /// The next three paths are spelled as the tracer reports them.
    sysroot: PathBuf,
    source: PathBuf,
    dep_info: PathBuf,
}

impl<'a> MacroWatcher<'a> {
    pub(super) fn new(call: &'a RustcCall, toolchain: &Toolchain, folders: &'a Folders) -> Self {
        let mut own_folders = vec![call.out_dir.clone(), toolchain.sysroot.clone()];
        own_folders.extend(call.search_folders(true).chain(call.codegen("incremental").map(PathBuf::from)));
        Self {
            call,
            folders,
            observer: Observer::new(folders, own_folders),
            stage: Stage::Starting,
            sysroot: real_path(&toolchain.sysroot),
            source: call.cwd.join(&call.source),
            dep_info: real_path(&call.dep_info_path()),
        }
    }

    /// Adds what the `macros` read to the `inputs`.
    pub(super) fn add_to(&self, inputs: &mut UnitInputs, macros: &BTreeSet<PathBuf>) -> Result<(), Miss> {
        self.observer.add_to(inputs)?;
        if self.stage != Stage::Expanded {
            return Err(Miss::NotObserved);
        }
        let mut needs_checking = self.observer.saw_unrecorded_input;
        for library in macros {
            needs_checking |= Abilities::check(library, &crate_name_of(library), self.folders)?.reads_unseen;
        }
        // Most macros want their package's path only to find files, but one may give its name or a hash of it.
        if needs_checking {
            inputs.named.insert(Input::Expansion);
        }
        Ok(())
    }

    /// Returns the compiled crates that the compiler looked at, apart from its own outputs.
    pub(super) fn crates_seen(&self) -> BTreeSet<PathBuf> {
        let folders: Vec<PathBuf> = self.call.search_folders(true).map(|folder| real_path(&folder)).collect();
        let own_stem = format!("lib{}", self.dep_info.file_stem().unwrap_or_default().display());
        let is_crate = |path: &&Path| {
            path.extension().is_some_and(|found| ["rlib", "rmeta", "so"].iter().any(|known| found == *known))
                && path.file_stem().is_some_and(|stem| *stem != *own_stem)
                && path.parent().is_some_and(|folder| folders.contains(&real_path(folder)))
        };
        self.observer.found_paths().filter(is_crate).map(Path::to_owned).collect()
    }
}

impl Watcher for MacroWatcher<'_> {
    fn see(&mut self, program: &Path, access: Access) {
        // A wrapper that keeps a cache of its own may read the source and write the list without any compiler.
        let is_compiler = program.starts_with(&self.sysroot);
        match (&access, self.stage) {
            (Access::Read { path, .. }, Stage::Starting) if is_compiler && *path == self.source => {
                self.stage = Stage::Expanding;
            }
            (_, Stage::Starting | Stage::Expanded) => {}
            (Access::Write { path, .. }, _) if is_compiler && *path == self.dep_info => {
                self.stage = Stage::Expanded
            }
            // A macro starts a program to ask about the system, except when it asks cargo for its workspace.
            (Access::Execute(started), _)
                if std::env::var_os("CARGO").is_none_or(|cargo| *started != cargo) =>
            {
                let name = started.file_name().unwrap_or_default().to_string_lossy().into_owned();
                self.observer.refuse(Miss::StartsProgram(name));
            }
            _ => self.observer.see(program, access),
        }
    }
}
