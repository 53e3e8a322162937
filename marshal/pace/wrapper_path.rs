//! Makes cargo call this binary for each compile, and lets that call find the user's own compiler wrapper.
//!
//! The wrapper's path carries all that the wrapper must know, because a tool may pass on cargo's variables
//! and drop marshal's. If the user has no wrapper, the path is that of this binary, so no file can go
//! missing.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

use nix::unistd::geteuid;
use uuid::Uuid;

use crate::plan::WrapperSettings;
use crate::process::{Invocation, lookup};
use crate::sys::files::cache_folder;
use crate::sys::lineage::lineage;
use crate::sys::{StatePath, agent, platform};
use crate::tools::cargo::CargoInvocation;

/// This variable wins over every other setting. Marshal sets it only if the user has, because some build
/// scripts rerun when it changes.
const OVERRIDE_VARIABLE: &str = "RUSTC_WRAPPER";
/// This variable wins over cargo's config files.
const CONFIG_VARIABLE: &str = "CARGO_BUILD_RUSTC_WRAPPER";
/// A path with this before its file name is marshal's wrapper. It does not change where the path leads.
const MARKER: &str = "/././";
/// The name of a symlink beside the wrapper's link. It leads to the user's wrapper, or to itself if the user
/// has turned wrappers off.
const USERS_LINK: &str = ".users";

/// The program that would have wrapped the compiler without marshal.
pub(super) enum UsersWrapper {
    /// A variable or an option names the program. An empty name turns wrappers off.
    Explicit(OsString),
    /// Cargo's config files decide, and may name none.
    Configured(Option<OsString>),
}

/// Returns whether this binary was started as a compiler wrapper. A tool may have normalized the marker away,
/// so the first argument counts too.
pub(crate) fn is_wrapping(own_path: &OsStr, first_argument: &OsStr) -> bool {
    has_marker(own_path) || Path::new(first_argument).file_name() == Some("rustc".as_ref())
}

/// Makes the compilers under `command` go through this binary. If that is impossible, nothing is changed.
pub(crate) fn install(settings: &WrapperSettings, invocation: &Invocation, command: &mut Command) {
    let overriding = invocation.variable(OVERRIDE_VARIABLE).or_else(|| settings.from_option.clone());
    let variable = if overriding.is_some() { OVERRIDE_VARIABLE } else { CONFIG_VARIABLE };
    let users_wrapper = match overriding.or_else(|| invocation.variable(CONFIG_VARIABLE)) {
        // An enclosing run has already installed marshal's wrapper.
        Some(program) if has_marker(&program) => return,
        Some(program) => UsersWrapper::Explicit(lookup::from_folder(&program, invocation.folder())),
        None => UsersWrapper::Configured(settings.configured.clone()),
    };
    match users_wrapper.path_for_cargo() {
        Some(path) => {
            command.env(variable, path);
        }
        None => {
            tracing::debug!(
                "the compilers are neither paced nor reused, because no path to marshal's wrapper could be made"
            )
        }
    }
}

impl UsersWrapper {
    /// Finds the user's wrapper from inside marshal's, which was started as `own_path`.
    pub(super) fn find(own_path: &Path) -> Self {
        Self::read_link_beside(own_path).unwrap_or_else(|| {
            // Under a script, each cargo may be in a folder with a config of its own.
            let configured = CargoInvocation::new(calling_cargo()).configured_wrapper();
            Self::Configured(configured.filter(|program| !has_marker(program)))
        })
    }

    /// Returns `None` if the user has no wrapper, or has turned wrappers off.
    pub(super) fn program(&self) -> Option<&OsStr> {
        match self {
            Self::Explicit(program) | Self::Configured(Some(program)) if !program.is_empty() => Some(program),
            _ => None,
        }
    }

    /// Gives the compiler the variables that it would have without marshal. Sccache hashes them, and a cargo
    /// that runs under the compiler must not wait for a second permit.
    pub(super) fn restore_variables(&self, command: &mut Command) {
        let names = [OVERRIDE_VARIABLE, CONFIG_VARIABLE].into_iter();
        for name in names.filter(|name| std::env::var_os(name).is_some_and(|value| has_marker(&value))) {
            match self {
                Self::Explicit(program) => command.env(name, program),
                Self::Configured(_) => command.env_remove(name),
            };
        }
    }

