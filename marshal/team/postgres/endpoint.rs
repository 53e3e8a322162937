//! The servers that a URL lists, and how each of them is reached.

use std::fmt;
use std::net::IpAddr;
use std::path::{Path, PathBuf};

use tokio_postgres::Config;

use super::url::Parameters;

const DEFAULT_PORT: u16 = 5432;
/// Where the PostgreSQL packages of Linux distributions put their socket. Other builds use `/tmp`.
const PACKAGED_SOCKET_FOLDER: &str = "/var/run/postgresql";

/// One entry of the URL's list of hosts.
pub(super) struct Endpoint {
    host: Host,
    port: u16,
}

enum Host {
    /// The folder that holds a Unix socket.
    Socket(PathBuf),
    /// The certificate is checked against `name`. That is looked up only if there is no `address`.
    Network { name: String, address: Option<IpAddr> },
}

impl Endpoint {
    /// Pairs up the lists `host`, `hostaddr` and `port`. The result is never empty.
    pub(super) fn list(parameters: &Parameters) -> Result<Vec<Self>, String> {
        let (names, addresses) = (parameters.list("host")?, parameters.list("hostaddr")?);
        let ports = parameters.list("port")?;
        if !names.is_empty() && !addresses.is_empty() && names.len() != addresses.len() {
            return Err("`hostaddr` must have one address for each `host`".to_owned());
        }
        let count = names.len().max(addresses.len()).max(1);
        if ports.len() > 1 && ports.len() != count {
            return Err("`port` must have one number, or one for each `host`".to_owned());
        }
        let endpoint = |index| {
            let [name, address] = [&names, &addresses].map(|list| list.get(index).copied().unwrap_or(""));
            let port = match ports.get(index).or(ports.first()) {
                None | Some(&"") => DEFAULT_PORT,
                Some(text) => match text.parse() {
                    Ok(port @ 1..) => port,
                    _ => return Err("`port` is a number from 1 to 65535".to_owned()),
                },
            };
            Ok(Self { host: Host::new(name, address)?, port })
        };
        (0..count).map(endpoint).collect()
    }

    pub(super) fn is_socket(&self) -> bool {
        matches!(self.host, Host::Socket(_))
    }

    /// Whether the connection stays on this machine. No name but `localhost` counts, since anyone who answers
    /// a lookup decides where another name leads.
    pub(super) fn is_local(&self) -> bool {
        let is_loopback = |address: IpAddr| address.to_canonical().is_loopback();
        match &self.host {
            Host::Socket(_) => true,
            Host::Network { address: Some(address), .. } => is_loopback(*address),
            Host::Network { name, address: None } => {
                name.eq_ignore_ascii_case("localhost") || name.parse().is_ok_and(is_loopback)
            }
        }
    }

    /// Adds this host to settings that have none yet.
    pub(super) fn add_to(&self, config: &mut Config) {
        match &self.host {
            Host::Socket(folder) => config.host_path(folder),
            Host::Network { name, address: None } => config.host(name),
            Host::Network { name, address: Some(address) } => config.host(name).hostaddr(*address),
        };
        config.port(self.port);
    }
}

impl Host {
    fn new(name: &str, address: &str) -> Result<Self, String> {
        let is_folder = name.starts_with('/');
        if name.starts_with('@') {
            return Err("`host` cannot be an abstract socket".to_owned());
        }
        if !address.is_empty() {
            let name = if name.is_empty() || is_folder { address } else { name };
            let address = address.parse().map_err(|_| "`hostaddr` is a list of IP addresses")?;
            return Ok(Self::Network { name: name.to_owned(), address: Some(address) });
        }
        Ok(match name {
            "" => Self::Socket(default_socket_folder().into()),
            _ if is_folder => Self::Socket(name.into()),
            _ => Self::Network { name: name.to_owned(), address: None },
        })
    }
}

/// Only one folder is tried. If `/tmp` were a fallback, any user could put a socket there and be sent the
/// password while the real server is down.
fn default_socket_folder() -> &'static str {
    if Path::new(PACKAGED_SOCKET_FOLDER).is_dir() { PACKAGED_SOCKET_FOLDER } else { "/tmp" }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let port = self.port;
        match &self.host {
            Host::Socket(folder) => write!(out, "{}:{port}", folder.display()),
            Host::Network { name, .. } if name.contains(':') => write!(out, "[{name}]:{port}"),
            Host::Network { name, .. } => write!(out, "{name}:{port}"),
        }
    }
}
