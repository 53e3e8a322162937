//! A warm start from end to end. Whatever goes wrong in it leaves an ordinary cold build.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::copy::Route;
use super::layout::count_libraries;
use super::own_folder::{Holdings, OwnFolder, claim_in};
use super::sibling::{Sibling, WantedUnits};
use super::siblings::BuildSite;
use super::trial::Trial;
use super::unit::{FinishedUnit, UnitKind};
use crate::model::{Blocked, Party, Ticket, TicketId, WarmWait};
use crate::pace::compilers::PaceLook;
use crate::policy::warm_start::{self as policy, Offer, Pulse};
use crate::project::cargo_build::{CargoBuild, CompileDepth};
use crate::project::lock_file::{LockFile, same_name};
use crate::project::{Invocation, WarmStart};
use crate::queue::Queue;
use crate::queue::board::{Board, OwnNote, WARM_FOLDER};
use crate::sys::files::{free_disk, with_tilde};
use crate::sys::lock::Lock;
use crate::sys::{Clocks, Moment};

const LOOK: Duration = Duration::from_millis(100);
/// Past this its holder is stopped, and two builds of the same crates beat one that hangs.
const LOCK_TIMEOUT: Duration = Duration::from_secs(2);
/// Vetting a sibling reads all that it has, so few are compared that closely.
const MOST_VETTED: usize = 3;

#[derive(Serialize, Deserialize)]
pub(crate) struct WarmTerms {
    pub(crate) planned: WarmStart,
    pub(crate) max_wait: Option<Duration>,
    pub(crate) is_quiet: bool,
}

pub(crate) enum WarmNews<'a> {
    /// What cargo said in the trial, or would say now.
    OfCargo {
        verb: &'a str,
        rest: &'a str,
    },
    Took {
        crates: usize,
        bytes: u64,
        from: &'a Path,
        baked: &'a BTreeSet<String>,
    },
    DiskIsShort {
        needed: u64,
        free: u64,
        from: &'a Path,
    },
}

struct WarmUp<'a> {
    terms: &'a WarmTerms,
    queue: &'a Queue,
    folder: OwnFolder<'a>,
    /// Those that this process is inside, nearest first.
    runs: Vec<TicketId>,
    wanted: WantedUnits,
    holdings: Holdings,
    siblings: Vec<Sibling>,
}

/// None if it was given up.
pub(crate) fn warm_up(
    terms: &WarmTerms,
    invocation: &Invocation,
    tell: &mut dyn FnMut(WarmNews),
) -> Option<()> {
    let (build, queue) = (CargoBuild::of(invocation)?, Queue::open().ok()?);
    let site = BuildSite::of(&build)?;
    site.point_to_folder();
    let (siblings, folder) = (site.siblings(invocation), OwnFolder { path: &site.folder, build: &build });
    if !is_cold(&site, &siblings, &build) {
        return folder.mark().ok();
    }
    let trial = Trial::run(&build, &mut |verb, rest| tell(WarmNews::OfCargo { verb, rest }))?;
    let Some(wanted) = wanted(trial, &site, &build, &terms.planned.except) else { return folder.mark().ok() };
    let holdings = folder.holdings(&wanted.units);
    let siblings = siblings.into_iter().map(|site| Sibling::new(site, &wanted, &holdings)).collect();
    let mut warm_up =
        WarmUp { terms, queue: &queue, folder, runs: queue.ancestor_ids(), wanted, holdings, siblings };
    warm_up.wait_and_claim()?;
    warm_up.take(tell)?;
    warm_up.folder.claim(warm_up.runs.first().copied()).and_then(|()| warm_up.folder.mark()).ok()
}

fn is_cold(site: &BuildSite, siblings: &[BuildSite], build: &CargoBuild) -> bool {
    let own = count_libraries(&site.folder, build, build.depth);
    let counts = |site: &BuildSite| {
        [CompileDepth::Check, CompileDepth::Build].map(|depth| count_libraries(&site.folder, build, depth))
    };
    std::iter::once(site).chain(siblings).flat_map(counts).any(|other| policy::is_cold(own, other))
}

