//! The messages between marshal and a run's lease holder.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::error::TeamError;
use super::server::Server;
use super::ticket::{TeamGrant, TeamRequest};
use crate::model::{Moment, Settlement, Wait, WaitReason};
use crate::policy::RunEnd;

/// What marshal tells the lease holder to do.
#[derive(Serialize, Deserialize)]
pub(super) enum LeaseCommand {
    /// This is the first message, and is sent only once.
    Begin(Box<LeaseSetup>),
    /// A new mode has no effect on a grant that has already been made.
    SetMode(GrantMode),
    /// The run could not use its grant after all, and goes on waiting.
    GiveBack,
    /// Asks for `Confirmed`. If the lease has not been safe all along, `Lost` comes first.
    Confirm,
    Leave(RunEnd),
}

/// All that a lease holder needs in order to start.
#[derive(Serialize, Deserialize)]
pub(super) struct LeaseSetup {
    pub(super) server: Server,
    pub(super) request: TeamRequest,
    pub(super) mode: GrantMode,
    pub(super) longest_wait: Option<Duration>,
    /// A run with no local needs is always ready, so its grant can be taken without asking marshal.
    pub(super) has_local_needs: bool,
}

/// What the lease holder does when the team's queue could admit the run.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) enum GrantMode {
    /// Only keep the run's place in the queue.
    Join,
    /// Take the grant. This mode always gets an answer, and the answer is never `Ready`.
    Take,
    /// Report `Ready`. The run has let others pass it on its own machine, so it must check there first.
    Ask,
    /// Report `Ready`, since the run waits for this on its own machine. The team's units stay reserved for
    /// it, unless the obstacle is a budget or a resource that is unavailable.
    BlockedLocally(Box<WaitReason>),
    /// Keep the run's place, let others pass it, and report nothing that can wait.
    Paused,
}

/// What the lease holder tells marshal.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) enum LeaseReport {
    Joined,
    Waiting(Wait),
    /// The team's queue could admit the run, and nothing has been taken.
    Ready,
    Granted(TeamGrant),
    Refused(WaitReason),
    Cancelled,
    Failed(TeamError),
    Lost(LeaseLoss),
    Confirmed,
    /// The ticket is off the server, and these are its settled debits.
    Left(Result<Vec<Settlement>, TeamError>),
}

/// The news that a lease is no longer safe, so that another machine may be given the resource.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct LeaseLoss {
    pub(crate) cause: String,
    /// Every command that runs under the lease must be dead by this time.
    pub(crate) kill_at: Moment,
}
