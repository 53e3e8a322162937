//! The permit that a compiler waits for before it starts, and holds while it runs.

use nix::poll::poll;

use super::compilation::Compilation;
use super::compilers::{self, PaceReader};
use crate::model::{Compiler, Moment, TicketId, Usage};
use crate::policy::{self, Heartbeat};
use crate::queue::inherited_ancestors;
use crate::queue::live_registry::{LiveRegistry, OwnEntry};
use crate::sys::StateFolder;
use crate::sys::wake_pipe::WakePipe;

/// A compiler's permission to run. It holds a lane, which the kernel frees when this process ends.
pub(crate) struct CompilerPermit<'a> {
    folder: &'a StateFolder,
    entry: OwnEntry<Compiler>,
    compiler: Compiler,
}

impl<'a> CompilerPermit<'a> {
    /// Waits until the compiler may start. Returns `None` as soon as the compiler cannot be paced, because
    /// its run's marshal is gone or the state folder is unusable.
    pub(super) fn wait(
        folder: &'a StateFolder,
        compilation: &Compilation,
        expected_bytes: u64,
    ) -> Option<Self> {
        let run = paced_ancestor(folder)?;
        let now = Moment::now();
        let compiler = Compiler {
            run,
            kind: compilation.kind,
            unit: compilation.unit.clone(),
            expected_bytes,
            arrived: now,
            was_denied: false,
            started: None,
            usage: Usage::at_start(now),
        };
        let mut lock = compilers::lock(folder);
        let mut permit = Self { folder, entry: compilers::registry(folder).publish(&compiler)?, compiler };
        let wake_pipe_path = compilers::wake_pipe_path(folder, permit.entry.lane());
        let wake_pipe =
            WakePipe::open(&wake_pipe_path).or_else(|_| WakePipe::create(&wake_pipe_path)).ok()?;
        loop {
            let mut reader = PaceReader::read(folder);
            let own_index = reader.compiler_index(permit.entry.lane())?;
            if !reader.is_paced(run) || permit.entry.was_deleted() {
                return None;
            }
            if policy::pace(&reader.snapshot).contains(&(own_index, None)) {
                permit.compiler.started = Some(reader.snapshot.now);
                permit.report(Usage::at_start(reader.snapshot.now));
                reader.save_totals(reader.snapshot.after_start(run));
                return Some(permit);
            }
            if !permit.compiler.was_denied {
                permit.compiler.was_denied = true;
                permit.entry.rewrite(&permit.compiler);
            }
            drop(lock);
            let heartbeat = Heartbeat::USAGE.next_after(reader.snapshot.now);
            let wake_at = reader.snapshot.next_gap_end().map_or(heartbeat, |end| end.min(heartbeat));
            let _ = poll(&mut [wake_pipe.poll_fd()], wake_at.poll_timeout());
            wake_pipe.take_message();
            permit.report(Usage::at_start(Moment::now()));
            lock = compilers::lock(folder);
        }
    }

    /// Publishes what the compiler is using.
    pub(super) fn report(&mut self, usage: Usage) {
        self.compiler.usage = usage;
        self.entry.rewrite(&self.compiler);
    }

    /// Gives up the lane, and wakes the compilers that can start because of that.
    pub(crate) fn release(self, ran_out_of_memory: bool) {
        // The state folder has been deleted, and taking the lock would create it again.
        if self.entry.was_deleted() {
            return;
        }
        let lock = compilers::lock(self.folder);
        drop(self.entry);
        let mut reader = PaceReader::read(self.folder);
        let mut totals = reader.snapshot.after_end(&self.compiler);
        totals.ran_out_of_memory |= ran_out_of_memory;
        reader.save_totals(totals);
        drop(lock);
        reader.wake_those_who_can_start();
    }
}

/// Returns the nearest enclosing run that is paced.
fn paced_ancestor(folder: &StateFolder) -> Option<TicketId> {
    let runs = LiveRegistry::run_usage(folder).records();
    let is_paced = |id: &TicketId| runs.iter().any(|run| run.ticket == *id && run.pacing.is_some());
    inherited_ancestors().into_iter().find(is_paced)
}
