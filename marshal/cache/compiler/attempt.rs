//! Runs the compiler, with placeholders for the worktree's folders and a watch on its macros.

use std::path::{Path, PathBuf};

use super::context::CompileContext;
use super::dep_info::DepInfo;
use super::macro_watcher::MacroWatcher;
use super::messages::MessageRelay;
use super::remap::{self, Remap};
use super::sources::SourceFacts;
use crate::cache::capture::{self, Captured};
use crate::cache::hook::Hook;
use crate::cache::store::Claim;
use crate::model::{Problem, Result};
use crate::pace::compiler_permit::CompilerPermit;

/// One run of the compiler, and what was learned from it.
pub(super) struct Attempt<'a> {
    pub(super) captured: Captured,
    pub(super) relay: MessageRelay<'a>,
    pub(super) watcher: MacroWatcher<'a>,
    /// Whether an output may have paths that cannot be seen.
    pub(super) hides_paths: bool,
}

/// Whether a compile's result may go into the store. If not, nothing has to be learned about it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Storing {
    Possible,
    RuledOut,
}

/// Runs the compiler, and a second time in the rare case that the placeholders prove to change the program.
pub(super) fn compile<'a>(
    context: &'a CompileContext,
    permit: Option<CompilerPermit>,
    claim: &mut Option<Claim>,
    storing: Storing,
) -> Result<Attempt<'a>> {
    let CompileContext { call, folders, .. } = context;
    let mut remap = Remap::choose(call, &context.toolchain, folders);
    if let Ok(last) = DepInfo::read(&call.dep_info_path())
        && last.files().any(|file| file.is_absolute() && folders.contain(&file))
        && remap.would_change_program(&last, &SourceFacts::gather(&last, &call.cwd))
    {
        remap = remap.for_debug_info_only();
    }
    let first = run_once(context, remap, permit, claim, storing)?;
    if !first.relay.must_repeat {
        return Ok(first);
    }
    run_once(context, remap.for_debug_info_only(), context.wrapped.wait_for_permit(), claim, storing)
}

fn run_once<'a>(
    context: &'a CompileContext,
    remap: Remap<'a>,
    permit: Option<CompilerPermit>,
    claim: &mut Option<Claim>,
    storing: Storing,
) -> Result<Attempt<'a>> {
    let CompileContext { call, folders, wrapped, toolchain, reachable, .. } = context;
    let mut command = wrapped.command();
    command.args(remap.arguments());
    if storing == Storing::Possible
        && let Some(hook) = hook_file(context)
    {
        command.arg(format!("-Clink-arg={}", hook.display()));
    }
    let mut relay = MessageRelay::new(call, folders, remap, reachable);
    let mut watcher = MacroWatcher::new(call, toolchain, folders);
    let is_watched = storing == Storing::Possible && reachable.needs_watching() && !wrapped.has_server();
    let report = |usage| claim.iter_mut().for_each(|claim| claim.report(usage));
    let run = || {
        let watcher = if is_watched { Some(&mut watcher as _) } else { None };
        capture::run(command, watcher, |line| relay.relay(line))
    };
    let captured = wrapped.supervise(permit, report, |captured: &Captured| captured.exit, run)?;

    if !relay.must_repeat {
        captured.pass_on_stdout();
    }
    let cannot_finish =
        |output: &Path, cause| Problem::cannot("write the worktree's path into", output, cause);
    if let (Some(cause), Some(metadata)) = (relay.failure.take(), &relay.metadata) {
        return Err(cannot_finish(metadata, cause));
    }
    let mut hides_paths = remap::hides_paths(call, toolchain);
    for output in &relay.linked {
        hides_paths |= !remap.fill_in(output).map_err(|cause| cannot_finish(output, cause))?;
        relay.expanded.iter().for_each(|expanded| expanded.note.attach_to(output, folders));
    }
    Ok(Attempt { captured, relay, watcher, hides_paths })
}

/// A hook needs the GNU C library to be linked dynamically, and is of use only where a program can be watched.
fn hook_file(CompileContext { call, toolchain, folders, .. }: &CompileContext) -> Option<PathBuf> {
    let is_static = call.codegen("target-feature").any(|features| features.contains("+crt-static"));
    if !toolchain.host().ends_with("-linux-gnu") || is_static || !call.links() {
        return None;
    }
    let is_downloaded =
        ["registry", "git"].iter().any(|name| call.cwd.starts_with(folders.cargo_home.join(name)));
    let hook = if call.is_macro() {
        Hook::Macro
    } else if call.is_build_script() && is_downloaded {
        Hook::Script
    } else {
        return None;
    };
    hook.object_file(&toolchain.sysroot.join("bin/rustc"), folders)
}
