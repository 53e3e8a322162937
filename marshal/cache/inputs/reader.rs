//! Reads the present state of a unit's inputs.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::compiler_call::CompilerCall;
use super::input::{Input, whole_environment};
use crate::cache::folders::Folders;
use crate::cache::memo::{self, Memo, SMALL_FILE_BYTES, file_version};
use crate::cache::miss::Miss;
use crate::cache::padded_paths::{self, FileScan};
use crate::model::Digest;
use crate::process::lookup;

/// The first bytes of an archive, of an ELF file, and of a 64-bit Mach-O file.
const MACHINE_CODE_STARTS: [&[u8]; 3] = [b"!<arch>", b"\x7fELF", b"\xcf\xfa\xed\xfe"];
/// Some file systems keep only whole seconds, or pairs of them.
const COARSE_CLOCK_TICK: Duration = Duration::from_secs(2);

/// Reads each input once, however many stored results name it.
pub(crate) struct InputReader<'a> {
    folders: &'a Folders,
    call: CompilerCall,
    environment: BTreeMap<String, String>,
    known: BTreeMap<Input, Digest>,
}

/// Gathers the state of one input, which may be made up of several files.
#[derive(Default)]
struct InputState {
    hasher: blake3::Hasher,
    names_worktree: bool,
    last_change: Option<SystemTime>,
}

impl Memo for FileScan {
    const TOPIC: &str = "scan";
}

impl<'a> InputReader<'a> {
    pub(crate) fn new(folders: &'a Folders, call: CompilerCall) -> Self {
        Self { folders, call, environment: whole_environment(), known: BTreeMap::new() }
    }

    /// Returns `None` if the input cannot be read.
    pub(crate) fn digest(&mut self, input: &Input) -> Option<Digest> {
        if !self.known.contains_key(input) {
            self.known.insert(input.clone(), self.read(input).ok()?.hasher.finalize().into());
        }
        self.known.get(input).copied()
    }

    /// Returns a variable that is set now, and is not among the `inputs` of a unit that may have read any.
    pub(crate) fn added_variable(&self, inputs: &[(Input, Digest)]) -> Option<Input> {
        let mut all = self.environment.keys().cloned().map(Input::Ambient);
        all.find(|variable| !inputs.iter().any(|(input, _)| input == variable))
    }

    /// Reads an input of a unit that `began` at that time and has now ended, and makes sure that the unit saw the
    /// same. Returns its hash, and whether it names the worktree.
    pub(crate) fn confirm(&self, input: &Input, began: SystemTime) -> Result<(Digest, bool), Miss> {
        let state = self.read(input)?;
        let digest = state.hasher.finalize().into();
        if state.last_change > Some(began) || self.known.get(input).is_some_and(|before| *before != digest) {
            return Err(Miss::ChangedMeanwhile(input.shown(self.folders)));
        }
        Ok((digest, state.names_worktree))
    }

    fn read(&self, input: &Input) -> io::Result<InputState> {
        let mut state = InputState::default();
        let local = |path| PathBuf::from(self.folders.local(path));
        match input {
            Input::File(path) | Input::Library(path) | Input::Archive(path) => {
                self.add_path(&mut state, &local(path))?
            }
            Input::Listing(path) => {
                state.note_change(&local(path).metadata()?);
                sorted_names(&local(path))?.iter().for_each(|name| state.add(name.as_encoded_bytes()));
            }
            Input::Above(name) => {
                let candidates =
                    Path::new(&self.folders.checkout).ancestors().skip(1).map(|above| above.join(name));
                for found in candidates.filter(|candidate| candidate.exists()) {
                    self.add_path(&mut state, &found)?;
                }
            }
            Input::Variable(name) => {
                if let Some(value) = std::env::var_os(name) {
                    match value.to_str() {
                        Some(text) => state.add(self.folders.portable(text).as_str().as_bytes()),
                        None => state.add(value.as_encoded_bytes()),
                    }
                }
            }
            Input::Ambient(name) => {
                if let Some(value) = self.environment.get(name) {
                    state.add(self.folders.portable(value).as_str().as_bytes());
                }
            }
            Input::Program(name) => {
                if let Some(program) = lookup::on_own_path(local(name).as_os_str()) {
                    self.add_path(&mut state, &program)?;
                }
            }
            Input::MessageFormat => state.add(self.call.message_format.as_bytes()),
            Input::Expansion => state.add(self.call.hash_expansion()?.as_bytes()),
            Input::LinkFolder(path) => self.add_link_folder(&mut state, &local(path))?,
        }
        Ok(state)
    }

