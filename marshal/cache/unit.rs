//! The course that every unit takes: look for its result, wait if another worktree is building it, and otherwise
//! build it and store the result.

use std::io;
use std::time::SystemTime;

use nix::libc;

use super::folders::Folders;
use super::inputs::{Input, InputReader, UnitInputs};
use super::miss::Miss;
use super::run_log::{self, UnitName, UnitOutcome};
use super::settings::Settings;
use super::store::{Claim, Entry, Mark, NewEntry, StoredEntry, Stores};
use crate::model::{Digest, Moment};
use crate::pace::wrapper::measure_children;
use crate::process::helper;

/// The result of an edit is stored in the background if it is larger than this or its macros must run again, so
/// that the edit is not slower.
const FOREGROUND_BYTES: u64 = 1 << 20;
const LOWEST_PRIORITY: libc::c_int = 19;

/// One compile of a crate, or one run of a build script.
pub(super) struct Unit<'a> {
    name: UnitName,
    /// A hash of all that is known before the unit runs, such as the compiler and its arguments.
    key: Digest,
    folders: &'a Folders,
    settings: &'a Settings,
    stores: Stores,
    reader: InputReader<'a>,
    pub(super) claim: Option<Claim>,
    /// Why the last lookup found nothing.
    miss: Miss,
    /// When the unit began to be built.
    began: SystemTime,
}

/// How a unit goes on after the lookup.
pub(super) enum Lookup<Turn> {
    Reused,
    /// The unit must be built, and has its turn to do so.
    Build(Turn),
}

/// What a unit that has been built leaves for the store.
pub(super) struct Built {
    pub(super) inputs: UnitInputs,
    /// The entry still lacks its inputs.
    pub(super) result: NewEntry,
}

impl<'a> Unit<'a> {
    /// Returns `None` if there is no place for a store.
    pub(super) fn new(
        name: UnitName,
        key: Digest,
        reader: InputReader<'a>,
        folders: &'a Folders,
        settings: &'a Settings,
    ) -> Option<Self> {
        let stores = Stores::open(folders)?;
        Some(Self {
            name,
            key,
            folders,
            settings,
            stores,
            reader,
            claim: None,
            miss: Miss::New,
            began: SystemTime::now(),
        })
    }

    pub(super) fn has_mark(&self, mark: Mark) -> bool {
        self.stores.own.has_mark(self.key, mark)
    }

    pub(super) fn set_mark(&self, mark: Mark, is_set: bool) {
        self.stores.own.set_mark(self.key, mark, is_set);
    }

    /// Has `restore` put a stored result in place, or else gets ready to build the unit.
    ///
    /// Worktrees wait for each other only if their `likely_inputs` are the same. A unit waits for its turn before it
    /// takes the claim, so that nobody waits for a unit that is itself held back.
    pub(super) fn reuse_or_claim<Turn>(
        &mut self,
        likely_inputs: &UnitInputs,
        restore: impl Fn(&StoredEntry) -> io::Result<()>,
        wait_for_turn: impl Fn() -> Turn,
        give_up_turn: impl Fn(Turn),
    ) -> Lookup<Turn> {
        if self.reuse(&restore) {
            return Lookup::Reused;
        }
        let digests: Vec<Digest> =
            likely_inputs.named.iter().filter_map(|input| self.reader.digest(input)).collect();
        let claim_id = Digest::from_parts([&self.key].into_iter().chain(&digests).map(Digest::as_bytes));
        let deadline = self.settings.max_wait.map(|limit| Moment::now() + limit);
        loop {
            let may_wait = !self.has_mark(Mark::Unshared)
                && !self.has_mark(Mark::Quick)
                && Claim::wait_while_taken(&self.stores, claim_id, deadline);
            if self.reuse(&restore) {
                return Lookup::Reused;
            }
            let turn = wait_for_turn();
            match Claim::try_take(&self.stores.own, claim_id) {
                Err(_) if may_wait => {
                    give_up_turn(turn);
                    continue;
                }
                taken => self.claim = taken.ok().flatten(),
            }
            if self.reuse(&restore) {
                give_up_turn(turn);
                return Lookup::Reused;
            }
            self.began = SystemTime::now();
            return Lookup::Build(turn);
        }
    }

    /// Stores the result if there is one, and logs why the unit was built.
    pub(super) fn finish(self, built: Result<Option<Built>, Miss>) {
        let (name, mut reason) = (self.name.clone(), self.miss.clone());
        match built {
            Ok(None) => {}
            Ok(Some(built)) => reason = self.store(built).err().unwrap_or(reason),
            Err(refusal) => {
                self.set_mark(Mark::Unshared, true);
                reason = refusal;
            }
        }
        run_log::append(&name, UnitOutcome::Built(reason));
    }

