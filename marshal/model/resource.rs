use serde::{Deserialize, Serialize};
use uuid::Uuid;

/// The resource that the built-in steps and the cargo shim queue on.
pub(crate) const BUILD: &str = "build";
/// The resource whose capacity also bounds what is measured.
pub(crate) const MEMORY: &str = "memory";

/// Which resource is meant: a name, among those who share the same place.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct Resource {
    pub(crate) name: String,
    pub(crate) scope: AnyScope,
    /// The folder that the scope leads to. The whole machine has none.
    pub(crate) place: Option<String>,
}

/// Who shares a resource with whom.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Scope {
    /// Everyone who uses the name.
    #[default]
    Machine,
    /// All the worktrees of one git repository.
    Repo,
    /// One worktree.
    Checkout,
    /// Everyone who builds into one cargo target folder.
    TargetDir,
}

/// A stored scope. One from a later release keeps its name, which tells resources apart.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub(crate) enum AnyScope {
    Known(Scope),
    /// Everyone who uses the name on one server. The library's queue has no such scope.
    Team,
    Unknown(String),
}

impl Resource {
    pub(crate) fn machine_wide(name: impl Into<String>) -> Self {
        Self { name: name.into(), scope: AnyScope::Known(Scope::Machine), place: None }
    }

    pub(crate) fn of_the_team(name: impl Into<String>) -> Self {
        Self { name: name.into(), scope: AnyScope::Team, place: None }
    }

    pub(crate) fn is_the_teams(&self) -> bool {
        self.scope == AnyScope::Team
    }

    /// Stands for the resource in file names, which its own name never enters.
    pub(crate) fn digest(&self) -> Uuid {
        let identity = [&self.name, self.scope.name(), self.place.as_deref().unwrap_or_default()].join("\0");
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

    pub(crate) fn shown(&self) -> &str {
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