    fn add_path(&self, state: &mut InputState, path: &Path) -> io::Result<()> {
        if let Ok(target) = path.read_link() {
            state.note_change(&path.symlink_metadata()?);
            state.add(self.folders.portable(&target.to_string_lossy()).as_str().as_bytes());
        }
        match path.metadata() {
            Ok(found) if found.is_dir() => state.add(b"a folder"),
            Ok(found) if found.is_file() => return self.add_file(state, path, &found),
            Ok(_) => return Err(io::Error::other(format!("{} is not a plain file", path.display()))),
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {}
            Err(error) => state.add(error.kind().to_string().as_bytes()),
        }
        Ok(())
    }

    fn add_file(&self, state: &mut InputState, path: &Path, found: &Metadata) -> io::Result<()> {
        let is_small = found.len() <= SMALL_FILE_BYTES;
        // Compilers and system libraries are large and rarely change, so their times and sizes stand for them.
        if !is_small && !self.folders.contain(path) {
            state.add_version(path, found);
            return Ok(());
        }
        let scan = || padded_paths::scan(File::open(path)?, self.folders);
        let is_built = path.starts_with(&self.folders.build);
        let scan = if is_built && !is_small { memo::recall_or(self.folders, path, scan)? } else { scan()? };
        state.add(scan.digest.as_bytes());
        state.add(&[u8::from(found.mode() & 0o100 != 0)]);
        state.names_worktree |= scan.names_worktree;
        // The times are read after the content, so that a change during the reading shows.
        let after = path.metadata()?;
        if is_built {
            // Cargo makes hard links to built files at any moment, which changes only their status.
            state.last_change = state.last_change.max(after.modified().ok());
        } else {
            state.note_change(&after);
        }
        Ok(())
    }

    fn add_link_folder(&self, state: &mut InputState, folder: &Path) -> io::Result<()> {
        let is_of_the_system = folder.starts_with("/usr") && !self.folders.contain(folder);
        for name in sorted_names(folder).unwrap_or_default() {
            let path = folder.join(&name);
            let is_named_like_library = path.extension().is_some_and(|found| found == "a" || found == "so");
            if is_of_the_system {
                if is_named_like_library && let Ok(found) = path.metadata() {
                    state.add_version(&path, &found);
                }
            } else if has_machine_code(&path) {
                state.add(name.as_encoded_bytes());
                self.add_path(state, &path)?;
            } else if is_named_like_library && path.is_file() {
                // A thin archive or a linker script only points to other files.
                return Err(io::Error::other(format!("{} is not a whole library", path.display())));
            }
        }
        Ok(())
    }
}

impl InputState {
    fn add(&mut self, part: &[u8]) {
        self.hasher.update(&part.len().to_le_bytes()).update(part);
    }

    fn add_version(&mut self, path: &Path, file: &Metadata) {
        self.add(file_version(path, file).as_bytes());
        self.add([file.ctime(), file.ctime_nsec()].map(i64::to_le_bytes).as_flattened());
        self.note_change(file);
    }

    /// Takes in the time of the file's last change of status, which no program can set back.
    fn note_change(&mut self, file: &Metadata) {
        let since_epoch = Duration::new(file.ctime().unsigned_abs(), file.ctime_nsec() as u32);
        let uncertainty = if file.ctime_nsec() == 0 { COARSE_CLOCK_TICK } else { Duration::ZERO };
        let changed = SystemTime::UNIX_EPOCH.checked_add(since_epoch.saturating_add(uncertainty));
        self.last_change = self.last_change.max(changed);
    }
}

fn has_machine_code(path: &Path) -> bool {
    let mut start = [0; 8];
    path.is_file()
        && File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && MACHINE_CODE_STARTS.iter().any(|known| start.starts_with(known))
}

fn sorted_names(folder: &Path) -> io::Result<Vec<OsString>> {
    let mut names =
        fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name())).collect::<io::Result<Vec<_>>>()?;
    names.sort();
    Ok(names)
}
