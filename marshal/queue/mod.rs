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

mod admission;
mod bell;
mod blocked;
mod books;
pub(crate) mod clock;
mod control;
mod cycle;
mod error;
pub(crate) mod fail_point;
pub(crate) mod folder;
mod gate;
mod guard;
mod lanes;
mod ledger;
mod line;
mod liveness;
mod name;
mod need;
mod own_ticket;
mod request;
pub(crate) mod scope;
pub(crate) mod stored;
mod survey;
mod ticket;
mod waiter;

use std::path::Path;
use std::time::Duration;

pub use blocked::{Blocked, Party};
pub use error::Error;
pub use guard::Guard;
pub use need::{Need, Window};
pub use request::Request;
pub use scope::Scope;

pub(crate) use waiter::{Turn, Waiter};
#[cfg(feature = "cli")]
pub(crate) use {
    bell::{Bell, Call},
    control::Remains,
    gate::Gate,
    guard::move_high,
    ledger::{Settled, WindowUse},
    liveness::has_owner,
    name::TicketId,
    need::{MOST_NEEDS, Measure, Resource},
    request::ANCESTORS_VARIABLE,
    survey::Waiting,
    waiter::Wait,
};

use folder::Folder;

/// A handle on a state folder. It holds nothing by itself.
#[derive(Debug, Clone)]
pub struct Queue {
    folder: Folder,
}

impl Queue {
    /// The queue that the command line uses: `$MARSHAL_DIR`, else `marshal` in the XDG state folder.
    pub fn open() -> Result<Self, Error> {
        Ok(Self { folder: Folder::from_environment()? })
    }

    /// The queue in `folder`, which is made when first needed.
    pub fn at(folder: impl AsRef<Path>) -> Result<Self, Error> {
        Ok(Self { folder: Folder::at(folder.as_ref())? })
    }

    /// The state folder.
    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    /// Waits in line for everything the request needs, up to its time-out.
    pub fn acquire(&self, request: &Request) -> Result<Guard, Error> {
        let mut waiter = Waiter::new(self, request)?;
        let mut woken = false;
        loop {
            match waiter.advance(woken)? {
                Turn::Granted(guard) => return Ok(guard),
                Turn::Refused(blocked) => return Err(Error::Refused(Box::new(blocked))),
                Turn::Waiting(_) | Turn::Asleep => woken = waiter.sleep(),
            }
        }
    }

    /// Takes everything the request needs if its turn is now, or says why not.
    pub fn try_acquire(&self, request: &Request) -> Result<Guard, Error> {
        self.acquire(&request.clone().timeout(Duration::ZERO))
    }

    pub(crate) fn folder(&self) -> &Folder {
        &self.folder
    }
}
