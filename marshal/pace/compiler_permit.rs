//! One compiler's wait for a lane, and its hold on it.

use nix::poll::poll;

use super::compilers::{self, PaceReader};
use crate::model::{CompileKind, Compiler, Moment, TicketId, Usage};
use crate::policy::{self, Heartbeat};
use crate::queue::inherited_ancestors;
use crate::queue::live_registry::{LiveRegistry, OwnEntry};
use crate::sys::StateFolder;
use crate::sys::wake_pipe::WakePipe;

/// A compiler that may run. The kernel frees its lane when this process ends.
pub(super) struct CompilerPermit<'a> {
    folder: &'a StateFolder,
    note: OwnEntry<Compiler>,
    compiler: Compiler,
}

impl<'a> CompilerPermit<'a> {
    /// None as soon as it cannot be paced: its marshal is gone, or the state folder is unusable.
    pub(super) fn wait(folder: &'a StateFolder, kind: CompileKind, expected_bytes: u64) -> Option<Self> {
        let (run, now) = (paced_ancestor(folder)?, Moment::now());
        let compiler = Compiler {
            run,
            kind,
            expected_bytes,
            arrived: now,
            was_turned_away: false,
            started: None,
            usage: Usage::at_start(now),
        };
        let mut lock = compilers::lock(folder);
        let mut turn = Self { folder, note: compilers::board(folder).post(&compiler)?, compiler };
        let bell_path = compilers::bell_path(folder, turn.note.lane());
        let bell = WakePipe::open(&bell_path).or_else(|_| WakePipe::create(&bell_path)).ok()?;
        loop {
            let mut look = PaceReader::take(folder);
            let own =
                look.index_of(turn.note.lane()).filter(|_| look.is_paced(run) && !turn.note.was_deleted())?;
            if policy::pace(&look.snapshot).contains(&(own, None)) {
                turn.compiler.started = Some(look.snapshot.now);
                turn.report(Usage::at_start(look.snapshot.now));
                look.save(look.snapshot.after_start(run));
                return Some(turn);
            }
            if !std::mem::replace(&mut turn.compiler.was_turned_away, true) {
                turn.note.rewrite(&turn.compiler);
            }
            drop(lock);
            let beat = Heartbeat::USAGE.next_after(look.snapshot.now);
            let wake_at = look.snapshot.next_gap_end().map_or(beat, |end| end.min(beat));
            let _ = poll(&mut [bell.poll_fd()], wake_at.poll_timeout());
            bell.take();
            turn.report(Usage::at_start(Moment::now()));
            lock = compilers::lock(folder);
        }
    }

    pub(super) fn report(&mut self, usage: Usage) {
        self.compiler.usage = usage;
        self.note.rewrite(&self.compiler);
    }

    pub(super) fn end(self, was_killed: bool) {
        // Taking the lock would make the state folder anew.
        if self.note.was_deleted() {
            return;
        }
        let lock = compilers::lock(self.folder);
        drop(self.note);
        let mut look = PaceReader::take(self.folder);
        let mut tally = look.snapshot.after_end(&self.compiler);
        tally.ran_out_of_memory |= was_killed;
        look.save(tally);
        drop(lock);
        look.wake_those_who_can_start();
    }
}

/// The nearest run around this process whose compilers take turns.
fn paced_ancestor(folder: &StateFolder) -> Option<TicketId> {
    let runs = LiveRegistry::of_runs(folder).records();
    let is_paced = |id: &TicketId| runs.iter().any(|run| run.ticket == *id && run.pacing.is_some());
    inherited_ancestors().into_iter().find(is_paced)
}
