//! Installs and finds the shims' links, and finds the real program behind each.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::process::Command;

use etcetera::BaseStrategy;

use super::program::ShimProgram;
use crate::model::{Problem, Result};
use crate::process::lookup;

/// The end of the path of the shims' folder, whichever home it is in.
const FOLDER_SUFFIX: &str = "marshal/bin";
const SWITCH_VARIABLE: &str = "MARSHAL_SHIM";
const DEPTH_VARIABLE: &str = "MARSHAL_SHIM_DEPTH";
const CALL_VARIABLE: &str = "MARSHAL_SHIM_CALL";
/// No build nests cargo this deep, so another wrapper must be calling back.
const MAX_DEPTH: u32 = 32;

/// One call of a shim.
pub(crate) struct ShimCall {
    /// The program that the shim stands in for.
    pub(crate) real: PathBuf,
    /// A hash of the process id and the command line, which both survive an `exec`.
    id: u64,
    /// How many programs on `PATH` have handed this very call back to the shim.
    bounces: usize,
}

impl ShimCall {
    /// Finds the real program. This changes the environment, so call it before any other thread exists.
    pub(crate) fn enter(program: ShimProgram, args: &[OsString]) -> Result<Self> {
        let name = program.name();
        let depth: u32 = std::env::var(DEPTH_VARIABLE).ok().and_then(|depth| depth.parse().ok()).unwrap_or(0);
        if depth >= MAX_DEPTH {
            return Err(Problem::new(format!(
                "marshal's shim and another `{name}` on PATH keep calling each other"
            ))
            .help("put the other wrapper before the shim on PATH, or run `cargo-marshal shim uninstall`"));
        }
        // SAFETY: no other thread exists.
        unsafe { std::env::set_var(DEPTH_VARIABLE, (depth + 1).to_string()) };

        let mut hasher = DefaultHasher::new();
        (std::process::id(), name, args).hash(&mut hasher);
        let id = hasher.finish();
        let earlier_call = std::env::var(CALL_VARIABLE).unwrap_or_default();
        let bounces =
            earlier_call.strip_prefix(&format!("{id:x}:")).and_then(|count| count.parse().ok()).unwrap_or(0);
        // A version manager that has no version to choose runs the first other program on PATH, which is the
        // shim. Each time that happens, the shim goes one program further.
        let real = real_programs(program).take(bounces + 1).last().ok_or_else(|| {
            Problem::new(format!("there is no {name} on PATH but marshal's shim"))
                .help(format!("put the folder of the real {name} on PATH, after the shim's"))
        })?;
        Ok(Self { real, id, bounces })
    }

    /// Returns the command for the real program, which this process is about to become.
    pub(crate) fn command(&self, args: &[OsString]) -> Command {
        let mut command = Command::new(&self.real);
        command.args(args).env(CALL_VARIABLE, format!("{:x}:{}", self.id, self.bounces + 1));
        command
    }
}

/// Returns the folder for marshal's own files, which no sandbox may write.
pub(crate) fn data_folder() -> Result<PathBuf> {
    let folders = etcetera::base_strategy::Xdg::new()
        .map_err(|_| Problem::new("cannot find a home folder for the shims"))?;
    Ok(folders.data_dir().join("marshal"))
}

/// Returns the folder that holds the shims.
pub(crate) fn folder() -> Result<PathBuf> {
    Ok(data_folder()?.join("bin"))
}

/// Returns the program whose shim this process was started as, going by its `argv[0]`.
pub(crate) fn started_as(path: &OsStr) -> Option<ShimProgram<'_>> {
    let program = ShimProgram::from_name(Path::new(path).file_name()?.to_str()?);
    let ShimProgram::Tool(name) = program else { return Some(program) };
    if name == "cargo-marshal" {
        return None;
    }
    // Any other name may be the user's own link to marshal, so it counts only if it is in a folder of shims.
    // `PATH` is searched too, because test suites and sandboxes often change the home folder.
    let in_own_folder = if path == name { folder().ok().map(|folder| folder.join(name)) } else { None };
    let search_path = std::env::var_os("PATH");
    let mut links = lookup::candidates(path, search_path.as_deref(), Path::new("")).chain(in_own_folder);
    let is_among_shims = |link: PathBuf| {
        link.parent().is_some_and(|folder| folder.ends_with(FOLDER_SUFFIX)) && link.is_symlink()
    };
    if links.any(is_among_shims) { Some(program) } else { None }
}

