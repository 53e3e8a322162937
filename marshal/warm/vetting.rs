//! Whether a sibling's unit would do here what one that was built here would.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use memchr::memmem;

use super::baked::{SiblingPaths, is_compiled, keeps_variable};
use super::unit::{FileContent, FinishedUnit, UnitFile, UnitKind};
use crate::project::lock_file::LockFile;

/// A library's metadata names its compiler within this many bytes.
const HEADER_BYTES: u64 = 512;
/// Each is read into memory whole.
const LARGEST_FILE: u64 = 1 << 30;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Flaw {
    /// It has the sibling's path in what it does.
    Baked,
    /// Two nightly compilers give a unit the same hash.
    OtherCompiler,
    /// Its sources are vendored in the sibling, or lie in another of cargo's homes.
    OtherSources,
    /// It is of another commit, has been changed, is too large, or cannot be read.
    Doubtful,
}

pub(super) struct Vetting<'a> {
    pub(super) paths: SiblingPaths<'a>,
    pub(super) lock: &'a LockFile,
    pub(super) compiler: Option<&'a str>,
}

/// What the compiler says that it read.
struct CompilerInputs {
    /// The crate's root is the first.
    files: Vec<PathBuf>,
    /// Those that held one of the sibling's paths.
    variables: Vec<String>,
}

