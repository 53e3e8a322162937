//! The identity of a resource: its name, and the scope within which that name is shared.

use serde::{Deserialize, Serialize};
use uuid::Uuid;

/// The resource that the built-in steps and the cargo shim queue on.
pub(crate) const BUILD: &str = "build";
/// The resource for memory. Its capacity also limits what runs are measured to use.
pub(crate) const MEMORY: &str = "memory";

/// One resource. Two runs share it only if the name, the scope and the place are all equal.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct Resource {
    pub(crate) name: String,
    pub(crate) scope: AnyScope,
    /// The folder that the scope refers to, such as the worktree's root. The machine and team scopes have
    /// none. A port has its worktree's name here, which stays the same when that is moved.
    #[serde(rename = "place")]
    pub(crate) folder: Option<String>,
}

/// The group of callers that share a resource.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Scope {
    /// Everyone on the machine who uses the name.
    #[default]
    Machine,
    /// All the worktrees of one git repository.
    Repo,
    /// One worktree.
    Checkout,
    /// Everyone who builds into one cargo target folder.
    TargetDir,
}

/// Any scope that a stored record may have, including those that the public `Scope` lacks.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub(crate) enum AnyScope {
    Known(Scope),
    /// Everyone who uses the name on one team server. The library's queue has no such scope.
    Team,
    /// A scope that a later release has written. It keeps its name, which tells its resources from others.
    Unknown(String),
}

impl Resource {
    pub(crate) fn machine_wide(name: impl Into<String>) -> Self {
        Self { name: name.into(), scope: AnyScope::Known(Scope::Machine), folder: None }
    }

    pub(crate) fn team_wide(name: impl Into<String>) -> Self {
        Self { name: name.into(), scope: AnyScope::Team, folder: None }
    }

    pub(crate) fn is_team_wide(&self) -> bool {
        self.scope == AnyScope::Team
    }

    /// Returns the hash that stands for the resource in file names, so that its own name never becomes part
    /// of a path.
    pub(crate) fn digest(&self) -> Uuid {
        let identity = [&self.name, self.scope.name(), self.folder.as_deref().unwrap_or_default()].join("\0");
        Uuid::new_v5(&Uuid::NAMESPACE_OID, identity.as_bytes())
    }
}

impl Scope {
    fn name(self) -> &'static str {
        match self {
            Self::Machine => "machine",
            Self::Repo => "repo",
            Self::Checkout => "checkout",
            Self::TargetDir => "target-dir",
        }
    }
}

impl AnyScope {
    /// Every scope that this release knows.
    pub(crate) const ALL: &[Self] = &[
        Self::Known(Scope::Machine),
        Self::Known(Scope::Repo),
        Self::Known(Scope::Checkout),
        Self::Known(Scope::TargetDir),
        Self::Team,
    ];

    pub(crate) fn name(&self) -> &str {
        match self {
            Self::Known(scope) => scope.name(),
            Self::Team => "team",
            Self::Unknown(name) => name,
        }
    }

    /// Returns the name to show to users, which is `unknown` for a later release's scope.
    pub(crate) fn display_name(&self) -> &str {
        if matches!(self, Self::Unknown(_)) { "unknown" } else { self.name() }
    }
}

impl From<String> for AnyScope {
    fn from(name: String) -> Self {
        Self::ALL.iter().find(|scope| scope.name() == name).cloned().unwrap_or(Self::Unknown(name))
    }
}

impl From<AnyScope> for String {
    fn from(scope: AnyScope) -> Self {
        scope.name().to_owned()
    }
}
