//! Finds out whether a program listens on a port, and which.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::AsRawFd;

use nix::errno::Errno;
use nix::sys::socket::{self, AddressFamily, SockFlag, SockType, SockaddrStorage, sockopt};
use nix::unistd::Pid;

use super::name::CheckoutName;
use crate::process::invocation::CHECKOUT_VARIABLE;
use crate::sys::platform;

/// On macOS a listener on one address does not keep a socket from binding to all, so both kinds are tried.
const ADDRESSES: [IpAddr; 4] = [
    IpAddr::V4(Ipv4Addr::UNSPECIFIED),
    IpAddr::V4(Ipv4Addr::LOCALHOST),
    IpAddr::V6(Ipv6Addr::UNSPECIFIED),
    IpAddr::V6(Ipv6Addr::LOCALHOST),
];

/// The program that listens on a port.
pub(crate) enum Listener {
    /// It was started in the worktree that the port belongs to.
    Own(Pid),
    Stranger(Pid),
    /// It is another user's or in another namespace, or the system does not say.
    Hidden,
}

impl Listener {
    /// Returns `None` if the port is free.
    pub(crate) fn on(port: u16, owner: &CheckoutName) -> Option<Self> {
        if !is_in_use(port) {
            return None;
        }
        let listeners = platform::listeners(port);
        let is_own =
            |&&pid: &&Pid| platform::environment(pid).get(CHECKOUT_VARIABLE) == Some(owner.as_str().as_ref());
        Some(match (listeners.iter().find(is_own), listeners.first()) {
            (Some(&own), _) => Self::Own(own),
            (None, Some(&stranger)) => Self::Stranger(stranger),
            (None, None) => Self::Hidden,
        })
    }

    /// Names the program, as in "pid 812 (`node`)".
    pub(crate) fn describe(&self) -> String {
        let (Self::Own(pid) | Self::Stranger(pid)) = *self else { return "another program".to_owned() };
        let executable = platform::executable(pid).unwrap_or_default();
        let process = format!("pid {pid} (`{}`)", executable.file_name().unwrap_or_default().display());
        match self {
            Self::Own(_) => format!("{process}, which was started in this worktree"),
            _ => format!("another program, {process}"),
        }
    }
}

/// Binds a socket without listening on it, which disturbs no server and wakes no firewall.
pub(super) fn is_in_use(port: u16) -> bool {
    let bind = |address: IpAddr| {
        let family = if address.is_ipv4() { AddressFamily::Inet } else { AddressFamily::Inet6 };
        let socket = socket::socket(family, SockType::Stream, SockFlag::empty(), None)?;
        // Connections that a server has just closed must not count.
        socket::setsockopt(&socket, sockopt::ReuseAddr, &true)?;
        socket::bind(socket.as_raw_fd(), &SockaddrStorage::from(SocketAddr::new(address, port)))
    };
    ADDRESSES.into_iter().any(|address| bind(address) == Err(Errno::EADDRINUSE))
}