impl Vetting<'_> {
    pub(super) fn vet(&self, unit: &FinishedUnit) -> Result<(), Flaw> {
        let mut files = unit.files.iter().filter_map(UnitFile::inode_and_length);
        refuse(files.any(|(_, length)| length > LARGEST_FILE), Flaw::Doubtful)?;
        match unit.fingerprint.kind {
            UnitKind::ScriptRun => self.vet_script_run(unit),
            UnitKind::Library | UnitKind::Script => self.vet_compiled(unit),
            UnitKind::Other => Err(Flaw::Doubtful),
        }
    }

    fn vet_script_run(&self, unit: &FinishedUnit) -> Result<(), Flaw> {
        let script = unit.id.script();
        let (said, out) = (self.read(&script.stdout)?, self.read(&script.out_at_the_time)?);
        // Cargo puts the new place of `out` in the script's instructions, and changes no other path.
        let said = String::from_utf8_lossy(&said).replace(&*String::from_utf8_lossy(&out), "");
        let is_instruction = |line: &&str| {
            line.trim_start()
                .strip_prefix("cargo:")
                .is_some_and(|rest| !rest.trim_start_matches(':').starts_with("warning="))
        };
        refuse(
            said.lines().filter(is_instruction).any(|line| self.paths.are_in(line.as_bytes())),
            Flaw::Baked,
        )?;
        refuse(
            !unit.files.iter().any(|file| file.path == script.out && file.content == FileContent::Folder),
            Flaw::Doubtful,
        )?;
        for file in &unit.files {
            let Ok(inner) = file.path.strip_prefix(&script.out) else { continue };
            // Cargo does not look in `out`, so it would trust one that a `cargo clean` has half removed.
            let has_changed = file.modified > unit.fingerprint.written;
            match &file.content {
                FileContent::Link(target) => refuse(
                    self.paths.are_in(target.as_os_str().as_bytes()) || leaves(inner, target),
                    Flaw::Baked,
                )?,
                _ if has_changed => return Err(Flaw::Doubtful),
                FileContent::Folder => {}
                FileContent::Bytes { .. } => {
                    let bytes = self.read(&file.path)?;
                    let is_baked = if is_compiled(&file.path, &bytes) {
                        self.paths.are_in_code(&bytes, &[])
                    } else {
                        self.paths.are_in(&bytes)
                    };
                    refuse(is_baked, Flaw::Baked)?;
                }
            }
        }
        Ok(())
    }

    fn vet_compiled(&self, unit: &FinishedUnit) -> Result<(), Flaw> {
        let list = unit.file_with("d").ok_or(Flaw::Doubtful)?;
        let inputs = self.inputs(&String::from_utf8_lossy(&self.read(list)?));
        self.vet_compiler(unit)?;
        self.vet_origin(unit, inputs.files.first().ok_or(Flaw::Doubtful)?)?;
        let is_generated = |file: &PathBuf| self.paths.within_folder(file).is_some();
        // A macro of another crate may hide the use of a variable.
        refuse(!inputs.variables.is_empty() && !inputs.files.iter().any(is_generated), Flaw::Baked)?;
        inputs.files.iter().try_for_each(|file| self.vet_source(unit, file, &inputs.variables))?;

        let fingerprint = unit.id.fingerprint();
        let products =
            unit.files.iter().filter(|file| file.path != list && !file.path.starts_with(&fingerprint));
        for product in products.filter(|file| file.content != FileContent::Folder) {
            refuse(product.inode_and_length().is_none(), Flaw::Doubtful)?;
            // On macOS a shared library has its own path in it.
            let own_names = self.paths.former_folders.iter().map(|folder| folder.join(&product.path));
            let mut harmless: Vec<PathBuf> =
                inputs.files.iter().filter(|file| is_generated(file)).cloned().collect();
            harmless.extend(own_names.chain([self.paths.folder.join(&product.path)]));
            refuse(self.paths.are_in_code(&self.read(&product.path)?, &harmless), Flaw::Baked)?;
        }
        Ok(())
    }

    fn vet_compiler(&self, unit: &FinishedUnit) -> Result<(), Flaw> {
        let (Some(metadata), Some(version)) = (unit.file_with("rmeta"), self.compiler) else { return Ok(()) };
        let mut header = Vec::new();
        let file = File::open(self.paths.folder.join(metadata));
        file.and_then(|file| file.take(HEADER_BYTES).read_to_end(&mut header)).map_err(|_| Flaw::Doubtful)?;
        refuse(memmem::find(&header, version.as_bytes()).is_none(), Flaw::OtherCompiler)
    }

    fn vet_origin(&self, unit: &FinishedUnit, root: &Path) -> Result<(), Flaw> {
        let Ok(cached) = root.strip_prefix(self.paths.cargo_home) else {
            let text = root.to_string_lossy();
            let is_in_another_home = text.contains("/registry/src/") || text.contains("/git/checkouts/");
            return refuse(
                root.is_relative() || root.starts_with(self.paths.worktree) || is_in_another_home,
                Flaw::OtherSources,
            );
        };
        // Every commit of a branch gives a unit the same hash.
        let commit = cached.strip_prefix("git/checkouts").ok().and_then(|rest| rest.iter().nth(1));
        let is_locked = |short: &OsStr| {
            self.lock.commits(&unit.id.package).any(|full| full.as_bytes().starts_with(short.as_bytes()))
        };
        refuse(commit.is_some_and(|commit| !is_locked(commit)), Flaw::Doubtful)
    }

    fn vet_source(&self, unit: &FinishedUnit, file: &Path, variables: &[String]) -> Result<(), Flaw> {
        let file = match self.paths.within_folder(file) {
            Some(generated) => self.paths.folder.join(generated),
            None if self.paths.are_in(file.as_os_str().as_bytes()) => return Err(Flaw::Baked),
            None => file.to_owned(),
        };
        // Cargo takes it that nobody edits a downloaded source, and a cold build would have the edit.
        let modified = file.metadata().and_then(|found| found.modified()).map_err(|_| Flaw::Doubtful)?;
        refuse(modified > unit.fingerprint.written, Flaw::Doubtful)?;
        if variables.is_empty() || file.extension().is_none_or(|extension| extension != "rs") {
            return Ok(());
        }
        let source = fs::read_to_string(file).map_err(|_| Flaw::Doubtful)?;
        refuse(variables.iter().any(|name| keeps_variable(&source, name)), Flaw::Baked)
    }

    /// From a list in make's syntax, which has an empty rule for each file.
    fn inputs(&self, list: &str) -> CompilerInputs {
        let files =
            list.lines().filter(|line| !line.starts_with('#')).filter_map(|line| line.strip_suffix(':'));
        let variables = list.lines().filter_map(|line| line.strip_prefix("# env-dep:")?.split_once('='));
        let with_a_path = variables.filter(|(_, value)| self.paths.are_in(value.as_bytes()));
        CompilerInputs {
            files: files.map(|file| file.replace("\\ ", " ").into()).collect(),
            variables: with_a_path.map(|(name, _)| name.to_owned()).collect(),
        }
    }

    fn read(&self, path: &Path) -> Result<Vec<u8>, Flaw> {
        fs::read(self.paths.folder.join(path)).map_err(|_| Flaw::Doubtful)
    }
}

fn refuse(is_flawed: bool, flaw: Flaw) -> Result<(), Flaw> {
    if is_flawed { Err(flaw) } else { Ok(()) }
}

/// Whether a link at `place` within some folder may lead up and out of it.
fn leaves(place: &Path, target: &Path) -> bool {
    target.components().filter(|part| *part == Component::ParentDir).count() >= place.components().count()
}
