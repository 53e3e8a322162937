//! Waiting for a sibling that is compiling what this build lacks.

use std::collections::BTreeSet;
use std::io;
use std::time::{Duration, SystemTime};

use super::attempt::WarmUp;
use crate::model::{Clocks, Moment, Party, WaitReason, WarmWait};
use crate::pace::compilers::PaceReader;
use crate::policy::warm_start as policy;
use crate::policy::warm_start::{Offer, SiblingActivity};
use crate::queue::live_registry::{LiveRegistry, OwnEntry};
use crate::sys::StateEntry;
use crate::sys::files::with_tilde;
use crate::sys::lock::Lock;

const LOOK: Duration = Duration::from_millis(100);
/// Past this its holder is stopped, and two builds of the same crates beat one that hangs.
const LOCK_TIMEOUT: Duration = Duration::from_secs(2);

impl WarmUp<'_> {
    /// Returns when no sibling is worth waiting for, and the build is this one's.
    pub(super) fn wait_and_claim(&mut self) -> io::Result<()> {
        let (began, mut note) = (Moment::now(), None::<OwnEntry<WarmWait>>);
        let max_wait =
            self.ticket.as_ref().and_then(|ticket| ticket.owner.max_wait_ms).map(Duration::from_millis);
        // The first look is the long one, and needs no lock.
        self.refresh();
        loop {
            // Of several that start together, one claims the build before the next one looks.
            let lock = Lock::take(
                self.queue.folder(),
                &self.queue.folder().join(StateEntry::WarmStarts).join("lock"),
                LOCK_TIMEOUT,
            );
            let may_wait = max_wait.is_none_or(|limit| began.elapsed() < limit);
            let Some((index, blocked)) = may_wait.then(|| self.sibling_to_await()).flatten() else {
                return self.claim();
            };
            drop(lock);
            let wait = WarmWait { runs: self.runs.clone(), blocked };
            match &note {
                Some(note) => note.rewrite(&wait),
                None => note = LiveRegistry::warm_waits(self.queue.folder()).publish(&wait),
            }
            self.siblings[index].vet(&mut self.wanted);
            crate::sys::Backoff::fixed(LOOK).sleep();
        }
    }

    fn sibling_to_await(&mut self) -> Option<(usize, WaitReason)> {
        let (holders, look) =
            (self.queue.holders().unwrap_or_default(), PaceReader::read(self.queue.folder()));
        let (mut offers, mut awaited) = (Vec::new(), Vec::new());
        for sibling in &mut self.siblings {
            // Asked first, so that nothing is missed that it finishes just before it ends.
            let has_cargo_at_work = sibling.has_cargo_at_work(self.folder.build.profile());
            sibling.refresh(&self.wanted, self.folder.build);
            let run = sibling
                .claim
                .as_ref()
                .and_then(|(claim, _)| claim.run)
                .filter(|run| !self.runs.contains(run));
            let builder = holders.iter().find(|holder| Some(holder.id()) == run);
            let claim = sibling.claim.as_ref().filter(|_| builder.is_some());
            let prospect = sibling.prospect(&self.wanted, &self.holdings);
            let mut coming = prospect.unfinished;
            coming.retain(|id| {
                claim.map_or_else(|| sibling.has_planned(id), |(claim, _)| claim.units.contains(&id.hash))
            });

            let is_starting = claim.is_some_and(|(_, age)| policy::is_starting(*age));
            let pulse = builder.map_or(SiblingActivity::Unknown, |builder| {
                policy::pulse(&look.snapshot, builder.id(), self.runs.first().copied())
            });
            if pulse == SiblingActivity::Working || is_starting {
                sibling.last_sign_of_life = SystemTime::now();
            }
            offers.push(Offer {
                lacking: prospect.lacking,
                ready: prospect.ready,
                coming: coming.len(),
                is_compiling: has_cargo_at_work || is_starting,
                // A time that lies ahead says nothing.
                silence: sibling.last_sign_of_life.elapsed().unwrap_or(Duration::MAX),
                pulse,
            });
            awaited.push((builder, coming.iter().map(|id| &id.package).collect::<BTreeSet<_>>().len()));
        }
        let index = policy::sibling_to_await(&offers)?;
        let ((builder, crates), now) = (awaited[index], Clocks::now());
        let plain_cargo = || {
            let label = format!("cargo in {}", with_tilde(&self.siblings[index].site.worktree));
            Party::unknown(String::new(), label, now.wall)
        };
        let builders = vec![builder.map_or_else(plain_cargo, |builder| builder.party(None, now))];
        Some((index, WaitReason::AwaitingCrates { crates, builders }))
    }
}
