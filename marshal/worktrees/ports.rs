//! Gives each worktree a port of a resource's range, which it keeps until it is gone.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::listeners::is_in_use;
use super::location::Whereabouts;
use super::registry::{Access, Registry, Worktree};
use crate::model::{Problem, Result};
use crate::sys::Survives;
use crate::sys::files::with_tilde;

/// Browsers and `fetch` refuse to connect to these, as the Fetch standard demands. They are handed out last.
const BLOCKED_BY_BROWSERS: [u16; 19] = [
    1719, 1720, 1723, 2049, 3659, 4045, 4190, 5060, 5061, 6000, 6566, 6665, 6666, 6667, 6668, 6669, 6679,
    6697, 10080,
];
/// The error for a range that is used up names the users of this many ports.
const MAX_LISTED: usize = 40;

/// The value of a resource's `ports`. It is never empty.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct PortRange {
    first: u16,
    last: u16,
}

/// A worktree's port for one resource.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Port {
    pub(crate) resource: String,
    pub(crate) number: u16,
}

/// For each port that has been handed out, the worktree and the resource that have it.
type Owners<'a> = BTreeMap<u16, (&'a Worktree, &'a str)>;

impl PortRange {
    fn contains(self, port: u16) -> bool {
        (self.first..=self.last).contains(&port)
    }

    fn best_first(self) -> Vec<u16> {
        let mut ports = Vec::from_iter(self.first..=self.last);
        ports.sort_by_key(|port| BLOCKED_BY_BROWSERS.contains(port));
        ports
    }
}

impl FromStr for PortRange {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (first, last) = text.split_once('-').unwrap_or((text, text));
        match (first.trim().parse(), last.trim().parse()) {
            (Ok(first @ 1..), Ok(last)) if first <= last => Ok(Self { first, last }),
            _ => Err(format!("`{text}` is not a range such as \"4000-4999\", rising and within 1 to 65535")),
        }
    }
}

impl fmt::Display for PortRange {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}-{}", self.first, self.last)
    }
}

impl Worktree {
    /// Returns the worktree's port for `resource`, and gives it one if it has none in the `range`. The `project`
    /// is the folder of the config file within the worktree, since two projects may use one name.
    pub(crate) fn port(
        &mut self,
        registry: Registry,
        project: &Path,
        resource: &str,
        range: PortRange,
        access: Access,
    ) -> Result<Port> {
        let full_name = project.join(resource).to_string_lossy().into_owned();
        let number = match self.port_within(&full_name, range) {
            Some(number) => number,
            None => self.assign(registry, &full_name, range, access)?,
        };
        self.ports.insert(full_name, number);
        Ok(Port { resource: resource.to_owned(), number })
    }

    fn port_within(&self, resource: &str, range: PortRange) -> Option<u16> {
        self.ports.get(resource).copied().filter(|&port| range.contains(port))
    }

    fn assign(&self, registry: Registry, resource: &str, range: PortRange, access: Access) -> Result<u16> {
        let lock = if access == Access::Record { Some(registry.lock()?) } else { None };
        let all = registry.all()?;
        // Another run of this worktree may have been quicker.
        let stored = all.iter().find(|other| other.key == self.key);
        if let Some(number) = stored.and_then(|stored| stored.port_within(resource, range)) {
            return Ok(number);
        }
        let mut owners = Owners::new();
        for worktree in all.iter().chain([self]) {
            owners.extend(worktree.ports.iter().map(|(name, &port)| (port, (worktree, name.as_str()))));
        }
        let number = choose(range, &owners).ok_or_else(|| used_up(resource, range, &owners))?;
        if let Some(lock) = &lock {
            // The port is taken away first, so that no crash leaves it with both.
            if let Some(&(gone, name)) = owners.get(&number) {
                registry.update(gone, lock, Survives::PowerCut, |record| _ = record.ports.remove(name))?;
            }
            registry.update(self, lock, Survives::PowerCut, |record| {
                _ = record.ports.insert(resource.into(), number)
            })?;
            tracing::debug!(resource, port = number, "the worktree has got a port");
        }
        Ok(number)
    }
}

/// The port of a worktree that is gone is taken only when no other is left. One that was moved too far to be found
/// thus usually gets its port back.
fn choose(range: PortRange, owners: &Owners) -> Option<u16> {
    let ports = range.best_first();
    let unassigned = ports.iter().filter(|port| !owners.contains_key(port));
    let is_given_back =
        |port: &&u16| owners.get(port).is_some_and(|(owner, _)| owner.whereabouts() == Whereabouts::Gone);
    unassigned.chain(ports.iter().filter(is_given_back)).copied().find(|&port| !is_in_use(port))
}

fn used_up(resource: &str, range: PortRange, owners: &Owners) -> Problem {
    let mut message =
        format!("no port of `{resource}` is left for this worktree, since all of {range} are taken:");
    for port in (range.first..=range.last).take(MAX_LISTED) {
        let user = match owners.get(&port).map(|&(owner, name)| (owner, name, owner.whereabouts())) {
            Some((_, name, Whereabouts::At(root))) => format!("`{name}` of {}", with_tilde(root)),
            Some((owner, name, Whereabouts::Unreachable)) => {
                format!("`{name}` of {}, which cannot be seen from here", with_tilde(owner.root()))
            }
            Some((_, _, Whereabouts::Gone)) | None => "another program is listening on it".to_owned(),
        };
        message += &format!("\n{port}  {user}");
    }
    if usize::from(range.last - range.first) >= MAX_LISTED {
        message += "\n…";
    }
    Problem::new(message)
        .help("widen `ports`, or remove a worktree; `cargo marshal worktrees --all` lists them")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_is_two_rising_ports_or_one() {
        assert_eq!(" 4000 - 4999".parse(), Ok(PortRange { first: 4000, last: 4999 }));
        assert_eq!("80".parse(), Ok(PortRange { first: 80, last: 80 }));
        for wrong in ["", "0-10", "10-9", "1-65536", "1-2-3", "4000..4999", "-5"] {
            assert!(wrong.parse::<PortRange>().is_err(), "{wrong}");
        }
    }

    #[test]
    fn a_port_that_browsers_refuse_comes_last() {
        assert_eq!(PortRange { first: 4044, last: 4046 }.best_first(), [4044, 4046, 4045]);
    }
}
