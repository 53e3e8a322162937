//! One compile with `warm-start` on, from the lookup to the stored result.

use std::io;
use std::process::ExitStatus;

use serde::{Deserialize, Serialize};

use super::attempt::{self, Storing};
use super::context::CompileContext;
use super::dep_info::DepInfo;
use super::messages::Expanded;
use super::{declared_inputs, result};
use crate::cache::folders::Folders;
use crate::cache::inputs::InputReader;
use crate::cache::memo::{self, Memo};
use crate::cache::run_log::UnitName;
use crate::cache::store::StoredEntry;
use crate::cache::unit::{Lookup, Unit};
use crate::model::{Digest, Result};
use crate::pace::compiler_permit::CompilerPermit;
use crate::pace::wrapper::WrappedCompiler;
use crate::sys::git;

/// A hash of the worktree and of where its `HEAD` was when a crate was last built. It is kept with the crate's
/// dep-info file. A crate that is built again at the same place is being edited.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
struct BuiltAt(Digest);

impl Memo for BuiltAt {
    const TOPIC: &str = "commit";
}

impl BuiltAt {
    fn now(folders: &Folders) -> Self {
        let head = git::head_position(folders.checkout.as_ref());
        Self(Digest::from_parts([folders.identity().as_bytes(), &head]))
    }
}

/// Reuses the compile if `warm-start` is on and the store has it, and otherwise runs the compiler.
pub(crate) fn run(wrapped: &WrappedCompiler) -> Result<ExitStatus> {
    let Some(context) = CompileContext::new(wrapped) else { return wrapped.run() };
    match new_unit(&context) {
        Some(unit) => reuse_or_compile(&context, unit),
        None => wrapped.run(),
    }
}

fn new_unit<'a>(context: &'a CompileContext) -> Option<Unit<'a>> {
    let CompileContext { call, folders, package, settings, .. } = context;
    let name = UnitName {
        package: package.clone(),
        crate_name: Some(call.crate_name.clone()),
        is_test: call.has("--test"),
    };
    Unit::new(name, context.key()?, InputReader::new(folders, context.compiler_call()), folders, settings)
}

fn reuse_or_compile(context: &CompileContext, mut unit: Unit) -> Result<ExitStatus> {
    let CompileContext { call, folders, wrapped, .. } = context;
    let likely_inputs =
        context.check_is_reusable().and_then(|()| declared_inputs::likely_inputs(call, folders));
    let (permit, storing) = match &likely_inputs {
        Ok(inputs) => {
            let restore = |stored: &StoredEntry| restore(context, stored);
            let release =
                |permit: Option<CompilerPermit>| permit.into_iter().for_each(|permit| permit.release(false));
            match unit.reuse_or_claim(inputs, restore, || wrapped.wait_for_permit(), release) {
                Lookup::Reused => return Ok(ExitStatus::default()),
                Lookup::Build(permit) => (permit, Storing::Possible),
            }
        }
        Err(_) => (wrapped.wait_for_permit(), Storing::RuledOut),
    };

    let built_at = BuiltAt::now(folders);
    let is_edit = memo::recall(folders, &call.dep_info_path()) == Some(built_at);
    let attempt = attempt::compile(context, permit, &mut unit.claim, storing)?;
    memo::remember(folders, &call.dep_info_path(), built_at);
    let status = attempt.captured.exit.status;
    unit.finish(match likely_inputs {
        Ok(_) if status.success() => {
            result::gather(context, &attempt, is_edit.then_some(built_at.0)).map(Some)
        }
        Ok(_) => Ok(None),
        Err(refusal) => Err(refusal),
    });
    Ok(status)
}

fn restore(context: &CompileContext, stored: &StoredEntry) -> io::Result<()> {
    let CompileContext { call, folders, .. } = context;
    let messages = &stored.entry.messages;
    stored.restore(&call.out_dir, folders, call.workspace())?;
    let dep_info = DepInfo::from_portable(&messages.dep_info, folders);
    dep_info.write(&call.dep_info_path())?;
    memo::remember(folders, &call.dep_info_path(), BuiltAt::now(folders));
    let note = Expanded::new(dep_info, call, &context.reachable, folders).note;
    stored.entry.files.iter().for_each(|file| note.attach_to(&call.out_dir.join(&file.name), folders));
    messages.replay(folders);
    Ok(())
}