/// Returns cargo and the package managers that are installed. A shim for any other manager would make scripts
/// believe that it is installed.
pub(crate) fn built_in_to_shim() -> impl Iterator<Item = ShimProgram<'static>> {
    ShimProgram::built_in().filter(|&program| program == ShimProgram::Cargo || has_real_program(program))
}

/// Returns the names of all the programs that should have a shim. `tools` are those that the rules name here.
/// A tool that has a shim from another project is included, so that the shim is repaired when marshal moves.
pub(crate) fn names_to_shim(tools: &[String]) -> Result<Vec<String>> {
    let mut others: BTreeSet<String> = installed()?.into_iter().chain(tools.iter().cloned()).collect();
    others.retain(
        |name| matches!(ShimProgram::from_name(name), tool @ ShimProgram::Tool(_) if has_real_program(tool)),
    );
    Ok(built_in_to_shim().map(|program| program.name().to_owned()).chain(others).collect())
}

/// Returns the names of the shims in their folder, including those that a move of marshal has left dangling.
pub(crate) fn installed() -> Result<BTreeSet<String>> {
    let entries = fs::read_dir(folder()?).into_iter().flatten().flatten();
    let links = entries.filter(|entry| is_shim(&entry.path()) || !entry.path().exists());
    Ok(links.filter_map(|entry| entry.file_name().into_string().ok()).collect())
}

fn has_real_program(program: ShimProgram) -> bool {
    real_programs(program).next().is_some()
}

pub(crate) fn install(link: &Path) -> Result<()> {
    uninstall(link)?;
    let make = || -> io::Result<()> {
        fs::create_dir_all(link.parent().unwrap_or(link))?;
        std::os::unix::fs::symlink(std::env::current_exe()?, link)
    };
    make().map_err(|cause| Problem::cannot("create", link, cause))
}

/// Removes the shim, if there is one. A file that marshal did not make is left alone.
pub(crate) fn uninstall(link: &Path) -> Result<()> {
    match link.symlink_metadata() {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        Ok(found) if !found.is_symlink() => {
            Err(Problem::cannot("replace", link, "it is not marshal's shim").help("move it away"))
        }
        _ => fs::remove_file(link).map_err(|cause| Problem::cannot("remove", link, cause)),
    }
}

pub(crate) fn is_off() -> bool {
    std::env::var_os(SWITCH_VARIABLE).is_some_and(|switch| switch == "off")
}

/// Returns every program of that name on `PATH`, in order.
pub(crate) fn on_path(name: &str) -> Vec<PathBuf> {
    let found = lookup::candidates(name.as_ref(), std::env::var_os("PATH").as_deref(), Path::new(""));
    found.filter(|file| lookup::is_executable(file)).collect()
}

/// Returns whether `file` leads to this binary, or to another release of it.
pub(crate) fn is_shim(file: &Path) -> bool {
    file.canonicalize().is_ok_and(|real| {
        real.ends_with("cargo-marshal") || std::env::current_exe().is_ok_and(|own| own == real)
    })
}

/// Returns the programs of this name on `PATH` that are not shims. Those after the shim come first, because
/// one before it may be a wrapper that has just called the shim.
pub(crate) fn real_programs(program: ShimProgram) -> impl Iterator<Item = PathBuf> {
    let mut found = on_path(program.name());
    let shim = found.iter().position(|file| is_shim(file)).unwrap_or(0);
    found.rotate_left(shim);
    found.into_iter().filter(|file| !is_shim(file))
}