/// None if there is nothing that it could take.
fn wanted(trial: Trial, site: &BuildSite, build: &CargoBuild, except: &[String]) -> Option<WantedUnits> {
    // The trial has brought the lock file up to date.
    let lock = LockFile::of(&site.workspace)?;
    let excepted = lock.names().filter(|locked| except.iter().any(|name| same_name(name, locked)));
    let mut left_out = build.patched(&site.workspace);
    left_out.extend(lock.local().chain(lock.replaced()).chain(excepted).map(str::to_owned));
    let shared: BTreeSet<&str> = lock.names().filter(|name| !left_out.contains(*name)).collect();
    let Trial { mut units, compiler } = trial;
    units.retain(|id| shared.contains(id.package.as_str()));
    units.first()?;
    Some(WantedUnits { units, left_out, lock, compiler, cargo_home: build.cargo_home()? })
}

impl WarmUp<'_> {
    /// Returns when no sibling is worth waiting for, and then shows siblings that this one builds.
    fn wait_and_claim(&mut self) -> Option<()> {
        let (began, mut note) = (Moment::now(), None::<OwnNote<WarmWait>>);
        self.siblings.iter_mut().for_each(|sibling| sibling.refresh(&self.wanted));
        loop {
            // Of several that start together, one claims the build before the next one looks.
            let lock = Lock::take(self.queue.folder(), &format!("{WARM_FOLDER}/lock"), LOCK_TIMEOUT);
            let may_wait = self.terms.max_wait.is_none_or(|limit| began.elapsed() < limit);
            let Some((index, blocked)) = may_wait.then(|| self.sibling_to_await()).flatten() else {
                return self
                    .folder
                    .plan(&self.wanted.units)
                    .and_then(|()| self.folder.claim(self.runs.first().copied()))
                    .ok();
            };
            drop(lock);
            let wait = WarmWait { runs: self.runs.clone(), blocked };
            match &note {
                Some(note) => note.rewrite(&wait),
                None => note = Board::of_warm_waits(self.queue.folder()).post(&wait),
            }
            self.siblings[index].vet(&mut self.wanted);
            std::thread::sleep(LOOK);
        }
    }

    fn sibling_to_await(&mut self) -> Option<(usize, Blocked)> {
        let (holders, look) = (self.queue.holders().unwrap_or_default(), PaceLook::take(self.queue.folder()));
        let (mut offers, mut builders) = (Vec::new(), Vec::<Option<&Ticket>>::new());
        for sibling in &mut self.siblings {
            // Asked first, so that nothing is missed that it finishes just before it ends.
            let has_cargo_at_work = sibling.has_cargo_at_work(self.folder.build.profile());
            sibling.refresh(&self.wanted);
            let claim =
                claim_in(&sibling.site.folder, self.folder.build).filter(|(run, _)| !self.runs.contains(run));
            let builder = claim.and_then(|(run, _)| holders.iter().find(|holder| holder.id() == run));
            let pulse = builder.map_or(Pulse::Unknown, |builder| {
                policy::pulse(&look.snapshot, builder.id(), self.runs.first().copied())
            });
            if pulse == Pulse::Working {
                sibling.last_sign_of_life = Moment::now();
            }
            let is_starting = builder.and(claim).is_some_and(|(_, age)| policy::is_starting(age));
            let prospect = sibling.prospect(&self.wanted, &self.holdings);
            offers.push(Offer {
                lacking: prospect.lacking,
                ready: prospect.ready,
                coming: prospect.coming.len(),
                is_compiling: has_cargo_at_work || is_starting,
                silence: sibling.last_sign_of_life.elapsed(),
                pulse,
            });
            builders.push(builder);
        }
        let index = policy::sibling_to_await(&offers)?;
        let (sibling, now) = (&self.siblings[index], Clocks::now());
        let party = builders[index].map_or_else(
            || {
                Party::unknown(
                    String::new(),
                    format!("cargo in {}", with_tilde(&sibling.site.worktree)),
                    now.wall,
                )
            },
            |builder| builder.party(None, now),
        );
        let coming = sibling.prospect(&self.wanted, &self.holdings).coming;
        let crates: BTreeSet<&String> = coming.iter().map(|id| &id.package).collect();
        Some((index, Blocked::being_compiled(crates.len(), party)))
    }

    fn take(&mut self, tell: &mut dyn FnMut(WarmNews)) -> Option<()> {
        let blocking =
            || tell(WarmNews::OfCargo { verb: "Blocking", rest: "waiting for file lock on build directory" });
        let _locks = self.folder.lock(&self.wanted.units, blocking).ok()?;
        self.holdings = self.folder.holdings(&self.wanted.units);
        self.siblings.iter_mut().for_each(|sibling| sibling.refresh(&self.wanted));
        let staging = self.folder.staging().ok()?;
        while let Some(sibling) = self.choose() {
            let (units, from) = (sibling.takeable(&self.holdings), sibling.site.worktree.as_path());
            let (bytes, times) = (
                units.iter().map(|unit| unit.bytes()).sum(),
                Vec::from_iter(units.iter().map(|unit| unit.build_time())),
            );
            if count_crates(&units) == 0
                || !policy::is_quicker_to_copy(bytes, &times, self.terms.planned.cpus)
            {
                continue;
            }
            let (needed, free) =
                (policy::room_to_copy(bytes, self.terms.planned.min_free_disk), free_disk(&staging)?);
            if free < needed {
                tell(WarmNews::DiskIsShort { needed, free, from });
                break;
            }
            let taken = copy_all(
                units,
                &Route { sibling: &sibling.site.folder, staging: &staging, own: self.folder.path },
            );
            let (crates, bytes) = (count_crates(&taken), taken.iter().map(|unit| unit.bytes()).sum());
            if crates > 0 {
                tell(WarmNews::Took { crates, bytes, from, baked: &sibling.baked() });
            }
            if !taken.is_empty() {
                break;
            }
            self.folder.staging().ok()?;
        }
        std::fs::remove_dir_all(staging).ok()
    }

    /// Takes the sibling that has the most off the list, vetted.
    fn choose(&mut self) -> Option<Sibling> {
        self.siblings.retain(Sibling::has_finished_some);
        for round in 0.. {
            let rank = |(_, sibling): &(usize, &Sibling)| {
                (sibling.prospect(&self.wanted, &self.holdings).ready, sibling.is_vetted())
            };
            let candidates = self
                .siblings
                .iter()
                .enumerate()
                .filter(|(_, sibling)| round < MOST_VETTED || sibling.is_vetted());
            let (best, _) = candidates.max_by_key(rank)?;
            if self.siblings[best].is_vetted() {
                return Some(self.siblings.remove(best));
            }
            self.siblings[best].vet(&mut self.wanted);
        }
        None
    }
}

/// Returns those that were copied. One that is lost takes with it all that was built on it.
fn copy_all<'a>(mut units: Vec<&'a FinishedUnit>, route: &Route) -> Vec<&'a FinishedUnit> {
    let mut lost = BTreeSet::new();
    units.retain(|unit| {
        let is_copied =
            !unit.fingerprint.built_on.iter().any(|below| lost.contains(below)) && route.copy(unit).is_ok();
        lost.extend((!is_copied).then_some(unit.fingerprint.hash));
        is_copied
    });
    units
}

fn count_crates(units: &[&FinishedUnit]) -> usize {
    let libraries = units.iter().filter(|unit| unit.fingerprint.kind == UnitKind::Library);
    libraries.map(|unit| &unit.id.package).collect::<BTreeSet<_>>().len()
}
