//! What one other worktree has, and is about to have, of the units that a build wants.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::baked::SiblingPaths;
use super::layout::{FolderListing, UnitId};
use super::own_folder::{BuildClaim, Holdings};
use super::siblings::BuildSite;
use super::unit::{Fingerprint, FinishedUnit, UnitKind};
use super::variables::CargoVariables;
use super::vetting::{Flaw, Vetting};
use crate::model::Digest;
use crate::policy::warm_start::{self, BuiltUnit, Reusability};
use crate::sys::lock::is_locked;
use crate::tools::cargo::build::CargoBuild;
use crate::tools::cargo::build_dir::CARGO_LOCK_FILES;
use crate::tools::cargo::lock_file::LockFile;

/// What a build would take from any sibling.
pub(super) struct WantedUnits {
    /// Those of registry and git packages that are neither patched nor excepted.
    pub(super) units: BTreeSet<UnitId>,
    /// The other packages, and those that have proved to be baked.
    pub(super) left_out: BTreeSet<String>,
    pub(super) lock: LockFile,
    pub(super) compiler: Option<String>,
    pub(super) wrapper: Option<Digest>,
    pub(super) variables: CargoVariables,
    pub(super) cargo_home: PathBuf,
}

pub(super) struct Sibling {
    pub(super) site: BuildSite,
    /// Packages that it has built differently from this worktree.
    differing: BTreeSet<String>,
    /// With its age.
    pub(super) claim: Option<(BuildClaim, Duration)>,
    /// Some cargo there has begun on these, though perhaps long ago.
    planned: BTreeSet<UnitId>,
    finished: BTreeMap<UnitId, Fingerprint>,
    /// Vetting reads every file, so it is kept for the sibling that is chosen.
    vetted: BTreeMap<UnitId, Result<FinishedUnit, Flaw>>,
    build_times: Vec<Duration>,
    former_folders: Vec<PathBuf>,
    pub(super) last_sign_of_life: SystemTime,
}

/// Of the units that a build lacks, those that are not built on a package that it cannot take.
pub(super) struct SiblingProspect<'a> {
    pub(super) lacking: usize,
    pub(super) ready: usize,
    /// Those that it has not finished, and may yet.
    pub(super) unfinished: Vec<&'a UnitId>,
}

impl Sibling {
    pub(super) fn new(site: BuildSite, wanted: &WantedUnits, own: &Holdings) -> Self {
        let theirs = LockFile::read(&site.workspace);
        let moved_on = theirs.iter().flat_map(|theirs| wanted.lock.at_other_commits(theirs));
        let built_apart = built_apart(&site.folder, own).map(|id| id.package.as_str());
        let differing = moved_on.chain(built_apart).map(str::to_owned).collect();
        let (planned, finished, vetted, build_times, former_folders) = Default::default();
        Self {
            site,
            differing,
            claim: None,
            planned,
            finished,
            vetted,
            build_times,
            former_folders,
            last_sign_of_life: SystemTime::UNIX_EPOCH,
        }
    }

    /// Looks at the units that were not finished the last time.
    pub(super) fn refresh(&mut self, wanted: &WantedUnits, build: &CargoBuild) {
        let folder = &self.site.folder;
        self.claim = BuildClaim::read(folder, build);
        if !folder.exists() || !self.is_wrapped_alike(wanted) {
            (self.planned, self.finished, self.vetted) = Default::default();
            return;
        }
        for id in &wanted.units {
            let place = Some(folder.join(id.fingerprint())).filter(|_| !self.finished.contains_key(id));
            let Some(changed) = place.and_then(|place| place.metadata().ok()?.modified().ok()) else {
                continue;
            };
            self.last_sign_of_life = self.last_sign_of_life.max(changed);
            self.planned.insert(id.clone());
            self.finished.extend(Fingerprint::read(folder, id).map(|fingerprint| (id.clone(), fingerprint)));
        }
    }

    pub(super) fn has_cargo_at_work(&self, profile: &str) -> bool {
        let is_held =
            |name| File::open(self.site.folder.join(profile).join(name)).and_then(|file| is_locked(&file));
        CARGO_LOCK_FILES.into_iter().any(|name| is_held(name).unwrap_or(false))
    }

