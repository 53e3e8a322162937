//! Runs a shim's `cargo run` in the shim's own process, so that the program has the pid that its caller knows.
//!
//! Cargo replaces itself with the program, and callers such as `systemfd` rely on that. So the roles are
//! turned around here. The shim forks a process that waits in the queue and watches the build, and the shim
//! itself becomes cargo when that process says so. The run is over once the program has started.

use std::ffi::OsString;
use std::io::{self, PipeReader, PipeWriter};
use std::process::Command;

use nix::poll::{PollFd, PollTimeout, poll};
use nix::sys::signal::kill;
use nix::unistd::Pid;
use serde::{Deserialize, Serialize};

use crate::process::channel::{self, Receiver};
use crate::process::helper;
use crate::process::signals::{Reach, Received, Signals};

/// What the shim must do, now that its wait is over.
#[derive(Serialize, Deserialize)]
pub(crate) enum ShimOrder {
    Become(ShimCommand),
    /// The run has ended before its command could start.
    End {
        exit_code: u8,
        signal: Option<i32>,
    },
    /// The queue cannot be used, so the command runs without it.
    RunUnqueued,
}

/// A command, with the changes to the shim's environment. A variable with no value is removed.
#[derive(Serialize, Deserialize)]
pub(crate) struct ShimCommand {
    program: OsString,
    args: Vec<OsString>,
    variables: Vec<(OsString, Option<OsString>)>,
}

/// The two sides of the fork.
pub(crate) enum Forked {
    /// This is the shim's own process, which has waited for its order.
    Shim(ShimOrder),
    /// This is the new process, which carries out the plan for the shim.
    Runner(WaitingShim),
}

/// The runner's handle on a shim that waits for its order.
pub(crate) struct WaitingShim {
    pid: Pid,
    orders: PipeWriter,
    /// The shim sends nothing, and this closes if it dies.
    lifeline: Receiver<()>,
}

/// Forks the runner. In the shim's own process this returns only when the wait is over.
///
/// # Safety
///
/// No other thread may exist.
pub(crate) unsafe fn fork_runner() -> io::Result<Forked> {
    let pid = Pid::this();
    let (order_reader, orders) = io::pipe()?;
    let (lifeline, _alive) = io::pipe()?;
    // SAFETY: the caller has no other thread.
    let Some(runner) = (unsafe { helper::fork_orphan() })? else {
        return Ok(Forked::Runner(WaitingShim { pid, orders, lifeline: Receiver::new(lifeline) }));
    };
    drop(orders);
    wait_for_order(runner, order_reader).map(Forked::Shim)
}

/// Leaves every signal to the runner, which must clear its progress bar before the shell prints a prompt.
fn wait_for_order(runner: Pid, orders: PipeReader) -> io::Result<ShimOrder> {
    let signals = Signals::catch()?;
    let mut orders = Receiver::new(orders);
    loop {
        for received in signals.take() {
            match received {
                Received::Sent(signal, Reach::Marshal) => _ = kill(runner, signal),
                Received::Suspend(_) => _ = signals.suspend(),
                _ => {}
            }
        }
        if let Some(order) = orders.try_receive() {
            return Ok(order);
        }
        let Some(orders_fd) = orders.poll_fd() else {
            return Err(io::Error::other("the process that waited for it has died"));
        };
        let _ = poll(&mut [orders_fd, signals.poll_fd()], PollTimeout::NONE);
    }
}

impl WaitingShim {
    /// Has the shim become `command`, and returns its pid.
    pub(super) fn start(self, command: &Command) -> io::Result<Pid> {
        let variables = command.get_envs().map(|(name, value)| (name.to_owned(), value.map(OsString::from)));
        let order = ShimOrder::Become(ShimCommand {
            program: command.get_program().to_owned(),
            args: command.get_args().map(OsString::from).collect(),
            variables: variables.collect(),
        });
        channel::send(&self.orders, &order)?;
        Ok(self.pid)
    }

    /// Returns a second handle, by which the shim can be told of a run that never started its command.
    pub(crate) fn orders(&self) -> io::Result<PipeWriter> {
        self.orders.try_clone()
    }

    pub(super) fn has_died(&mut self) -> bool {
        self.lifeline.try_receive();
        self.lifeline.is_closed()
    }

    pub(super) fn poll_fd(&self) -> Option<PollFd<'_>> {
        self.lifeline.poll_fd()
    }
}

impl ShimCommand {
    pub(crate) fn into_command(self) -> Command {
        let mut command = Command::new(self.program);
        command.args(self.args);
        for (name, value) in self.variables {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        command
    }
}
