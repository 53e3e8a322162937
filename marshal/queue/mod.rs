//! The queue that `cargo marshal` itself waits in.
//!
//! A slot that is taken here counts against the same limits as the command line's, and shows in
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

// There is no daemon. The queue is a set of files in the state folder, and every process that uses it
// follows the same steps:
//
// 1. `new_ticket` turns a `Request` into a ticket.
// 2. `waiter` takes the queue's lock, writes the ticket's file (`own_ticket`), reads the other tickets
//    (`store`), and asks `policy` what to do. If it must wait, it sleeps on its wake pipe and then asks
//    again.
// 3. Once admitted, it renames the file into `held/`, and becomes a `Guard`.
// 4. Dropping the guard removes the file and wakes the waiters that can go (`wake`).
//
// `control` has what one process does to the tickets and resources of others.

mod acquire;
#[cfg(feature = "cli")]
mod advice;
mod ancestry;
mod control;
mod error;
#[cfg(feature = "cli")]
pub(crate) mod faults;
mod guard;
mod handle;
mod holders;
pub(crate) mod live_registry;
mod new_ticket;
mod own_ticket;
pub(crate) mod places;
mod request;
mod scope;
mod store;
#[cfg(feature = "cli")]
mod ticket_repair;
mod waiter;
mod wake;

pub use crate::model::{Blocked, Need, Party, Scope, Window};
pub use error::Error;
pub use guard::Guard;
pub use handle::Queue;
pub use request::Request;

pub(crate) use control::{CancelProgress, Inspection, Waiting, waiters};
pub(crate) use new_ticket::provenance;
pub(crate) use request::inherited_ancestors;
pub(crate) use scope::{placed, scope_folder};
pub(crate) use store::snapshot_reader::measure_free_space;
pub(crate) use waiter::{WaitStatus, Waiter};
