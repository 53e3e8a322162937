//! All that is known about a compile before it runs.

use std::ffi::OsStr;
use std::path::Path;

use super::call::RustcCall;
use super::crate_note::Reachable;
use super::toolchain::Toolchain;
use super::{declared_inputs, remap};
use crate::cache::folders::Folders;
use crate::cache::inputs::CompilerCall;
use crate::cache::miss::Miss;
use crate::cache::settings::Settings;
use crate::model::Digest;
use crate::pace::wrapper::WrappedCompiler;
use crate::sys::process_info::CRATE_VARIABLE;

/// Raise this when a change to marshal makes earlier results unfit to reuse.
const KEY_VERSION: &str = "1";

pub(super) struct CompileContext<'a> {
    pub(super) wrapped: &'a WrappedCompiler<'a>,
    pub(super) call: RustcCall,
    pub(super) package: String,
    pub(super) folders: Folders,
    pub(super) settings: Settings,
    pub(super) toolchain: Toolchain,
    pub(super) reachable: Reachable,
}

impl<'a> CompileContext<'a> {
    /// Returns `None` if `warm-start` is off, or the call is not one that marshal understands.
    pub(super) fn new(wrapped: &'a WrappedCompiler) -> Option<Self> {
        let settings = Settings::inherited()?;
        std::env::var_os(CRATE_VARIABLE)?;
        let call = RustcCall::parse(wrapped.compiler, wrapped.args, std::env::current_dir().ok()?)?;
        let folders = Folders::find(&call.out_dir, call.values("--target").next())?;
        Some(Self {
            wrapped,
            package: std::env::var("CARGO_PKG_NAME").ok()?,
            toolchain: Toolchain::of(&call.rustc, &folders)?,
            reachable: Reachable::from_call(&call, &folders),
            call,
            folders,
            settings,
        })
    }

    pub(super) fn key(&self) -> Option<Digest> {
        let Self { call, folders, .. } = self;
        let toolchain = self.toolchain.digest().to_string();
        let mut words = vec![KEY_VERSION, &toolchain, call.cwd.to_str()?, call.source.to_str()?];
        for program in self.programs() {
            words.push(program.to_str()?);
        }
        words.extend(call.options_for_key());
        // A home folder may be shared by machines with different processors.
        let is_native = call.codegen("target-cpu").any(|cpu| cpu == "native");
        let machine = if is_native { nix::sys::utsname::uname().ok() } else { None };
        words.extend(machine.as_ref().and_then(|machine| machine.nodename().to_str()));
        let portable: Vec<_> = words.iter().map(|word| folders.portable(word)).collect();
        Some(Digest::from_parts(portable.iter().map(|word| word.as_str().as_bytes())))
    }

    /// Returns the programs that the call goes through, ending with the compiler.
    pub(super) fn programs(&self) -> impl Iterator<Item = &Path> {
        let wrappers = [self.wrapped.users_wrapper().map(Path::new), self.call.workspace_wrapper.as_deref()];
        wrappers.into_iter().flatten().chain([self.call.rustc.as_path()])
    }

    pub(super) fn compiler_call(&self) -> CompilerCall {
        // A cache of the user's might answer from what it has stored.
        let programs = self.programs().skip(usize::from(self.has_users_cache())).map(Path::as_os_str);
        let words = programs.chain(self.call.arguments_without_outputs()).map(OsStr::to_owned).collect();
        CompilerCall { message_format: self.call.message_format(), words }
    }

    pub(super) fn check_is_reusable(&self) -> Result<(), Miss> {
        let Self { call, toolchain, .. } = self;
        let is_host_tool = call.is_macro() || call.is_build_script();
        let target = call.values("--target").next();
        if self.settings.excepts(&self.package, &self.folders) {
            Err(Miss::Excepted)
        } else if let Some(option) = call.unsupported_option() {
            Err(Miss::Option(option))
        } else if remap::splits_debug_info(call, toolchain) && !is_host_tool {
            Err(Miss::Option("-Csplit-debuginfo".to_owned()))
        } else if call.links() && !is_host_tool && !toolchain.makes_elf(target) {
            // Other linkers write more files than the compiler announces.
            Err(Miss::Option(format!("--target={}", target.unwrap_or(toolchain.host()))))
        } else {
            Ok(())
        }
    }

    /// Whether the call goes through a program that may change it according to any variable.
    pub(super) fn has_unknown_program(&self) -> bool {
        let is_cache = self.wrapped.users_wrapper().is_none() || self.has_users_cache();
        let is_plain = self.call.workspace_wrapper.is_none() || declared_inputs::is_clippy(&self.call);
        !(is_cache && is_plain && self.toolchain.is_standard)
    }

    fn has_users_cache(&self) -> bool {
        self.wrapped.has_server()
            || self.wrapped.users_wrapper().is_some_and(|wrapper| Path::new(wrapper).ends_with("kache"))
    }
}
