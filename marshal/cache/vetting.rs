//! Whether a sibling's unit would do here what one that was built here would.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use memchr::memmem;
use walkdir::WalkDir;

use super::baked::{SiblingPaths, is_compiled, keeps_variable};
use super::unit::{FileContent, FinishedUnit, Trigger, UnitFile, UnitKind};
use super::variables::CargoVariables;
use crate::tools::cargo::lock_file::LockFile;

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
    /// It is of another commit or other variables, has been changed, is too large, or cannot be read.
    Doubtful,
}

pub(super) struct Vetting<'a> {
    pub(super) paths: SiblingPaths<'a>,
    pub(super) lock: &'a LockFile,
    pub(super) compiler: Option<&'a str>,
    pub(super) variables: &'a CargoVariables,
}

/// What the compiler says that it read.
struct CompilerInputs {
    /// The crate's root is the first.
    files: Vec<PathBuf>,
    /// Each with its value, if it was set.
    variables: Vec<(String, Option<String>)>,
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
        // Cargo would run the script again, among the files of the sibling's run.
        let would_run_again = |trigger: &Trigger| match trigger {
            Trigger::RerunIfEnvChanged { var, val } => !self.variables.has(var, val.as_deref()),
            Trigger::RerunIfChanged { paths } => paths.iter().any(|path| {
                self.paths.within_folder(path).is_some() || (path.is_absolute() && has_changed(path, unit))
            }),
            Trigger::CheckDepInfo {} | Trigger::Precalculated(_) => false,
        };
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
        refuse(unit.fingerprint.triggers.iter().any(would_run_again), Flaw::Doubtful)?;
        for file in &unit.files {
            let Ok(inner) = file.path.strip_prefix(&script.out) else { continue };
            // Cargo does not look in `out`, so it would trust one that a `cargo clean` has half removed.
            let is_newer = file.modified > unit.fingerprint.written;
            match &file.content {
                FileContent::Link(target) => refuse(
                    self.paths.are_in(target.as_os_str().as_bytes()) || leaves(inner, target),
                    Flaw::Baked,
                )?,
                _ if is_newer => return Err(Flaw::Doubtful),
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
        let inputs = CompilerInputs::read(&String::from_utf8_lossy(&self.read(list)?));
        self.vet_compiler(unit)?;
        let root = inputs.files.first().ok_or(Flaw::Doubtful)?;
        self.vet_origin(unit, root)?;
        self.vet_variables(unit, &inputs)?;
        if unit.fingerprint.kind == UnitKind::Script {
            // It may read any file of its package.
            let package = root.ancestors().find(|folder| folder.join("Cargo.toml").exists());
            refuse(package.is_none_or(|package| has_changed(package, unit)), Flaw::Doubtful)?;
        }
        let has_a_path =
            |value: &Option<String>| value.as_ref().is_some_and(|value| self.paths.are_in(value.as_bytes()));
        let with_a_path: Vec<&str> = inputs
            .variables
            .iter()
            .filter(|(_, value)| has_a_path(value))
            .map(|(name, _)| name.as_str())
            .collect();
        let is_generated = |file: &PathBuf| self.paths.within_folder(file).is_some();
        // A macro of another crate may hide the use of a variable.
        refuse(!with_a_path.is_empty() && !inputs.files.iter().any(is_generated), Flaw::Baked)?;
        inputs.files.iter().try_for_each(|file| self.vet_source(unit, file, &with_a_path))?;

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

    /// Cargo would compile it again for those that it has noted, and then run the build scripts above it again.
    fn vet_variables(&self, unit: &FinishedUnit, inputs: &CompilerInputs) -> Result<(), Flaw> {
        let is_cargos_note = |file: &&UnitFile| {
            file.path.parent() == Some(&unit.id.fingerprint())
                && file.path.file_name().is_some_and(|name| name.as_bytes().starts_with(b"dep-"))
        };
        let noted = self.read(&unit.files.iter().find(is_cargos_note).ok_or(Flaw::Doubtful)?.path)?;
        let differs = |(name, value): &(String, Option<String>)| {
            let with_its_length = [&(name.len() as u32).to_le_bytes(), name.as_bytes()].concat();
            !name.starts_with("CARGO")
                && memmem::find(&noted, &with_its_length).is_some()
                && !self.variables.has(name, value.as_deref())
        };
        refuse(inputs.variables.iter().any(differs), Flaw::Doubtful)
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

    fn vet_source(&self, unit: &FinishedUnit, file: &Path, variables: &[&str]) -> Result<(), Flaw> {
        let file = match self.paths.within_folder(file) {
            Some(generated) => self.paths.folder.join(generated),
            None if self.paths.are_in(file.as_os_str().as_bytes()) => return Err(Flaw::Baked),
            None => file.to_owned(),
        };
        refuse(has_changed(&file, unit), Flaw::Doubtful)?;
        if variables.is_empty() || file.extension().is_none_or(|extension| extension != "rs") {
            return Ok(());
        }
        let source = fs::read_to_string(file).map_err(|_| Flaw::Doubtful)?;
        refuse(variables.iter().any(|name| keeps_variable(&source, name)), Flaw::Baked)
    }

    fn read(&self, path: &Path) -> Result<Vec<u8>, Flaw> {
        fs::read(self.paths.folder.join(path)).map_err(|_| Flaw::Doubtful)
    }
}

impl CompilerInputs {
    /// From a list in make's syntax, which has an empty rule for each file.
    fn read(list: &str) -> Self {
        let files =
            list.lines().filter(|line| !line.starts_with('#')).filter_map(|line| line.strip_suffix(':'));
        let variable = |text: &str| match text.split_once('=') {
            Some((name, value)) => (name.to_owned(), Some(value.to_owned())),
            None => (text.to_owned(), None),
        };
        Self {
            files: files.map(|file| file.replace("\\ ", " ").into()).collect(),
            variables: list
                .lines()
                .filter_map(|line| line.strip_prefix("# env-dep:"))
                .map(variable)
                .collect(),
        }
    }
}

/// Whether the file, or any in the folder, is missing or newer than the unit. Cargo takes it that nobody
/// edits a download, and a cold build would have the edit.
fn has_changed(path: &Path, unit: &FinishedUnit) -> bool {
    let is_newer = |path: &Path| {
        let is_cargos = path.iter().any(|part| part == ".git" || part == ".cargo-ok");
        !is_cargos
            && path.metadata().is_ok_and(|found| {
                found.is_file() && found.modified().is_ok_and(|time| time > unit.fingerprint.written)
            })
    };
    WalkDir::new(path).into_iter().any(|entry| entry.map_or(true, |entry| is_newer(entry.path())))
}

fn refuse(is_flawed: bool, flaw: Flaw) -> Result<(), Flaw> {
    if is_flawed { Err(flaw) } else { Ok(()) }
}

/// Whether a link at `place` within some folder may lead up and out of it.
fn leaves(place: &Path, target: &Path) -> bool {
    target.components().filter(|part| *part == Component::ParentDir).count() >= place.components().count()
}
