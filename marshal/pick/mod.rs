//! The scheduling decision on its own: which jobs may start now, and why the others may not.
//!
//! Nothing here reads a clock or touches the system. The caller passes in what is held, what is wanted and
//! the time, and acts on the answer.
//!
//! ```
//! use marshal::pick::{self, Capacity, Counting, Job, Need, Refusal, Time};
//!
//! let mut capacity = Capacity::default();
//! capacity.counting.insert("build".into(), Counting::new(1));
//! let jobs = [
//!     Job::new("first", [Need::new("build")]),
//!     Job::new("second", [Need::new("build")]),
//! ];
//!
//! let decision = pick::pick(&jobs, &capacity, pick::as_given, |_, _| None, Time::from(0))?;
//!
//! assert_eq!(decision.granted[0].job, "first");
//! assert!(matches!(decision.refused[0].blocked, Refusal::NoCapacity { .. }));
//! # Ok::<(), pick::Error>(())
//! ```

mod amount;
mod capacity;
pub(crate) mod checks;
mod decide;
mod decision;
mod error;
mod job;
mod rank;
mod reconcile;
mod time;

pub use amount::{Amount, AmountError};
pub use capacity::{Capacity, Counting, Exclusive, Gate, Holder, Holding, Window};
pub use decide::pick;
pub(crate) use decide::pick_while;
pub use decision::{Decision, Grant, Refusal, Refused};
pub use error::Error;
pub use job::{Job, Need};
pub use rank::{Aging, Rank, Ranked, as_given};
pub use reconcile::{Reconciled, reconcile};
pub use time::Time;

pub(crate) use reconcile::corrected;
