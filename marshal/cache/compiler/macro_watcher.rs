//! Watches a compile for as long as its macros can run.

use std::collections::BTreeSet;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use nix::unistd::Pid;

use super::call::RustcCall;
use super::toolchain::Toolchain;
use crate::cache::folders::Folders;
use crate::cache::inputs::{Abilities, Observer, UnitInputs};
use crate::cache::miss::Miss;
use crate::process::trace::{Access, Watcher};
use crate::sys::cargo::real_path;
use crate::sys::platform;

/// Macros run between the moment when the compiler opens the crate's root file and that when it writes its list of
/// what it read. So the user's wrapper, the slow part of the compile and the linker all stay unwatched.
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
        for library in macros {
            if Abilities::check(library, self.folders)?.reads_variables {
                inputs.add_whole_environment();
            }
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

    /// A wrapper that keeps a cache of its own may read the source and write the list without any compiler.
    fn is_compiler(&self, process: Pid) -> bool {
        platform::executable(process).is_some_and(|program| program.starts_with(&self.sysroot))
    }
}

impl Watcher for MacroWatcher<'_> {
    fn see(&mut self, process: Pid, access: Access) -> ControlFlow<()> {
        match (&access, self.stage) {
            (Access::Read { path, .. }, Stage::Starting)
                if *path == self.source && self.is_compiler(process) =>
            {
                self.stage = Stage::Expanding;
                ControlFlow::Continue(())
            }
            (_, Stage::Starting | Stage::Expanded) => ControlFlow::Continue(()),
            (Access::Write { path, .. }, _) if *path == self.dep_info && self.is_compiler(process) => {
                self.stage = Stage::Expanded;
                ControlFlow::Break(())
            }
            // A macro starts a program to ask about the system, except when it asks cargo for its workspace.
            (Access::Execute(program), _)
                if std::env::var_os("CARGO").is_none_or(|cargo| *program != cargo) =>
            {
                let name = program.file_name().unwrap_or_default().to_string_lossy().into_owned();
                self.observer.refuse(Miss::StartsProgram(name))
            }
            _ => self.observer.see(process, access),
        }
    }
}
