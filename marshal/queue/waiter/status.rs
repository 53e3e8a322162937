//! The outcome of advancing a waiter.

use crate::model::{Wait, WaitReason};
use crate::queue::Guard;

/// Where a waiter stands after it was advanced. `G` is what a grant yields.
pub(crate) enum WaitStatus<G = Guard> {
    Granted(G),
    /// The waiter must keep waiting, for this reason.
    Waiting(Wait),
    /// The waiter did not read the queue, so there is no news.
    Asleep,
    /// The waiter has given up, because of this obstacle.
    Refused(WaitReason),
}

impl<G> WaitStatus<G> {
    pub(crate) fn map<H>(self, convert_grant: impl FnOnce(G) -> H) -> WaitStatus<H> {
        match self {
            Self::Granted(grant) => WaitStatus::Granted(convert_grant(grant)),
            Self::Waiting(wait) => WaitStatus::Waiting(wait),
            Self::Asleep => WaitStatus::Asleep,
            Self::Refused(blocked) => WaitStatus::Refused(blocked),
        }
    }
}
