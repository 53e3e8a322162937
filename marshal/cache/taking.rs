//! Choosing the sibling that has the most, and copying its units.

use std::collections::BTreeSet;

use super::attempt::{WarmNews, WarmUp};
use super::copy::Route;
use super::sibling::Sibling;
use super::unit::{FinishedUnit, UnitKind};
use crate::policy::warm_start as policy;
use crate::sys::files::free_disk;

/// Vetting a sibling reads all that it has, so few are compared that closely.
const MOST_VETTED: usize = 3;

impl WarmUp<'_> {
    pub(super) fn take(&mut self, tell: &mut dyn FnMut(WarmNews)) -> Option<()> {
        let blocking =
            || tell(WarmNews::OfCargo { verb: "Blocking", rest: "waiting for file lock on build directory" });
        let _locks = self.folder.lock(&self.wanted.units, blocking).ok()?;
        self.holdings = self.folder.holdings(&self.wanted.units);
        self.refresh();
        let needs = self.ticket.iter().flat_map(|ticket| &ticket.shape.needs);
        let min_free = needs.filter_map(|need| need.limits.min_free.disk).max();
        let staging = self.folder.staging().ok()?;
        while let Some(sibling) = self.choose() {
            let (units, from) = (sibling.takeable(&self.holdings), sibling.site.worktree.as_path());
            let bytes = units.iter().map(|unit| unit.bytes()).sum();
            let build_times = Vec::from_iter(units.iter().map(|unit| unit.build_time()));
            if count_crates(&units) == 0 || !policy::is_quicker_to_copy(bytes, &build_times, self.cpus) {
                let crates = count_crates(&units);
                tracing::debug!(worktree = %from.display(), crates, bytes, "copying would save no time");
                continue;
            }
            let (needed, free) = (policy::room_to_copy(bytes, min_free), free_disk(&staging)?);
            if free < needed {
                tell(WarmNews::DiskIsShort { needed, free, from });
                break;
            }
            let route = Route { sibling: &sibling.site.folder, staging: &staging, own: self.folder.path };
            let taken = copy_all(units, &route);
            let (crates, bytes) = (count_crates(&taken), taken.iter().map(|unit| unit.bytes()).sum());
            tracing::debug!(worktree = %from.display(), crates, bytes, "copied compiled crates");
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
