//! One compile with `warm-start` on, from the lookup to the stored result.

use std::io;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;

use serde::{Deserialize, Serialize};

use super::call::RustcCall;
use super::crate_note::{self, Reachable};
use super::dep_info::DepInfo;
use super::macro_watcher::MacroWatcher;
use super::messages::{Expanded, MessageRelay};
use super::remap::{self, Remap};
use super::sources::SourceFacts;
use super::toolchain::Toolchain;
use super::{declared_inputs, link_inputs};
use crate::cache::capture::{self, Captured};
use crate::cache::folders::Folders;
use crate::cache::inputs::{Input, InputReader, UnitInputs};
use crate::cache::memo::{self, Memo};
use crate::cache::miss::Miss;
use crate::cache::run_log::UnitName;
use crate::cache::script::hook;
use crate::cache::settings::Settings;
use crate::cache::store::{Entry, Messages, NewEntry, OutputFile, StoredEntry};
use crate::cache::unit::{Built, Lookup, Unit};
use crate::model::{Digest, Problem, Result};
use crate::pace::compiler_permit::CompilerPermit;
use crate::pace::wrapper::WrappedCompiler;
use crate::sys::git;
use crate::sys::process_info::CRATE_VARIABLE;

/// Raise this when a change to marshal makes earlier results unfit to reuse.
const KEY_VERSION: &str = "1";

struct Compile<'a> {
    wrapped: &'a WrappedCompiler<'a>,
    call: RustcCall,
    package: String,
    folders: Folders,
    settings: Settings,
    toolchain: Toolchain,
    reachable: Reachable,
}

/// One run of the compiler, and what was learned from it.
struct Attempt<'a> {
    captured: Captured,
    relay: MessageRelay<'a>,
    watcher: MacroWatcher<'a>,
    /// Whether an output may have paths that cannot be seen.
    hides_paths: bool,
}

/// The worktree and its commit when a crate was last built. It is kept with the crate's dep-info file.
#[derive(Serialize, Deserialize)]
struct BuiltAt(Digest);

impl Memo for BuiltAt {
    const TOPIC: &str = "commit";
}

/// Reuses the compile if `warm-start` is on and the store has it, and otherwise runs the compiler.
pub(crate) fn run(wrapped: &WrappedCompiler) -> Result<ExitStatus> {
    Compile::new(wrapped).and_then(|compile| compile.reuse_or_compile()).unwrap_or_else(|| wrapped.run())
}