    fn reuse(&mut self, restore: impl Fn(&StoredEntry) -> io::Result<()>) -> bool {
        let stores: Vec<_> = self.stores.all().cloned().collect();
        let key = self.key;
        let mut closest = 0;
        for stored in stores.iter().flat_map(|store| StoredEntry::of_unit(store, key)) {
            let (matched, miss) = match self.compare(&stored.entry) {
                Ok(()) if restore(&stored).is_ok() => {
                    run_log::append(&self.name, UnitOutcome::Reused { cpu_ms: stored.entry.cpu_ms });
                    return true;
                }
                Ok(()) => (usize::MAX, Miss::Damaged),
                Err(difference) => difference,
            };
            if matched >= closest {
                (closest, self.miss) = (matched.saturating_add(1), miss);
            }
        }
        false
    }

    /// A difference comes with the number of inputs that matched before it. The result that comes closest gives the
    /// best reason for the miss.
    fn compare(&mut self, entry: &Entry) -> Result<(), (usize, Miss)> {
        let is_for_another = entry.only_for.is_some_and(|worktree| worktree != self.folders.identity());
        let own_count = entry.inputs.partition_point(|(input, _)| !input.is_built());
        self.compare_inputs(&entry.inputs[..own_count])?;
        if entry.has_whole_environment
            && let Some(added) = self.reader.added_variable(&entry.inputs)
        {
            return Err((own_count, added.miss(self.folders)));
        }
        let cheap_count = entry.inputs.partition_point(|(input, _)| *input != Input::Expansion);
        self.compare_inputs(&entry.inputs[..cheap_count])?;
        if is_for_another { Err((cheap_count, Miss::EmbedsPath)) } else { self.compare_inputs(&entry.inputs) }
    }

    fn compare_inputs(&mut self, inputs: &[(Input, Digest)]) -> Result<(), (usize, Miss)> {
        match inputs.iter().position(|(input, digest)| self.reader.digest(input) != Some(*digest)) {
            Some(index) => Err((index, inputs[index].0.miss(self.folders))),
            None => Ok(()),
        }
    }

    fn store(mut self, Built { inputs, mut result }: Built) -> Result<(), Miss> {
        result.entry.has_whole_environment = inputs.has_whole_environment;
        if inputs.uses_worktree_path {
            result.entry.only_for = Some(self.folders.identity());
        }
        let is_slow = result.bytes() > FOREGROUND_BYTES || inputs.named.contains(&Input::Expansion);
        // The user may change a source as soon as the build has ended, so those are read first.
        let (built, sources): (Vec<_>, Vec<_>) = inputs.named.into_iter().partition(Input::is_built);
        self.add_inputs(&mut result.entry, sources)?;
        let is_in_background = result.entry.edited_in.is_some() && is_slow;
        if is_in_background && self.leave_to_background()? == Side::Foreground {
            return Ok(());
        }
        let mut claim = self.claim.take();
        let report = |usage| claim.iter_mut().for_each(|claim| claim.report(usage));
        let (is_shared, _) = measure_children(report, || self.write(result, built));
        self.set_mark(Mark::Unshared, is_shared != Ok(true) || self.miss == Miss::MacroOutput);
        drop(claim);
        if is_in_background {
            std::process::exit(0);
        }
        is_shared.map(drop)
    }

    /// Adds the `built` inputs to a result that has its sources, and writes it into the store. Returns whether other
    /// worktrees can use it.
    fn write(&self, mut result: NewEntry, built: Vec<Input>) -> Result<bool, Miss> {
        let (source_count, is_expanded) = (result.entry.inputs.len(), built.contains(&Input::Expansion));
        self.add_inputs(&mut result.entry, built)?;
        // The macros have just run again, and must have seen the same sources.
        if is_expanded {
            for (source, _) in &result.entry.inputs[..source_count] {
                self.reader.confirm(source, self.began)?;
            }
        }
        Ok(result.write(&self.stores.own, self.key, self.settings.max_bytes, self.folders)?)
    }

    fn add_inputs(&self, entry: &mut Entry, inputs: Vec<Input>) -> Result<(), Miss> {
        for input in inputs {
            let (digest, names_worktree) = self.reader.confirm(&input, self.began)?;
            // A path that is written out in an input would lead to this worktree from any other.
            if names_worktree {
                entry.only_for = Some(self.folders.identity());
            }
            entry.inputs.push((input, digest));
        }
        Ok(())
    }

    /// Forks a process that takes over the claim, and holds nothing that cargo or the run would wait for.
    fn leave_to_background(&mut self) -> io::Result<Side> {
        // SAFETY: every thread that the unit started has been joined.
        if unsafe { helper::fork_orphan() }?.is_some() {
            // Dropping the claim would remove its file.
            std::mem::forget(self.claim.take());
            return Ok(Side::Foreground);
        }
        let _ = nix::unistd::setsid();
        helper::silence_stdio();
        helper::close_inherited_descriptors(self.claim.as_ref().map(Claim::descriptor));
        // SAFETY: the call takes only numbers.
        unsafe { libc::setpriority(libc::PRIO_PROCESS, 0, LOWEST_PRIORITY) };
        Ok(Side::Background)
    }
}

/// Which of the two processes this is after a fork.
#[derive(PartialEq, Eq)]
enum Side {
    Foreground,
    Background,
}
