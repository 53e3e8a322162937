//! The registry of everything at the top of the state folder.
//!
//! A path in that folder can only be made from a [`StateEntry`]. So `doctor`, which checks each entry, and
//! pruning, which goes by each entry's retention, cannot miss one.
//! `docs/internals/formats.md` describes their formats.

/// How marshal uses a file, which decides the permissions that it needs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum FileUse {
    /// The file is written in place, or locked.
    Written,
    /// The file is replaced by a rename, which needs no permission to write it.
    Replaced,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum EntryKind {
    File(FileUse),
    /// A folder of files that every run shares.
    SharedFolder(FileUse),
    /// A folder of files that each belong to one ticket or job, and that their owner or a sweep removes.
    OwnedFolder,
    /// A folder of files that only save work. Pruning removes those that have not been written for a while.
    CacheFolder,
}

macro_rules! state_entries {
    ($($(#[$doc:meta])* $variant:ident = $name:literal, $kind:expr;)*) => {
        /// A file or folder at the top of the state folder.
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        pub(crate) enum StateEntry {
            $($(#[$doc])* $variant,)*
        }

        impl StateEntry {
            /// Every entry. Those that stop every run when they are unusable come first.
            pub(crate) const ALL: &[Self] = &[$(Self::$variant),*];

            pub(crate) fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }

            pub(crate) fn kind(self) -> EntryKind {
                use EntryKind::{CacheFolder, File, OwnedFolder, SharedFolder};
                use FileUse::{Replaced, Written};

                match self {
                    $(Self::$variant => $kind,)*
                }
            }
        }
    };
}

state_entries! {
    QueueLock = "lock", File(Written);
    /// The last heartbeat on which a waiter read the queue for all.
    SharedHeartbeat = "pulse", File(Written);
    /// This file's modification time is that of the last daily pruning.
    LastPruned = "pruned", File(Written);
    /// `--durable` and `--share` hold this lock while they look for an identical job.
    SharingLock = "durable.lock", File(Written);
    TargetsLock = "targets.lock", File(Written);
    PlacesLock = "places.lock", File(Written);
    WorktreesLock = "worktrees.lock", File(Written);
    /// The process that frees disk in the background holds this, so that there is only one.
    CollectorLock = "gc.lock", File(Written);
    Ledger = "ledger.json", File(Replaced);
    WaitingTickets = "tickets", OwnedFolder;
    HeldTickets = "held", OwnedFolder;
    WakePipes = "bells", OwnedFolder;
    /// The files that holders' commands keep locked while they run.
    CommandLocks = "commands", OwnedFolder;
    Gates = "gates", SharedFolder(Replaced);
    /// The CPUs that are lent to steps with a jobserver.
    CpuLoans = "cpus", SharedFolder(Written);
    /// The usage of running steps, and their compilers.
    Pacing = "pace", SharedFolder(Written);
    /// The compiles and build scripts that wait for another worktree to finish the same work.
    WarmStarts = "warm", SharedFolder(Written);
    /// What each run reused, and why it compiled the rest.
    ReuseLogs = "reuse", CacheFolder;
    /// The stores of compiled crates that sandboxed builds write, one for each repository.
    SandboxStores = "sandbox-crates", CacheFolder;
    Crates = "crates", CacheFolder;
    Stamps = "stamps", CacheFolder;
    /// The newest job with each share key.
    NewestJobs = "newest", CacheFolder;
    Jobs = "jobs", OwnedFolder;
    /// The wake pipes of the jobs in flight.
    ActiveJobs = "active", OwnedFolder;
    History = "history", SharedFolder(Written);
    /// The steps that were skipped and the runs that were shared.
    Savings = "savings", SharedFolder(Written);
    /// The first name under which each scoped resource's folder was seen.
    Places = "places", SharedFolder(Replaced);
    /// Which checkouts have built into each shared target folder.
    Targets = "targets", SharedFolder(Replaced);
    /// Each worktree's place, name and ports.
    Worktrees = "worktrees", SharedFolder(Replaced);
    /// The running services that other runs may use.
    Services = "services", OwnedFolder;
}