    fn read_link_beside(wrapper_path: &Path) -> Option<Self> {
        let program = fs::read_link(wrapper_path.with_file_name(USERS_LINK)).ok()?;
        Some(Self::Explicit(if program == Path::new(USERS_LINK) { OsString::new() } else { program.into() }))
    }

    /// Returns the path under which cargo should call this binary, with the marker in it.
    fn path_for_cargo(&self) -> Option<String> {
        let binary = std::env::current_exe().ok().filter(|binary| binary.exists())?;
        let path = match self {
            Self::Configured(None) => binary,
            // Without a link, the wrapper can still find the user's in the config.
            Self::Configured(Some(_)) => self.make_link(&binary).unwrap_or(binary),
            Self::Explicit(_) => self.make_link(&binary)?,
        };
        // Cargo refuses a setting that is not UTF-8.
        Some(format!("{}{MARKER}{}", path.parent()?.to_str()?, path.file_name()?.to_str()?))
    }

    /// Makes a link to `binary` that is named after the user's wrapper, because the `cc` crate recognizes
    /// sccache by its name. The link is never in the state folder, since cargo runs it and a sandbox may
    /// write there.
    fn make_link(&self, binary: &Path) -> Option<PathBuf> {
        let in_cache = cache_folder().and_then(|cache| self.make_link_in(&cache, binary));
        in_cache.or_else(|| self.make_link_in(&sandbox_folder()?, binary))
    }

    fn make_link_in(&self, parent: &Path, binary: &Path) -> Option<PathBuf> {
        let users_target = match self {
            Self::Explicit(_) => Some(self.program().unwrap_or(USERS_LINK.as_ref())),
            Self::Configured(_) => None,
        };
        let identity = [binary.as_os_str().as_bytes(), users_target.unwrap_or_default().as_bytes()].join(&0);
        let folder =
            parent.join(format!("wrappers/{}", Uuid::new_v5(&Uuid::NAMESPACE_OID, &identity).simple()));
        let name = self.program().and_then(|program| Path::new(program).file_name());
        let link = folder.join(name.unwrap_or("wrapper".as_ref()));

        let ensure_symlink = |target: &OsStr, link: &Path| match symlink(target, link) {
            Err(error) if error.kind() != ErrorKind::AlreadyExists => None,
            _ => Some(()),
        };
        StatePath::trusted(&folder).make_folder().ok()?;
        if let Some(target) = users_target {
            ensure_symlink(target, &folder.join(USERS_LINK))?;
        }
        ensure_symlink(binary.as_os_str(), &link)?;
        Some(link)
    }
}

fn has_marker(path: &OsStr) -> bool {
    let name = Path::new(path).file_name().unwrap_or_default();
    path.as_bytes().strip_suffix(name.as_bytes()).is_some_and(|folder| folder.ends_with(MARKER.as_bytes()))
}

/// Returns a folder for the links of a sandbox, which cannot write to the cache. Nothing outside a sandbox
/// uses it.
fn sandbox_folder() -> Option<PathBuf> {
    if !agent::is_sandboxed() {
        return None;
    }
    let folder = std::env::temp_dir().join(format!("marshal-{}", geteuid()));
    StatePath::trusted(&folder).make_folder().ok()?;
    let metadata = folder.symlink_metadata().ok()?;
    if metadata.is_dir() && metadata.uid() == geteuid().as_raw() { Some(folder) } else { None }
}

/// Returns the command of the nearest cargo above this process. The current folder does not show where that
/// cargo was started, because compilers and build scripts run in their package's folder.
fn calling_cargo() -> Invocation {
    let is_cargo = |&pid: &_| platform::executable(pid).is_some_and(|file| file.ends_with("cargo"));
    let cargo = lineage().skip(1).find(is_cargo);
    let folder = platform::folder_of(cargo.unwrap_or_else(nix::unistd::getppid));
    Invocation {
        program: "cargo".into(),
        args: cargo.into_iter().flat_map(platform::arguments).skip(1).collect(),
        cwd: folder.or_else(|| std::env::current_dir().ok()).unwrap_or_default().into(),
        env: Vec::new(),
        scripts: Vec::new(),
    }
}
