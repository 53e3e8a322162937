//! Waiting for a service to be ready.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpStream};
use std::time::Duration;

use anstream::adapter::StripBytes;
use nix::unistd::Pid;

use super::launch::Launch;
use super::probe::ProbeCommand;
use super::url_probe::UrlProbe;
use crate::config::{Probe, Service, value};
use crate::model::{Moment, Problem, Result};
use crate::process::child::Exit;
use crate::sys::Backoff;
use crate::sys::stdio::Stream;

const LOOPBACK: [IpAddr; 2] = [IpAddr::V4(Ipv4Addr::LOCALHOST), IpAddr::V6(Ipv6Addr::LOCALHOST)];
const CONNECT_TIMEOUT: Duration = Duration::from_millis(50);
const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(200);
/// A longer time between two checks means that marshal was suspended, which does not count against the
/// service.
const MAX_INTERVAL: Duration = Duration::from_secs(1);

/// Runs a service's `ready` probe until it passes or its time is up.
pub(super) struct ReadyWatch {
    state: ProbeState,
    timeout: Duration,
    spent: Duration,
    last_checked: Moment,
    backoff: Backoff,
    next_check: Moment,
}

enum ProbeState {
    Passed,
    Port(u16),
    Url(UrlProbe),
    /// The text to wait for, and each stream's most recent output, in which a match may have begun.
    Log(String, Box<[(StripBytes, Vec<u8>); 2]>),
    Run(Box<ProbeCommand>),
}

/// What a service that is not ready yet is doing. Only `Starting` counts toward its time-out.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ServiceProgress {
    /// `cargo run` has not started the program, so nothing that passes the probe can be the service.
    Compiling,
    /// The compilers in its tree are waiting for those of other runs.
    HeldBack,
    Starting,
}

impl ReadyWatch {
    /// Call this just before the service starts.
    pub(super) fn new(service: &Service, launch: &Launch) -> Result<Self> {
        let state = match &service.probe {
            None => ProbeState::Passed,
            Some(Probe::Log(text)) => ProbeState::Log(text.clone(), Box::default()),
            Some(Probe::Port(port)) => match value::port(&launch.fill(port)).map_err(Problem::new)? {
                port if is_open(port) => {
                    let problem = Problem::new(format!(
                        "port {port} was open before the service started, so another program is answering"
                    ));
                    return Err(problem.help("end what listens there, or give each worktree a port of its own with a resource that has `ports`"));
                }
                port => ProbeState::Port(port),
            },
            Some(Probe::Url(url)) => ProbeState::Url(UrlProbe::new(launch.fill(url))),
            Some(Probe::Run(probe)) => {
                let probe =
                    ProbeCommand::new(probe, launch).map_err(|cause| Problem::new(cannot_run(&cause)))?;
                ProbeState::Run(Box::new(probe))
            }
        };
        let mut backoff = Backoff::doubling(FIRST_PAUSE, LONGEST_PAUSE);
        let now = Moment::now();
        let next_check = now + backoff.next_pause();
        Ok(Self {
            state,
            timeout: service.timeout,
            spent: Duration::ZERO,
            last_checked: now,
            backoff,
            next_check,
        })
    }

    /// Looks for the text in the service's output. Colours are ignored, and the text may come in pieces.
    ///
    /// A compiler's message may quote the line that prints the text, so it counts only if `has_compiled`.
    pub(super) fn on_output(&mut self, stream: Stream, bytes: &[u8], has_compiled: impl FnOnce() -> bool) {
        let ProbeState::Log(text, streams) = &mut self.state else { return };
        let (plain, recent) = &mut streams[usize::from(stream == Stream::Err)];
        recent.extend(plain.strip_next(bytes).flatten());
        if recent.windows(text.len()).any(|window| window == text.as_bytes()) && has_compiled() {
            self.state = ProbeState::Passed;
        } else {
            recent.drain(..recent.len().saturating_sub(text.len() - 1));
        }
    }

    /// Takes in the exit of any child of marshal's, which may be the probe.
    pub(super) fn on_child_exit(&mut self, pid: Pid, exit: Exit) {
        if let ProbeState::Run(probe) = &mut self.state {
            probe.on_child_exit(pid, exit);
            if probe.has_passed {
                self.state = ProbeState::Passed;
            }
        }
    }

    pub(super) fn has_passed(&self) -> bool {
        matches!(self.state, ProbeState::Passed)
    }

    /// Says whether the service is ready. An error says why it never will be.
    pub(super) fn check(&mut self, progress: ServiceProgress) -> Result<bool, String> {
        let is_due = Moment::now() >= self.wake_at();
        if is_due {
            let interval =
                std::mem::replace(&mut self.last_checked, Moment::now()).elapsed().min(MAX_INTERVAL);
            self.spent += if progress == ServiceProgress::Starting { interval } else { Duration::ZERO };
            self.next_check = self.last_checked + self.backoff.next_pause();
        }
        if let ProbeState::Url(probe) = &mut self.state
            && probe.has_passed()
        {
            self.state = ProbeState::Passed;
        }
        let missing = match &mut self.state {
            _ if progress == ServiceProgress::Compiling => return Ok(false),
            ProbeState::Passed => return Ok(true),
            _ if !is_due => return Ok(false),
            ProbeState::Port(port) if is_open(*port) => return Ok(true),
            ProbeState::Port(_) => "its port did not open",
            ProbeState::Url(probe) => {
                probe.try_again().map_err(|cause| format!("its `ready.url` cannot be requested: {cause}"))?;
                "its `ready.url` did not answer with a success or a redirect"
            }
            ProbeState::Log(..) => "it did not print the text",
            ProbeState::Run(probe) => {
                probe.try_again().map_err(|cause| cannot_run(&cause))?;
                "its `ready` command did not pass"
            }
        };
        if self.spent < self.timeout {
            return Ok(false);
        }
        Err(format!("it was not ready within {}: {missing}", value::format_duration(self.timeout)))
    }

    pub(super) fn wake_at(&self) -> Moment {
        self.next_check
    }
}

fn cannot_run(cause: &io::Error) -> String {
    format!("its `ready` command cannot run: {cause}")
}

fn is_open(port: u16) -> bool {
    let connect = |address| TcpStream::connect_timeout(&SocketAddr::new(address, port), CONNECT_TIMEOUT).ok();
    // The kernel may pick that very port to connect from, and the socket then reaches itself.
    LOOPBACK
        .into_iter()
        .filter_map(connect)
        .any(|stream| stream.local_addr().is_ok_and(|own| own.port() != port))
}
