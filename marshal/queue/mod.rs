//! The queue that `cargo marshal` itself waits in.
//!
//! A slot taken here excludes the command line and the other way round, and shows in
//! `cargo marshal status`. Nothing here starts a thread or installs a signal handler.
//!
//! ```
//! use marshal::queue::{Blocked, Error, Need, Queue, Request};
//!
//! # let folder = tempfile::tempdir()?;
//! # let queue = Queue::at(folder.path())?;
//! # /*
//! let queue = Queue::open()?;
//! # */
//! let request = Request::new("make the release").need(Need::new("build").capacity(1));
//!
//! let slot = queue.acquire(&request)?;
//! assert_eq!(slot.lane("build"), Some(0));
//!
//! let Err(Error::Refused(blocked)) = queue.try_acquire(&request) else { panic!("it is taken") };
//! assert!(matches!(*blocked, Blocked::NoCapacity { .. }));
//!
//! drop(slot);
//! assert!(queue.try_acquire(&request).is_ok());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#[cfg(feature = "cli")]
mod advice;
mod ancestry;
mod bump;
mod cancel;
mod control;
mod error;
#[cfg(feature = "cli")]
pub(crate) mod faults;
mod gates;
mod guard;
mod handle;
mod inspect;
mod ledger;
pub(crate) mod live_registry;
mod liveness;
mod own_ticket;
pub(crate) mod places;
mod request;
mod scope;
mod snapshot_reader;
mod ticket_file;
#[cfg(feature = "cli")]
mod ticket_repair;
mod ticket_text;
mod waiter;
mod wake;

pub use crate::model::{Blocked, Need, Party, Scope, Window};
pub use error::Error;
pub use guard::Guard;
pub use handle::Queue;
pub use request::Request;

pub(crate) use cancel::CancelProgress;
pub(crate) use inspect::{Inspection, Waiting, waiters};
pub(crate) use request::inherited_ancestors;
pub(crate) use scope::{place_of, placed};
pub(crate) use snapshot_reader::measure_free_space;
pub(crate) use ticket_text::provenance;
pub(crate) use waiter::{WaitStatus, Waiter};
