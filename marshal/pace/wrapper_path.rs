//! Making cargo call this binary for each compiler, and finding the user's own wrapper from there.
//!
//! The path says all that the wrapper must know, since a tool may pass on cargo's variables and drop
//! marshal's. With no wrapper of the user's it is this binary's own path, so no file can go missing.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

use etcetera::BaseStrategy;
use nix::unistd::geteuid;
use uuid::Uuid;

use crate::plan::Paced;
use crate::process::{Invocation, lookup};
use crate::sys::lineage::lineage;
use crate::sys::{StatePath, agent, platform};
use crate::tools::cargo::CargoInvocation;

/// It wins over all else. It is set only if the user has, since some build scripts rerun when it changes.
const PLAIN_VARIABLE: &str = "RUSTC_WRAPPER";
/// It wins over cargo's config files.
const CONFIG_VARIABLE: &str = "CARGO_BUILD_RUSTC_WRAPPER";
/// It comes before the file's name in the wrapper's path, where it changes nothing else.
const MARK: &str = "/././";
/// Beside a link: a link to the user's wrapper, or to itself if they have turned wrappers off.
const USERS: &str = ".users";

/// What would have wrapped the compiler without marshal.
pub(super) enum UsersWrapper {
    /// By a variable or an option. It is empty if that turns wrappers off.
    Given(OsString),
    Configured(Option<OsString>),
}

/// Whether this binary was started as a compiler's wrapper. A tool may have tidied the mark away.
pub(crate) fn is_wrapping(own_path: &OsStr, first_argument: &OsStr) -> bool {
    is_ours(own_path) || Path::new(first_argument).file_name() == Some("rustc".as_ref())
}

/// Has the compilers under `command` go through this binary. If that cannot be, nothing is changed.
pub(super) fn install(paced: &Paced, invocation: &Invocation, command: &mut Command) {
    let variable = |name| Some((name, invocation.variable(name)?));
    let from_option = || Some((PLAIN_VARIABLE, paced.wrapper_from_option.clone()?));
    let given = variable(PLAIN_VARIABLE).or_else(from_option).or_else(|| variable(CONFIG_VARIABLE));
    let (name, users) = match given {
        Some((_, outer)) if is_ours(&outer) => return,
        Some((name, program)) => {
            (name, UsersWrapper::Given(lookup::from_folder(&program, invocation.folder())))
        }
        None => (CONFIG_VARIABLE, UsersWrapper::Configured(paced.configured_wrapper.clone())),
    };
    let Some(binary) = std::env::current_exe().ok().filter(|binary| binary.exists()) else { return };
    let path = match users {
        UsersWrapper::Configured(None) => Some(binary),
        UsersWrapper::Configured(Some(_)) => users.link(&binary).or(Some(binary)),
        UsersWrapper::Given(_) => users.link(&binary),
    };
    command.envs(path.and_then(|path| Some((name, marked(&path)?))));
}

/// What wraps that cargo's compilers apart from marshal, if it is started from this process.
pub(crate) fn users_wrapper(command: &CargoInvocation) -> Option<OsString> {
    let cargo = command.invocation();
    let given = [PLAIN_VARIABLE, CONFIG_VARIABLE].into_iter().find_map(|name| cargo.variable(name));
    let users = match given {
        Some(outer) if is_ours(&outer) => UsersWrapper::linked(outer.as_ref()),
        given => given.map(|program| UsersWrapper::Given(lookup::from_folder(&program, cargo.folder()))),
    };
    users
        .unwrap_or_else(|| UsersWrapper::Configured(command.configured_wrapper()))
        .program()
        .map(OsStr::to_owned)
}

impl UsersWrapper {
    pub(super) fn behind(own_path: &Path) -> Self {
        // Under a script, each cargo may be in a folder with a config of its own.
        let configured = || {
            Self::Configured(
                CargoInvocation::new(calling_cargo()).configured_wrapper().filter(|found| !is_ours(found)),
            )
        };
        Self::linked(own_path).unwrap_or_else(configured)
    }

    fn linked(own_path: &Path) -> Option<Self> {
        let program = fs::read_link(own_path.with_file_name(USERS)).ok()?;
        Some(Self::Given(if program == Path::new(USERS) { OsString::new() } else { program.into() }))
    }

