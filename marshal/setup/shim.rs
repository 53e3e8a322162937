//! The shim is a link named `cargo` to this binary. This finds it, and the real cargo behind it.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use etcetera::BaseStrategy;

use crate::model::{Problem, Result};
use crate::process::lookup;

const SWITCH_VARIABLE: &str = "MARSHAL_SHIM";
const DEPTH_VARIABLE: &str = "MARSHAL_SHIM_DEPTH";
/// No build nests cargo this deep, so another wrapper must be calling back.
const DEEPEST: u32 = 32;

/// Where the shim belongs.
pub(crate) fn link() -> Result<PathBuf> {
    let folders = etcetera::base_strategy::Xdg::new()
        .map_err(|_| Problem::new("cannot find a home folder for the shim"))?;
    Ok(folders.data_dir().join("marshal/bin/cargo"))
}

pub(crate) fn install(link: &Path) -> Result<()> {
    uninstall(link)?;
    let make = || -> io::Result<()> {
        fs::create_dir_all(link.parent().unwrap_or(link))?;
        std::os::unix::fs::symlink(std::env::current_exe()?, link)
    };
    make().map_err(|cause| Problem::cannot("create", link, cause))
}

/// Says whether there was a shim. A file that marshal did not make is left alone.
pub(crate) fn uninstall(link: &Path) -> Result<bool> {
    match link.symlink_metadata() {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
        Ok(found) if !found.is_symlink() => {
            Err(Problem::cannot("replace", link, "it is not marshal's shim").help("move it away"))
        }
        _ => fs::remove_file(link).map(|()| true).map_err(|cause| Problem::cannot("remove", link, cause)),
    }
}

/// The line that puts the shim first on `PATH`, in the user's shell.
pub(crate) fn path_line(link: &Path) -> String {
    let folder = crate::project::command_line(link.parent().map(Path::as_os_str));
    if std::env::var_os("SHELL").is_some_and(|shell| Path::new(&shell).ends_with("fish")) {
        format!("fish_add_path --path --move {folder}")
    } else {
        format!("export PATH={folder}:\"$PATH\"")
    }
}

pub(crate) fn is_off() -> bool {
    std::env::var_os(SWITCH_VARIABLE).is_some_and(|switch| switch == "off")
}

/// Every `cargo` on `PATH`, in order.
pub(crate) fn cargos() -> Vec<PathBuf> {
    let found = lookup::candidates("cargo".as_ref(), std::env::var_os("PATH").as_deref(), Path::new(""));
    found.filter(|file| lookup::is_executable(file)).collect()
}

/// Whether it is this binary, or another release of it.
pub(crate) fn is_shim(file: &Path) -> bool {
    file.canonicalize().is_ok_and(|real| {
        real.ends_with("cargo-marshal") || std::env::current_exe().is_ok_and(|own| own == real)
    })
}

/// One that comes after the shim, since one before it may be a wrapper that has just called the shim.
pub(crate) fn real_cargo() -> Option<PathBuf> {
    let mut cargos = cargos();
    let shim = cargos.iter().position(|file| is_shim(file)).unwrap_or(0);
    cargos.rotate_left(shim);
    cargos.into_iter().find(|file| !is_shim(file))
}

/// Call it first, while this is the only thread.
pub(crate) fn count_entry() -> Result<()> {
    let depth: u32 = std::env::var(DEPTH_VARIABLE).ok().and_then(|depth| depth.parse().ok()).unwrap_or(0);
    if depth >= DEEPEST {
        return Err(Problem::new("marshal's shim and another `cargo` on PATH keep calling each other")
            .help("put the other wrapper before the shim on PATH, or run `cargo-marshal shim uninstall`"));
    }
    // SAFETY: no other thread exists.
    unsafe { std::env::set_var(DEPTH_VARIABLE, (depth + 1).to_string()) };
    Ok(())
}
