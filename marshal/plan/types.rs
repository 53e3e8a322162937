//! A plan: everything a run will do, with nothing left to look up.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::ops::Range;
use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::config::service::{Probe, Service};
use crate::files::up_to_date::{TrackedFiles, UpToDateCheck};
use crate::model::{Need, Problem, WorkKind};
use crate::process::invocation::Invocation;
use crate::queue::{Queue, Request};
use crate::team::Server;
use crate::tools::cargo::SharedTarget;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Plan {
    pub(crate) label: String,
    /// The steps that were asked for. With none, the plan wraps a command.
    pub(crate) named: Vec<String>,
    /// Each comes after all that it waits for.
    pub(crate) steps: Vec<Step>,
    pub(crate) on_failure: OnFailure,
    /// Steps run even if they are up to date.
    pub(crate) force: bool,
    pub(crate) called_from: OsString,
    /// None unless some step has a need of the team's.
    pub(crate) server: Option<Server>,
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
    /// The command as one would type it, for whoever asked for the plan.
    #[serde(skip)]
    pub(crate) as_typed: Option<String>,
    pub(crate) needs: Vec<Need>,
    pub(crate) links: Links,
    /// The services that, once they have started, cannot end before it has.
    pub(crate) awaited_by: Vec<usize>,
    /// Of a group: the services that run until they are stopped, and that its clean-up waits for.
    pub(crate) outlasts: Vec<usize>,
    pub(crate) service: Option<Service>,
    pub(crate) tracked: Option<TrackedFiles>,
    pub(crate) priority: i32,
    pub(crate) max_wait: Option<Duration>,
    pub(crate) max_run: Option<Duration>,
    pub(crate) interactive: bool,
    pub(crate) jobserver: Option<Jobserver>,
    /// Steps with the same number build one cargo workspace.
    pub(crate) workspace: Option<usize>,
    /// No other step of the plan can run beside it.
    pub(crate) alone: bool,
    /// The caller takes marshal for the program itself, and expects a SIGKILL of one to end the other.
    pub(crate) is_shimmed: bool,
    pub(crate) cargo_run: Option<CargoRun>,
    pub(crate) shared_target: Option<SharedTarget>,
    pub(crate) warm_start: Option<WarmStart>,
    pub(crate) measured: Option<Measured>,
}

/// What a failure does to the steps that do not depend on it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum OnFailure {
    #[default]
    FinishRunning,
    KeepGoing,
    EndRunning,
}

/// How a step stands to others, by their places in the plan.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Links {
    /// Steps that must succeed first, and services that must be ready.
    pub(crate) after: Vec<usize>,
    /// A step that was named earlier, and must only have ended.
    pub(crate) follows: Option<usize>,
    /// Those that stay up until it has ended.
    pub(crate) services: Vec<usize>,
    /// The step whose `finally` it belongs to.
    pub(crate) owner: Option<usize>,
    /// The steps of its own `finally`, and of theirs.
    pub(crate) clean_up: Range<usize>,
    /// Of a group with a `finally`. It has started once any of these has.
    pub(crate) members: Vec<usize>,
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

/// Of a cargo command that takes what another worktree has compiled, if it finds itself cold.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct WarmStart {
    /// It has had its warm start if one of these files exists.
    pub(crate) marks: Vec<String>,
    pub(crate) except: Vec<String>,
    pub(crate) cpus: u32,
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

impl Plan {
    pub(crate) fn wraps_command(&self) -> bool {
        self.named.is_empty()
    }

    pub(crate) fn needs(&self) -> impl Iterator<Item = &Need> {
        self.steps.iter().flat_map(|step| &step.needs)
    }

    /// None if some step waits for as long as it must.
    pub(crate) fn longest_wait(&self) -> Option<Duration> {
        let mut work = self.steps.iter().filter(|step| step.invocation.is_some() && !step.is_clean_up());
        work.try_fold(Duration::ZERO, |longest, step| Some(longest.max(step.max_wait?)))
    }

    pub(crate) fn has_several_commands(&self) -> bool {
        self.steps.iter().filter(|step| step.invocation.is_some()).nth(1).is_some()
    }

    /// Those that a step directly waits for, with each group replaced by what that waits for.
    pub(crate) fn commands_before(&self, step: usize) -> BTreeSet<usize> {
        let (mut found, mut to_visit) = (BTreeSet::new(), Vec::from_iter(self.steps[step].waits_for()));
        while let Some(earlier) = to_visit.pop() {
            if found.insert(earlier) && self.steps[earlier].invocation.is_none() {
                to_visit.extend(self.steps[earlier].waits_for());
            }
        }
        found.retain(|&earlier| self.steps[earlier].invocation.is_some());
        found
    }

    /// The steps that this one cleans up after, nearest first.
    pub(crate) fn owners_of(&self, step: usize) -> impl Iterator<Item = usize> {
        self.steps[step].links.owners(&self.steps)
    }
}

impl Links {
    pub(super) fn owners(&self, steps: &[Step]) -> impl Iterator<Item = usize> {
        std::iter::successors(self.owner, |&owner| steps[owner].links.owner)
    }
}

impl Step {
    /// With nothing yet from past runs.
    pub(crate) fn request(&self) -> Request {
        let request =
            self.needs.iter().cloned().fold(Request::new(&self.label), Request::need).priority(self.priority);
        self.max_wait.into_iter().fold(request, Request::timeout)
    }

    /// Returns `None` for a step that has no `sources`, and so is never skipped.
    pub(crate) fn up_to_date_check(&self, queue: &Queue, is_forced: bool) -> Option<UpToDateCheck> {
        let folder = self.invocation.as_ref()?.folder().to_owned();
        Some(UpToDateCheck::new(queue, self.tracked.clone()?, folder, is_forced))
    }

    pub(crate) fn spends(&self) -> bool {
        self.needs.iter().any(|need| need.limits.is_budget())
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
        self.links.after.iter().copied().chain(self.links.follows)
    }

    pub(crate) fn is_clean_up(&self) -> bool {
        self.links.owner.is_some()
    }

    /// The steps that it is a service to.
    pub(crate) fn users(&self) -> &[usize] {
        self.service.as_ref().map_or(&[], |service| &service.users)
    }

    pub(crate) fn is_kept(&self) -> bool {
        self.service.as_ref().is_some_and(|service| service.is_kept)
    }

    pub(crate) fn probe(&self) -> Option<&Probe> {
        self.service.as_ref()?.probe.as_ref()
    }
}

impl WarmStart {
    pub(crate) fn is_due(&self) -> bool {
        !self.marks.iter().any(|mark| Path::new(mark).exists())
    }
}
