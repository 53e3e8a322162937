//! The programs that have a shim.

use crate::tools::npm::call::Launcher;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum ShimProgram<'a> {
    Cargo,
    Launcher(Launcher),
    /// Any other program. It has a shim because a rule in some `[shim.tools]` names it.
    Tool(&'a str),
}

impl<'a> ShimProgram<'a> {
    /// Returns the programs that get a shim without any rule.
    pub(crate) fn built_in() -> impl Iterator<Item = Self> {
        std::iter::once(Self::Cargo).chain(Launcher::all().map(Self::Launcher))
    }

    pub(crate) fn from_name(name: &'a str) -> Self {
        Self::built_in().find(|program| program.name() == name).unwrap_or(Self::Tool(name))
    }

    pub(crate) fn name(self) -> &'a str {
        match self {
            Self::Cargo => "cargo",
            Self::Launcher(launcher) => launcher.program(),
            Self::Tool(name) => name,
        }
    }
}
