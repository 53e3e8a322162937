//! What marshal and its warden say to each other through two pipes, as a line of JSON each time.

use std::fs::File;
use std::io::{self, Read, Write};
use std::marker::PhantomData;
use std::os::fd::{AsFd, OwnedFd};
use std::time::Duration;

use nix::poll::{PollFd, PollFlags, poll};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::error::TeamError;
use super::server::Server;
use super::ticket::{Applicant, TeamGrant};
use crate::model::{Blocked, Moment, Settled, TicketId, Wait};
use crate::policy::RunEnd;

/// From marshal.
#[derive(Serialize, Deserialize)]
pub(super) enum Order {
    /// The first, and only once.
    Begin(Box<Assignment>),
    /// It has no effect on a grant that has been made.
    Stand(GrantMode),
    /// The grant is not used after all, and the run waits on.
    GiveBack,
    /// A command says its own pid and ticket, just before its exec.
    Guard(u32, TicketId),
    /// Asks for `Confirmed`, and before it for `Lost` if the turn has not been safe all along.
    Confirm,
    Leave(RunEnd),
}

#[derive(Serialize, Deserialize)]
pub(super) struct Assignment {
    pub(super) server: Server,
    pub(super) applicant: Applicant,
    pub(super) stance: GrantMode,
    pub(super) longest_wait: Option<Duration>,
    /// If not, its machine is always ready, and a turn can be taken without asking.
    pub(super) has_local_needs: bool,
}

/// What the warden is to do when the run's turn comes in the team's line.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) enum GrantMode {
    /// Nothing: it only takes its place.
    Join,
    /// It is always answered, and never by `Ready`.
    Take,
    /// Say so, since the run has stood aside on its own machine.
    Ask,
    /// The run waits for this on its own machine.
    HeldUp(Box<Blocked>),
}

/// From the warden.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) enum LeaseReport {
    Joined,
    Waiting(Wait),
    /// Nothing of the team's is in its way, and nothing is taken.
    Ready,
    Granted(TeamGrant),
    Refused(Blocked),
    Cancelled,
    Failed(TeamError),
    Lost(LeaseLoss),
    Confirmed,
    Left(Result<Vec<Settled>, TeamError>),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct LeaseLoss {
    pub(crate) cause: String,
    /// When whatever runs in the turn must be dead.
    pub(crate) kill_at: Moment,
}

pub(super) struct Inbox<T> {
    /// None once the other end has closed.
    pipe: Option<File>,
    unread: Vec<u8>,
    of: PhantomData<T>,
}

impl<T: DeserializeOwned> Inbox<T> {
    pub(super) fn new(pipe: impl Into<OwnedFd>) -> Self {
        Self { pipe: Some(pipe.into().into()), unread: Vec::new(), of: PhantomData }
    }

    /// None at the deadline, or at once if the other end has closed.
    pub(super) fn next_by(&mut self, deadline: Moment) -> Option<T> {
        loop {
            if let Some(end) = self.unread.iter().position(|&byte| byte == b'\n') {
                return serde_json::from_slice(self.unread.drain(..=end).as_slice()).ok();
            }
            match poll(&mut [self.poll_fd()?], deadline.poll_timeout()) {
                Ok(0) => return None,
                Ok(_) => self.fill(),
                Err(_) => {}
            }
        }
    }

    pub(super) fn is_closed(&self) -> bool {
        self.pipe.is_none()
    }

    pub(super) fn poll_fd(&self) -> Option<PollFd<'_>> {
        Some(PollFd::new(self.pipe.as_ref()?.as_fd(), PollFlags::POLLIN))
    }

    fn fill(&mut self) {
        let mut bytes = [0; 8192];
        match self.pipe.as_ref().map(|mut pipe| pipe.read(&mut bytes)) {
            Some(Ok(length @ 1..)) => self.unread.extend(&bytes[..length]),
            Some(Err(error)) if error.kind() == io::ErrorKind::Interrupted => {}
            _ => self.pipe = None,
        }
    }
}

/// A failure is ignored: the sender learns of the other's end when it next reads.
pub(super) fn send(mut pipe: impl Write, message: &impl Serialize) {
    let mut line = serde_json::to_vec(message).unwrap_or_default();
    line.push(b'\n');
    let _ = pipe.write_all(&line);
}

/// Sends `Order::Guard` with this process's pid. It allocates nothing, and so is safe between fork and exec.
pub(super) fn announce_this_process(mut pipe: impl Write, ticket: TicketId) -> io::Result<()> {
    let mut line = io::Cursor::new([0; 64]);
    writeln!(line, r#"{{"Guard":[{},"{ticket}"]}}"#, std::process::id())?;
    pipe.write_all(&line.get_ref()[..line.position() as usize])
}