    pub(super) fn prospect<'a>(&self, wanted: &'a WantedUnits, own: &Holdings) -> SiblingProspect<'a> {
        let flawed = self
            .flaws()
            .filter(|(id, _)| self.finished[id].kind != UnitKind::Other)
            .map(|(id, _)| &id.package);
        let unusable = wanted.left_out.iter().chain(&self.differing).chain(flawed).cloned().collect();
        let unusable = wanted.lock.with_dependents(unusable);
        let is_lacking = |id: &&UnitId| !own.units.contains_key(id) && !unusable.contains(&id.package);
        // The rest of what it builds will have the same flaw.
        let is_set_up_alike = self.is_wrapped_alike(wanted)
            && !self.flaws().any(|(_, flaw)| matches!(flaw, Flaw::OtherCompiler | Flaw::OtherSources));
        let unfinished = wanted.units.iter().filter(|id| is_set_up_alike && !self.finished.contains_key(id));
        SiblingProspect {
            lacking: wanted.units.iter().filter(is_lacking).count(),
            ready: self.finished.keys().filter(is_lacking).count(),
            unfinished: unfinished.filter(is_lacking).collect(),
        }
    }

    pub(super) fn has_planned(&self, id: &UnitId) -> bool {
        self.planned.contains(id)
    }

    pub(super) fn has_finished_some(&self) -> bool {
        !self.finished.is_empty()
    }

    fn is_wrapped_alike(&self, wanted: &WantedUnits) -> bool {
        self.claim.as_ref().map_or(self.site.wrapper, |(claim, _)| claim.wrapper) == wanted.wrapper
    }

    pub(super) fn is_vetted(&self) -> bool {
        self.vetted.len() == self.finished.len()
    }

    /// Vets the units that have been finished since the last time.
    pub(super) fn vet(&mut self, wanted: &mut WantedUnits) {
        let (folder, mut listing) = (&self.site.folder, FolderListing::of(&self.site.folder));
        let new: Vec<_> = self.finished.iter().filter(|(id, _)| !self.vetted.contains_key(id)).collect();
        for former in new.iter().filter_map(|(id, _)| former_folder(folder, id)) {
            if former != *folder && !self.former_folders.contains(&former) {
                self.former_folders.push(former);
            }
        }
        let paths = SiblingPaths {
            worktree: &self.site.worktree,
            folder,
            former_folders: &self.former_folders,
            cargo_home: &wanted.cargo_home,
        };
        let vetting = Vetting {
            paths,
            lock: &wanted.lock,
            compiler: wanted.compiler.as_deref(),
            variables: &wanted.variables,
        };
        let read = |(id, fingerprint): (&UnitId, &Fingerprint)| {
            (id.clone(), FinishedUnit::read(&mut listing, id, fingerprint.clone()))
        };
        let units: Vec<_> = new.into_iter().map(read).collect();
        self.build_times.extend(units.iter().filter_map(|(_, unit)| Some(unit.as_ref()?.build_time())));
        for (id, unit) in units {
            // One that costs more to copy than all of them took to build is not even read.
            let unit = unit.filter(|unit| warm_start::is_quicker_to_copy(unit.bytes(), &self.build_times, 1));
            self.vetted
                .insert(id, unit.ok_or(Flaw::Doubtful).and_then(|unit| vetting.vet(&unit).map(|()| unit)));
        }
        wanted.left_out.extend(self.baked());
    }

    pub(super) fn baked(&self) -> BTreeSet<String> {
        self.flaws().filter(|(_, flaw)| *flaw == Flaw::Baked).map(|(id, _)| id.package.clone()).collect()
    }

    /// Of those that are vetted. Each comes after all that it was built on.
    pub(super) fn takeable(&self, own: &Holdings) -> Vec<&FinishedUnit> {
        let other_compilers = self.flaws().filter(|(_, flaw)| *flaw == Flaw::OtherCompiler);
        let other_compilers: BTreeSet<u64> =
            other_compilers.map(|(id, _)| self.finished[id].compiler).collect();
        let built_apart: BTreeSet<&UnitId> = built_apart(&self.site.folder, own).collect();
        let stocked = |fingerprint: &Fingerprint, fitness| BuiltUnit {
            fingerprint: fingerprint.hash,
            built_on: fingerprint.built_on.clone(),
            fitness,
        };
        let (mut units, mut stock) = (Vec::new(), Vec::new());
        for (id, fingerprint) in self.finished.iter().filter(|(id, _)| !own.units.contains_key(id)) {
            // What was built here on an earlier build of it would seem fresh beside an older one.
            let is_free =
                !own.built_on.contains(&fingerprint.hash) && !other_compilers.contains(&fingerprint.compiler);
            let unit = self.vetted.get(id).and_then(|vetted| vetted.as_ref().ok()).filter(|_| is_free);
            stock.push(stocked(
                fingerprint,
                if unit.is_some() { Reusability::Takeable } else { Reusability::Unfit },
            ));
            units.push(unit);
        }
        for (id, (fingerprint, _)) in &own.units {
            let is_as_vetted = self.finished.get(id) == Some(fingerprint) && !built_apart.contains(id);
            stock.push(stocked(
                fingerprint,
                if is_as_vetted { Reusability::AlreadyTaken } else { Reusability::Unfit },
            ));
        }
        warm_start::takeable(&stock).into_iter().filter_map(|index| *units.get(index)?).collect()
    }

    fn flaws(&self) -> impl Iterator<Item = (&UnitId, Flaw)> {
        self.vetted.iter().filter_map(|(id, vetted)| Some((id, *vetted.as_ref().err()?)))
    }
}

/// This worktree's units that are no copy of the sibling's.
fn built_apart<'a>(folder: &'a Path, own: &'a Holdings) -> impl Iterator<Item = &'a UnitId> {
    let mut listing = FolderListing::of(folder);
    let differs = move |(id, (_, unit)): (&'a UnitId, &(_, Option<FinishedUnit>))| {
        let theirs =
            Fingerprint::read(folder, id).and_then(|found| FinishedUnit::read(&mut listing, id, found));
        (!theirs.zip(unit.as_ref()).is_some_and(|(theirs, unit)| theirs.is_same_build(unit))).then_some(id)
    };
    own.units.iter().filter_map(differs)
}

/// The path that the build folder had when this run of a build script was made.
fn former_folder(folder: &Path, id: &UnitId) -> Option<PathBuf> {
    let script = id.script();
    let out = PathBuf::from(fs::read_to_string(folder.join(script.out_at_the_time)).ok()?);
    out.ancestors().nth(script.out.iter().count()).filter(|_| out.ends_with(&script.out)).map(Path::to_owned)
}
