//! Waiting for a service to be ready.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpStream};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::Duration;

use anstream::adapter::StripBytes;
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

use crate::config::{Probe, Service, value};
use crate::model::{Moment, Problem, Result};
use crate::process::child::Exit;
use crate::process::{Slots, signals};
use crate::sys::stdio::Stream;

const LOOPBACK: [IpAddr; 2] = [IpAddr::V4(Ipv4Addr::LOCALHOST), IpAddr::V6(Ipv6Addr::LOCALHOST)];
const CONNECT_TIMEOUT: Duration = Duration::from_millis(50);
const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(200);
/// A longer time between two looks had a suspension in it.
const LONGEST_LAP: Duration = Duration::from_secs(1);

pub(super) struct ReadyWatch {
    sign: Sign,
    timeout: Duration,
    spent: Duration,
    looked: Moment,
    pause: Duration,
}

enum Sign {
    Seen,
    Port(u16),
    /// With the end of what each stream has shown so far.
    Log(String, Box<[(StripBytes, Vec<u8>); 2]>),
    /// With the attempt that is going.
    Run(Box<Command>, Option<Pid>),
}

impl ReadyWatch {
    /// Call it just before the service starts. `surround` gives a probe the service's folder and variables.
    pub(super) fn new(service: &Service, slots: &Slots, surround: impl FnOnce(&mut Command)) -> Result<Self> {
        let sign = match &service.probe {
            None => Sign::Seen,
            Some(Probe::Log(text)) => Sign::Log(text.clone(), Box::default()),
            Some(Probe::Port(port)) => {
                match value::port(&port.filled(slots)).map_err(Problem::new)? {
                    port if is_open(port) => {
                        let problem = Problem::new(format!(
                            "port {port} was open before the service started, so a stranger would answer"
                        ));
                        return Err(problem.help("end what listens there, or let the service need a resource that stands for the port"));
                    }
                    port => Sign::Port(port),
                }
            }
            Some(Probe::Run(words)) => {
                let mut command = Command::new(&words[0]);
                surround(command.args(&words[1..]));
                command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0);
                signals::spare(&mut command);
                signals::restore_for(&mut command);
                Sign::Run(Box::new(command), None)
            }
        };
        Ok(Self {
            sign,
            timeout: service.timeout,
            spent: Duration::ZERO,
            looked: Moment::now(),
            pause: FIRST_PAUSE,
        })
    }

    /// Colours are left out, and the text may come in pieces.
    pub(super) fn note_output(&mut self, stream: Stream, bytes: &[u8]) {
        let Sign::Log(text, streams) = &mut self.sign else { return };
        let (plain, shown) = &mut streams[usize::from(stream == Stream::Err)];
        shown.extend(plain.strip_next(bytes).flatten());
        if shown.windows(text.len()).any(|window| window == text.as_bytes()) {
            self.sign = Sign::Seen;
        } else {
            shown.drain(..shown.len().saturating_sub(text.len()));
        }
    }

    /// Call it for every child that is reaped.
    pub(super) fn note_exit(&mut self, pid: Pid, exit: Exit) {
        if let Sign::Run(_, attempt) = &mut self.sign
            && attempt.take_if(|attempt| *attempt == pid).is_some()
        {
            // A group's id is not given away while anything is left in it.
            let _ = killpg(pid, Signal::SIGKILL);
            if exit.status.success() {
                self.sign = Sign::Seen;
            }
        }
    }

    pub(super) fn has_seen_it(&self) -> bool {
        matches!(self.sign, Sign::Seen)
    }

    /// Whether it is ready. The error says why it never will be. Time does not count while it `is_building`.
    pub(super) fn look(&mut self, is_building: bool) -> Result<bool, String> {
        let is_due = Moment::now() >= self.wake_at();
        if is_due {
            let lap = std::mem::replace(&mut self.looked, Moment::now()).elapsed().min(LONGEST_LAP);
            self.spent += if is_building { Duration::ZERO } else { lap };
            self.pause = (self.pause * 2).min(LONGEST_PAUSE);
        }
        let missing = match &mut self.sign {
            Sign::Seen => return Ok(true),
            _ if !is_due => return Ok(false),
            Sign::Port(port) if is_open(*port) => return Ok(true),
            Sign::Port(_) => "its port did not open",
            Sign::Log(..) => "it did not print the text",
            Sign::Run(command, attempt) => {
                if attempt.is_none() {
                    *attempt =
                        start(command).map_err(|cause| format!("its `ready` command cannot run: {cause}"))?;
                }
                "its `ready` command did not pass"
            }
        };
        if self.spent < self.timeout {
            return Ok(false);
        }
        Err(format!("it was not ready within {}: {missing}", value::written(self.timeout)))
    }

    pub(super) fn wake_at(&self) -> Moment {
        self.looked + self.pause
    }
}

impl Drop for Sign {
    fn drop(&mut self) {
        // It has not been reaped, so the pid is still its own.
        if let Self::Run(_, Some(attempt)) = self {
            let _ = killpg(*attempt, Signal::SIGKILL);
        }
    }
}

/// None if the machine has no process to spare just now.
fn start(command: &mut Command) -> io::Result<Option<Pid>> {
    match command.spawn() {
        Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(None),
        child => Ok(Some(Pid::from_raw(child?.id().cast_signed()))),
    }
}

fn is_open(port: u16) -> bool {
    let connect = |address| TcpStream::connect_timeout(&SocketAddr::new(address, port), CONNECT_TIMEOUT).ok();
    // The kernel may pick that very port to connect from, and the socket then reaches itself.
    LOOPBACK
        .into_iter()
        .filter_map(connect)
        .any(|stream| stream.local_addr().is_ok_and(|own| own.port() != port))
}