impl<'a> Compile<'a> {
    fn new(wrapped: &'a WrappedCompiler) -> Option<Self> {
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

    fn reuse_or_compile(&self) -> Option<Result<ExitStatus>> {
        let Self { call, folders, wrapped, .. } = self;
        let name = UnitName {
            package: self.package.clone(),
            crate_name: Some(call.crate_name.clone()),
            is_test: call.has("--test"),
        };
        let reader = InputReader::new(folders, call.message_format());
        let mut unit = Unit::new(name, self.key()?, reader, folders, &self.settings)?;
        let likely_inputs =
            self.check_is_reusable().and_then(|()| declared_inputs::likely_inputs(call, folders));
        let give_up =
            |permit: Option<CompilerPermit>| permit.into_iter().for_each(|permit| permit.release(false));
        let permit = match &likely_inputs {
            Ok(inputs) => {
                match unit.reuse_or_claim(
                    inputs,
                    |stored| self.restore(stored),
                    || wrapped.wait_for_permit(),
                    give_up,
                ) {
                    Lookup::Reused => return Some(Ok(ExitStatus::default())),
                    Lookup::Build(permit) => permit,
                }
            }
            Err(_) => wrapped.wait_for_permit(),
        };

        let position = self.position();
        let is_edit =
            memo::recall(folders, &call.dep_info_path()).is_some_and(|BuiltAt(last)| last == position);
        let attempt = match self.compile(&mut unit, permit, likely_inputs.is_ok()) {
            Ok(attempt) => attempt,
            Err(problem) => return Some(Err(problem)),
        };
        memo::remember(folders, &call.dep_info_path(), BuiltAt(position));
        let status = attempt.captured.exit.status;
        unit.finish(likely_inputs.and_then(|_| {
            let built = status.success().then(|| self.result(&attempt, is_edit.then_some(position)));
            built.transpose()
        }));
        Some(Ok(status))
    }

    fn key(&self) -> Option<Digest> {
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
    fn programs(&self) -> impl Iterator<Item = &Path> {
        let wrappers = [self.wrapped.users_wrapper().map(Path::new), self.call.workspace_wrapper.as_deref()];
        wrappers.into_iter().flatten().chain([self.call.rustc.as_path()])
    }

    /// Returns a hash of the worktree and of where its `HEAD` is.
    fn position(&self) -> Digest {
        let head = git::head_position(self.folders.checkout.as_ref());
        Digest::from_parts([self.folders.identity().as_bytes(), &head])
    }

    fn check_is_reusable(&self) -> Result<(), Miss> {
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

    fn restore(&self, stored: &StoredEntry) -> io::Result<()> {
        let Self { call, folders, .. } = self;
        let messages = &stored.entry.messages;
        stored.restore(&call.out_dir, folders, call.workspace())?;
        let dep_info = DepInfo::from_portable(&messages.dep_info, folders);
        dep_info.write(&call.dep_info_path())?;
        memo::remember(folders, &call.dep_info_path(), BuiltAt(self.position()));
        let note = Expanded::new(dep_info, call, &self.reachable, folders).note;
        stored.entry.files.iter().for_each(|file| note.attach_to(&call.out_dir.join(&file.name), folders));
        messages.replay(folders);
        Ok(())
    }

    /// Runs the compiler, and a second time in the rare case that the placeholders prove to change the program.
    fn compile(
        &self,
        unit: &mut Unit,
        permit: Option<CompilerPermit>,
        may_store: bool,
    ) -> Result<Attempt<'_>> {
        let Self { call, folders, .. } = self;
        let mut remap = Remap::choose(call, &self.toolchain, folders);
        if let Ok(last) = DepInfo::read(&call.dep_info_path())
            && last.files().any(|file| file.is_absolute() && folders.contain(&file))
            && remap.would_change_program(&last, &SourceFacts::gather(&last, &call.cwd))
        {
            remap = remap.for_debug_info_only();
        }
        let attempt = self.attempt(unit, permit, remap, may_store)?;
        if !attempt.relay.must_repeat {
            return Ok(attempt);
        }
        self.attempt(unit, self.wrapped.wait_for_permit(), remap.for_debug_info_only(), may_store)
    }

    fn attempt<'s>(
        &'s self,
        unit: &mut Unit,
        permit: Option<CompilerPermit>,
        remap: Remap<'s>,
        may_store: bool,
    ) -> Result<Attempt<'s>> {
        let Self { call, folders, wrapped, .. } = self;
        let mut command = wrapped.command();
        command.args(remap.arguments());
        if may_store && let Some(hook) = self.script_hook() {
            command.arg(format!("-Clink-arg={}", hook.display()));
        }
        let mut relay = MessageRelay::new(call, folders, remap, &self.reachable);
        let mut watcher = MacroWatcher::new(call, &self.toolchain, folders);
        let is_watched = may_store && self.reachable.needs_watching() && !wrapped.has_server();
        let report = |usage| unit.claim.iter_mut().for_each(|claim| claim.report(usage));
        let captured = wrapped.supervise(
            permit,
            report,
            |captured: &Captured| captured.exit,
            || {
                capture::run(command, if is_watched { Some(&mut watcher) } else { None }, |line| {
                    relay.relay(line)
                })
            },
        )?;

        let cannot_finish =
            |output: &Path, cause| Problem::cannot("write the worktree's path into", output, cause);
        if let (Some(cause), Some(metadata)) = (relay.failure.take(), &relay.metadata) {
            return Err(cannot_finish(metadata, cause));
        }
        let mut hides_paths = remap::hides_paths(call, &self.toolchain);
        for output in &relay.linked {
            hides_paths |= !remap.fill_in(output).map_err(|cause| cannot_finish(output, cause))?;
            relay.expanded.iter().for_each(|expanded| expanded.note.attach_to(output, folders));
        }
        Ok(Attempt { captured, relay, watcher, hides_paths })
    }