    pub(super) fn program(&self) -> Option<&OsStr> {
        match self {
            Self::Given(program) | Self::Configured(Some(program)) => {
                Some(program.as_os_str()).filter(|it| !it.is_empty())
            }
            Self::Configured(None) => None,
        }
    }

    /// The compiler gets what it would without marshal. Sccache hashes these, and a cargo under the
    /// compiler must not wait for a second lane.
    pub(super) fn restore_variables(&self, command: &mut Command) {
        let names = [PLAIN_VARIABLE, CONFIG_VARIABLE].into_iter();
        for name in names.filter(|name| std::env::var_os(name).is_some_and(|value| is_ours(&value))) {
            match self {
                Self::Given(program) => command.env(name, program),
                Self::Configured(_) => command.env_remove(name),
            };
        }
    }

    /// A link to `binary` with the name of the user's wrapper, by which the `cc` crate knows sccache.
    /// It is never in the state folder, since cargo runs it and a sandbox may write there.
    fn link(&self, binary: &Path) -> Option<PathBuf> {
        let in_cache = cache_folder().and_then(|cache| self.link_in(&cache, binary));
        in_cache.or_else(|| self.link_in(&sandboxes_folder()?, binary))
    }

    fn link_in(&self, folder: &Path, binary: &Path) -> Option<PathBuf> {
        let given = match self {
            Self::Given(_) => Some(self.program().unwrap_or(USERS.as_ref())),
            Self::Configured(_) => None,
        };
        let identity = [binary.as_os_str().as_bytes(), given.unwrap_or_default().as_bytes()].join(&0);
        let folder =
            folder.join(format!("wrappers/{}", Uuid::new_v5(&Uuid::NAMESPACE_OID, &identity).simple()));
        let name = self.program().and_then(|program| Path::new(program).file_name());
        let link = folder.join(name.unwrap_or("wrapper".as_ref()));

        let make = |target: &OsStr, link: &Path| match symlink(target, link) {
            Err(error) if error.kind() != ErrorKind::AlreadyExists => None,
            _ => Some(()),
        };
        StatePath::trusted(&folder).make_folder().ok()?;
        given.map_or(Some(()), |program| make(program, &folder.join(USERS)))?;
        make(binary.as_os_str(), &link).map(|()| link)
    }
}

fn is_ours(path: &OsStr) -> bool {
    let name = Path::new(path).file_name().unwrap_or_default();
    path.as_bytes().strip_suffix(name.as_bytes()).is_some_and(|folder| folder.ends_with(MARK.as_bytes()))
}

/// None if it is not text, which cargo refuses in its settings.
fn marked(path: &Path) -> Option<String> {
    Some(format!("{}{MARK}{}", path.parent()?.to_str()?, path.file_name()?.to_str()?))
}

pub(crate) fn cache_folder() -> Option<PathBuf> {
    Some(etcetera::base_strategy::Xdg::new().ok()?.cache_dir().join("marshal"))
}

/// A sandbox cannot write the cache. Nothing outside one looks here.
fn sandboxes_folder() -> Option<PathBuf> {
    let folder =
        agent::is_sandboxed().then(|| std::env::temp_dir().join(format!("marshal-{}", geteuid())))?;
    StatePath::trusted(&folder).make_folder().ok()?;
    folder
        .symlink_metadata()
        .is_ok_and(|found| found.is_dir() && found.uid() == geteuid().as_raw())
        .then_some(folder)
}

/// The nearest cargo above this process. A compiler and a build script run in their package's folder.
fn calling_cargo() -> Invocation {
    let is_cargo = |&pid: &_| platform::executable(pid).is_some_and(|file| file.ends_with("cargo"));
    let cargo = lineage().skip(1).find(is_cargo);
    let folder = platform::folder_of(cargo.unwrap_or_else(nix::unistd::getppid));
    Invocation {
        program: "cargo".into(),
        args: cargo.into_iter().flat_map(platform::arguments).skip(1).collect(),
        cwd: folder.or_else(|| std::env::current_dir().ok()).unwrap_or_default().into(),
        env: Vec::new(),
    }
}
