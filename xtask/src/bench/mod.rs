//! Benchmarks of the release binary. They read `/proc`, so they run on Linux.

mod builder;
mod builds;
mod files;
mod jobs;
mod listing;
mod memory;
mod mixed;
mod peer;
mod queue;
mod scores;
mod shim;
mod team;
mod top;
mod usage;
pub mod workspace;
mod worktrees;

use anyhow::{Result, ensure};
use clap::{Args, ValueEnum};
use marshal::queue::{Error, Guard, Need, Queue, Request};

use crate::repository::{Profile, binary};
pub use builder::{Builder, Launcher};
pub use memory::Grow;
pub use mixed::Burn;
use scores::Scores;

#[derive(Args)]
pub struct Bench {
    suite: Suite,
    /// How often each contender makes the four builds
    #[arg(long, default_value_t = 3)]
    rounds: usize,
    #[command(flatten)]
    project: worktrees::Project,
}

#[derive(Clone, Copy, ValueEnum)]
enum Suite {
    /// What the queue costs, beside flock and task-spooler
    Queue,
    /// Parallel cargo builds, beside plain cargo, flock, taskguard and mbx; then `worktrees`, `lone` and `memory`
    Builds,
    /// Builds and test suites of mixed sizes, beside no tool, taskguard and mbx
    Mixed,
    /// Worktrees of one project with `warm-start`, beside plain cargo and mbx
    Worktrees,
    /// Listing worktrees with the sizes of their build folders, beside du
    Listing,
    /// One build with the machine to itself, cold and with nothing to do
    Lone,
    /// Six commands, of which two fit in memory
    Memory,
    /// A very large log, and very many jobs
    Jobs,
    /// The up-to-date check of 10,000 unchanged files, beside git status
    Files,
    /// A command that goes straight through a shim
    Shim,
    /// A team's slot, on a PostgreSQL of this machine, beside psql
    Team,
    /// The CPU time of `top` while it shows fifty runs
    Top,
}

impl Bench {
    pub fn run(self) -> Result<()> {
        ensure!(cfg!(target_os = "linux"), "the benchmarks need Linux");
        let marshal = binary(Profile::Release)?;
        let _quiet = keep_builds_away()?;
        let mut scores = Scores::default();
        match self.suite {
            Suite::Queue => queue::measure(&marshal, &mut scores)?,
            Suite::Builds => {
                builds::crowded(&marshal, self.rounds, &mut scores)?;
                worktrees::measure(&marshal, &self.project, self.rounds, &mut scores)?;
                builds::lone(&marshal, &mut scores)?;
                memory::measure(&marshal, &mut scores)?;
            }
            Suite::Worktrees => worktrees::measure(&marshal, &self.project, self.rounds, &mut scores)?,
            Suite::Listing => listing::measure(&marshal, &mut scores)?,
            Suite::Mixed => mixed::measure(&marshal, self.rounds, &mut scores)?,
            Suite::Lone => builds::lone(&marshal, &mut scores)?,
            Suite::Memory => memory::measure(&marshal, &mut scores)?,
            Suite::Files => files::measure(&marshal, &mut scores)?,
            Suite::Shim => shim::measure(&marshal, &mut scores)?,
            Suite::Team => team::measure(&marshal, &mut scores)?,
            Suite::Top => top::measure(&marshal, &mut scores)?,
            Suite::Jobs => jobs::measure(&marshal, &mut scores)?,
        }
        scores.conclude()
    }
}

/// Takes `build` exclusively in the user's own queue, so that no other build spoils a figure.
fn keep_builds_away() -> Result<Guard> {
    let queue = Queue::open()?;
    let request = Request::new("cargo xtask bench").need(Need::new("build").exclusive());
    match queue.try_acquire(&request) {
        Err(Error::Refused(_)) => {
            eprintln!("     Waiting for `build`; `cargo marshal status` shows who has it");
            Ok(queue.acquire(&request)?)
        }
        granted => Ok(granted?),
    }
}
