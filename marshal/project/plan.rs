//! A plan: everything a run will do, with nothing left to look up.

use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::SharedTarget;
use crate::model::{Need, Problem, WorkKind};
use crate::queue::Request;

pub(super) const SHELL: &str = "/bin/sh";

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Plan {
    pub(crate) label: String,
    /// The steps that were asked for. With none, the plan wraps a command.
    pub(crate) named: Vec<String>,
    /// Each comes after all that it waits for.
    pub(crate) steps: Vec<Step>,
    pub(crate) keep_going: bool,
    /// For whoever asked for the plan, and so not for a supervisor.
    #[serde(skip)]
    pub(crate) warnings: Vec<Problem>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Step {
    /// None for a wrapped command.
    pub(crate) name: Option<String>,
    pub(crate) label: String,
    /// None for a group.
    pub(crate) invocation: Option<Invocation>,
    pub(crate) needs: Vec<Need>,
    /// Steps that must succeed first.
    pub(crate) after: Vec<usize>,
    /// A step that was named earlier, and must only have ended.
    pub(crate) follows: Option<usize>,
    pub(crate) priority: i32,
    pub(crate) max_wait: Option<Duration>,
    pub(crate) max_run: Option<Duration>,
    pub(crate) interactive: bool,
    pub(crate) jobserver: Option<Jobserver>,
    /// Steps with the same number build one cargo workspace.
    pub(crate) workspace: Option<usize>,
    /// No other step of the plan can run beside it.
    pub(crate) alone: bool,
    /// The caller takes marshal for cargo, and expects a SIGKILL of one to end the other.
    pub(crate) is_shimmed: bool,
    pub(crate) cargo_run: Option<CargoRun>,
    pub(crate) shared_target: Option<SharedTarget>,
    pub(crate) measured: Option<Measured>,
}

/// Of a step that has `build` on `auto`, or asks for `memory = "auto"`.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Measured {
    pub(crate) memory_capacity: Option<u64>,
    /// Its need of `memory` stands for its learned peak.
    pub(crate) needs_its_peak: bool,
    pub(crate) paced: Option<Paced>,
}

/// Of a step whose compilers take turns.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Paced {
    pub(crate) cpus: u32,
    pub(crate) kind: WorkKind,
    /// A compiler wrapper on cargo's command line.
    pub(crate) wrapper_from_option: Option<OsString>,
}

/// What `cargo run` does once it has compiled. Either way, other steps may then build its workspace.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum CargoRun {
    KeepsItsNeeds,
    FreesItsNeeds,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Jobserver {
    pub(crate) cpus: u32,
    /// Cargo decides by itself which of its children get to be parallel makes.
    pub(crate) for_make: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Invocation {
    pub(crate) program: OsString,
    pub(crate) args: Vec<OsString>,
    /// Not a `PathBuf`, which serializes only if it is UTF-8.
    pub(crate) cwd: OsString,
    pub(crate) env: Vec<(String, String)>,
}

impl Plan {
    pub(crate) fn wraps_command(&self) -> bool {
        self.named.is_empty()
    }

    pub(crate) fn needs(&self) -> impl Iterator<Item = &Need> {
        self.steps.iter().flat_map(|step| &step.needs)
    }
}

impl Step {
    /// With nothing yet from past runs.
    pub(crate) fn request(&self) -> Request {
        let request =
            self.needs.iter().cloned().fold(Request::new(&self.label), Request::need).priority(self.priority);
        self.max_wait.into_iter().fold(request, Request::timeout)
    }

    pub(crate) fn paced(&self) -> Option<&Paced> {
        self.measured.as_ref()?.paced.as_ref()
    }

    /// Whether the two can never run at once, whatever their resources allow.
    pub(crate) fn excludes(&self, other: &Self) -> bool {
        let only_build = self.cargo_run.is_none() && other.cargo_run.is_none();
        self.interactive || other.interactive || (only_build && self.builds_with(other))
    }

    pub(crate) fn builds_with(&self, other: &Self) -> bool {
        self.workspace.is_some() && self.workspace == other.workspace
    }

    pub(crate) fn waits_for(&self) -> impl Iterator<Item = usize> {
        self.after.iter().copied().chain(self.follows)
    }
}

impl Invocation {
    pub(crate) fn folder(&self) -> &Path {
        Path::new(&self.cwd)
    }

    pub(crate) fn is_script(&self) -> bool {
        self.program == SHELL
    }

    pub(crate) fn words(&self) -> impl Iterator<Item = &OsStr> {
        std::iter::once(&self.program).chain(&self.args).map(OsString::as_os_str)
    }

    /// The variable as the command will see it.
    pub(crate) fn variable(&self, name: &str) -> Option<OsString> {
        let set = self.env.iter().find(|(set, _)| set == name);
        set.map(|(_, value)| value.into()).or_else(|| std::env::var_os(name))
    }
}

/// Words as one would type them.
pub(crate) fn command_line<'a>(words: impl IntoIterator<Item = &'a OsStr>) -> String {
    let quoted = |word: &OsStr| {
        let word = word.to_string_lossy();
        let is_plain = !word.is_empty()
            && word.chars().all(|sign| sign.is_alphanumeric() || "-_./=:,+@%".contains(sign));
        shlex::try_quote(&word).ok().filter(|_| !is_plain).unwrap_or(word.clone()).into_owned()
    };
    words.into_iter().map(quoted).collect::<Vec<_>>().join(" ")
}