    /// The hook needs the GNU C library to be linked dynamically, and is of use only where a script can be watched.
    fn script_hook(&self) -> Option<PathBuf> {
        let is_static = self.call.codegen("target-feature").any(|features| features.contains("+crt-static"));
        if self.call.is_build_script() && self.toolchain.host().ends_with("-linux-gnu") && !is_static {
            hook::object_file(&self.toolchain.sysroot.join("bin/rustc"), &self.folders)
        } else {
            None
        }
    }

    fn result(&self, attempt: &Attempt, edited_in: Option<Digest>) -> Result<Built, Miss> {
        let Self { call, folders, .. } = self;
        let Attempt { captured, relay, .. } = attempt;
        let wanted_links = if call.emits("link") { call.crate_types().count().max(1) } else { 0 };
        let has_outputs =
            relay.linked.len() >= wanted_links && relay.metadata.is_some() == call.emits("metadata");
        let Some(expanded) = relay.expanded.as_ref().filter(|_| has_outputs) else {
            return Err(Miss::NotStored("the compiler did not announce its outputs".to_owned()));
        };
        let mut inputs = self.inputs(attempt, expanded)?;
        let (stdout, stderr) = captured.portable_text(folders, &mut inputs)?;
        let messages = Messages { stdout, stderr, dep_info: expanded.dep_info.to_portable(folders) };
        let entry = Entry { cpu_ms: captured.cpu_ms(), edited_in, messages, ..Entry::default() };
        let outputs =
            relay.metadata.iter().chain(&relay.linked).map(|output| OutputFile::new(&call.out_dir, output));
        Ok(Built { inputs, result: NewEntry { entry, outputs: outputs.collect::<io::Result<_>>()? } })
    }

    fn inputs(
        &self,
        attempt: &Attempt,
        Expanded { dep_info, sources, .. }: &Expanded,
    ) -> Result<UnitInputs, Miss> {
        let Self { call, folders, reachable, .. } = self;
        let mut inputs = UnitInputs::default();
        declared_inputs::add_all(&mut inputs, call, dep_info, folders)?;
        self.programs().try_for_each(|program| inputs.add(Input::Program, program, folders))?;
        if self.has_unknown_program() || reachable.has_macro_with_getenv || reachable.is_incomplete {
            inputs.add_whole_environment();
        }
        if attempt.relay.has_warnings {
            inputs.named.insert(Input::MessageFormat);
        }

        let mut macros = reachable.unknown_macros.clone();
        let crates = if reachable.is_incomplete {
            let seen = attempt.watcher.crates_seen();
            macros.extend(
                seen.iter().filter(|file| file.extension().is_some_and(|found| found == "so")).cloned(),
            );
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
        if call.links() || (call.emits("link") && (call.has("-l") || sources.has_link_attribute)) {
            link_inputs::add_native_libraries(&mut inputs, call, folders)?;
        }
        if call.links() {
            link_inputs::add_linker(&mut inputs, call, folders)?;
        }

        // Bitcode packs its strings, so a path that a macro has put there cannot be found.
        let hides_macro_output =
            reachable.needs_watching() && call.is_on("linker-plugin-lto") && !call.links();
        let is_local = folders.contain(&call.cwd) || dep_info.files().any(|file| folders.contain(&file));
        inputs.uses_worktree_path =
            declared_inputs::keeps_path_variable(dep_info, sources, reachable, folders)
                || (is_local && (attempt.hides_paths || hides_macro_output));
        Ok(inputs)
    }

    /// Whether the call goes through a program that may change it according to any variable.
    fn has_unknown_program(&self) -> bool {
        let is_cache = self.wrapped.has_server()
            || self.wrapped.users_wrapper().is_none_or(|wrapper| Path::new(wrapper).ends_with("kache"));
        let is_plain = self.call.workspace_wrapper.is_none() || declared_inputs::is_clippy(&self.call);
        !(is_cache && is_plain && self.toolchain.is_standard)
    }
}
