//! Puts together what the store needs of a compile that has passed: its outputs, its messages and all its inputs.

use std::io;
use std::path::PathBuf;

use super::attempt::Attempt;
use super::context::CompileContext;
use super::messages::Expanded;
use super::{crate_note, declared_inputs, link_inputs};
use crate::cache::inputs::{Input, UnitInputs};
use crate::cache::miss::Miss;
use crate::cache::store::{Entry, Messages, NewEntry, OutputFile};
use crate::cache::unit::Built;
use crate::model::Digest;

pub(super) fn gather(
    context: &CompileContext,
    attempt: &Attempt,
    edited_in: Option<Digest>,
) -> Result<Built, Miss> {
    let CompileContext { call, folders, .. } = context;
    let Attempt { captured, relay, .. } = attempt;
    let wanted_links = if call.emits("link") { call.crate_types().count().max(1) } else { 0 };
    let has_outputs =
        relay.linked.len() >= wanted_links && relay.metadata.is_some() == call.emits("metadata");
    let Some(expanded) = relay.expanded.as_ref().filter(|_| has_outputs) else {
        return Err(Miss::NotStored("the compiler did not announce its outputs".to_owned()));
    };
    let mut inputs = inputs(context, attempt, expanded)?;
    let (stdout, stderr) = captured.portable_text(folders, &mut inputs)?;
    let dep_info = expanded.dep_info.to_portable(folders);
    inputs.uses_worktree_path |= dep_info.iter().any(|line| folders.are_named_in(line.as_str()));
    let messages = Messages { stdout, stderr, dep_info };
    let entry = Entry { cpu_ms: captured.cpu_ms(), edited_in, messages, ..Entry::default() };
    let outputs =
        relay.metadata.iter().chain(&relay.linked).map(|output| OutputFile::new(&call.out_dir, output));
    Ok(Built { inputs, result: NewEntry { entry, outputs: outputs.collect::<io::Result<_>>()? } })
}

fn inputs(
    context: &CompileContext,
    attempt: &Attempt,
    Expanded { dep_info, sources, .. }: &Expanded,
) -> Result<UnitInputs, Miss> {
    let CompileContext { call, folders, reachable, .. } = context;
    let mut inputs = UnitInputs::default();
    declared_inputs::add_all(&mut inputs, call, dep_info, folders)?;
    context.programs().try_for_each(|program| inputs.add(Input::Program, program, folders))?;
    if context.has_unknown_program() {
        inputs.add_whole_environment();
    }
    if attempt.relay.has_warnings {
        inputs.named.insert(Input::MessageFormat);
    }

    let mut macros = reachable.unknown_macros.clone();
    let crates = if reachable.is_incomplete {
        let seen = attempt.watcher.crates_seen();
        macros
            .extend(seen.iter().filter(|file| file.extension().is_some_and(|found| found == "so")).cloned());
        seen
    } else {
        crate_note::crates_below(call, folders)?
    };
    if reachable.needs_watching() {
        attempt.watcher.add_to(&mut inputs, &macros)?;
    }
    for file in call.dependencies().chain(crates.iter().map(PathBuf::as_path)) {
        declared_inputs::add_crate(&mut inputs, file, call.links(), folders)?;
    }
    if call.links() || attempt.relay.linked.iter().any(|library| link_inputs::has_foreign_code(library)) {
        link_inputs::add_native_libraries(&mut inputs, call, folders)?;
    }
    if call.links() {
        link_inputs::add_linker(&mut inputs, call, folders)?;
    }

    // Bitcode packs its strings, so a path that a macro has put there cannot be found.
    let hides_macro_output = reachable.needs_watching() && call.is_on("linker-plugin-lto") && !call.links();
    let is_local = folders.contain(&call.cwd) || dep_info.files().any(|file| folders.contain(&file));
    inputs.uses_worktree_path = declared_inputs::keeps_path_variable(dep_info, sources, reachable, folders)
        || (is_local && (attempt.hides_paths || hides_macro_output));
    Ok(inputs)
}
