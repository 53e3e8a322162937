//! A warm start from end to end. Whatever goes wrong in it leaves an ordinary cold build.

use std::collections::BTreeSet;

use super::attempt::{WarmNews, WarmTerms, WarmUp};
use super::layout::count_libraries;
use super::own_folder::OwnFolder;
use super::sibling::{Sibling, WantedUnits};
use super::siblings::BuildSite;
use super::trial::Trial;
use crate::policy::warm_start as policy;
use crate::queue::Queue;
use crate::tools::cargo::build::{CargoBuild, CompileDepth};
use crate::tools::cargo::lock_file::{LockFile, same_name};

/// None if it was given up.
pub(crate) fn warm_up(terms: &WarmTerms, build: &CargoBuild, tell: &mut dyn FnMut(WarmNews)) -> Option<()> {
    let queue = Queue::open().ok()?;
    let Some(site) = BuildSite::of(build) else {
        tracing::debug!("no warm start: `cargo metadata` failed, or the workspace is in no git worktree");
        return None;
    };
    site.point_to_folder();
    let (siblings, folder) =
        (site.siblings(build.command.invocation()), OwnFolder { path: &site.folder, build });
    if !is_cold(&site, &siblings, build) {
        tracing::debug!(folder = %site.folder.display(), "no warm start: the build folder is not cold");
        return folder.mark().ok();
    }
    let Some(trial) = Trial::run(build, &mut |verb, rest| tell(WarmNews::OfCargo { verb, rest })) else {
        tracing::debug!("no warm start: the trial run of cargo stopped before it reached a compiler");
        return None;
    };
    let Some(wanted) = wanted(trial, &site, build, &terms.planned.except) else {
        tracing::debug!("no warm start: the build needs no dependency that worktrees can share");
        return folder.mark().ok();
    };
    tracing::debug!(
        units = wanted.units.len(),
        build_folders = siblings.len(),
        "the build is cold, so other worktrees are searched"
    );
    let holdings = folder.holdings(&wanted.units);
    let siblings = siblings.into_iter().map(|site| Sibling::new(site, &wanted, &holdings)).collect();
    let runs = queue.ancestor_ids();
    let ticket = queue.holders_among(runs.get(..1).unwrap_or_default()).ok()?.pop();
    let mut warm_up =
        WarmUp { cpus: terms.planned.cpus, queue: &queue, folder, runs, ticket, wanted, holdings, siblings };
    warm_up.wait_and_claim().ok()?;
    warm_up.take(tell)?;
    // The claim is renewed, since the copy may have taken long.
    warm_up.claim().and_then(|()| warm_up.folder.mark()).ok()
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
    let lock = LockFile::read(&site.workspace)?;
    let excepted = lock.names().filter(|locked| except.iter().any(|name| same_name(name, locked)));
    let mut left_out = build.patched_packages(&site.workspace);
    left_out.extend(lock.local().chain(lock.replaced()).chain(excepted).map(str::to_owned));
    let shared: BTreeSet<&str> = lock.names().filter(|name| !left_out.contains(*name)).collect();
    let Trial { mut units, compiler, variables } = trial;
    units.retain(|id| shared.contains(id.package.as_str()));
    units.first()?;
    Some(WantedUnits {
        units,
        left_out,
        lock,
        compiler,
        wrapper: site.wrapper,
        variables,
        cargo_home: build.cargo_home()?,
    })
}
