//! Which steps may join the queue next, which are no longer wanted, and when each may let go of its slot.

use crate::plan::{OnFailure, Plan, Step};

/// A generous count for a ticket, its watches, its pipes and its jobserver.
const DESCRIPTORS_PER_STEP: u64 = 16;

#[derive(Clone, Copy, PartialEq, Eq)]
enum StepState {
    Pending,
    Active,
    /// `cargo run`, which has no more use for its workspace.
    Compiled,
    /// A service that others may use.
    Ready,
    /// Its command is over, and its clean-up may not be.
    Ended(Standing),
    Over(Standing),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Standing {
    Passed,
    /// Failed or skipped.
    Unsuccessful,
}

pub(super) enum Next {
    Begin(usize),
    Skip(usize),
}

/// Why a step that has begun should go no further.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Unwanted {
    /// Another has failed, or the run was stopped. If its command has started, it may finish.
    Halted,
    FailFast,
    ServiceDown(usize),
    /// It is a service, and nobody is left to use it.
    Unused,
}

pub(super) struct Schedule<'a> {
    plan: &'a Plan,
    states: Vec<StepState>,
    has_started: Vec<bool>,
    /// Services that have failed, or have ended by themselves.
    is_down: Vec<bool>,
    active: Vec<usize>,
    most_active: usize,
    /// No step before this one can move until another changes.
    cursor: usize,
    has_changed: bool,
    halted: bool,
    has_failure: bool,
}

impl<'a> Schedule<'a> {
    pub(super) fn new(plan: &'a Plan) -> Self {
        let descriptors = nix::sys::resource::getrlimit(nix::sys::resource::Resource::RLIMIT_NOFILE)
            .map_or(256, |(soft, _)| soft);
        let most_active = usize::try_from((descriptors / DESCRIPTORS_PER_STEP).saturating_sub(2))
            .unwrap_or(usize::MAX)
            .max(1);
        let count = plan.steps.len();
        Self {
            plan,
            states: vec![StepState::Pending; count],
            has_started: vec![false; count],
            is_down: vec![false; count],
            active: Vec::new(),
            most_active,
            cursor: 0,
            has_changed: false,
            halted: false,
            has_failure: false,
        }
    }

    pub(super) fn next(&mut self) -> Option<Next> {
        while let Some(step) = self.plan.steps.get(self.cursor) {
            let index = self.cursor;
            self.cursor += 1;
            if step.invocation.is_none() {
                self.advance_group(index);
                continue;
            }
            match self.may_run(index) {
                Some(false) => {
                    self.set(index, StepState::Over(Standing::Unsuccessful));
                    return Some(Next::Skip(index));
                }
                Some(true) if self.has_room_for(step) => {
                    self.states[index] = StepState::Active;
                    self.active.push(index);
                    return Some(Next::Begin(index));
                }
                Some(true) | None => {}
            }
        }
        None
    }

    pub(super) fn unwanted(&self, index: usize) -> Option<Unwanted> {
        let step = &self.plan.steps[index];
        if self.is_unused(index) {
            return Some(Unwanted::Unused);
        }
        // A clean-up goes on without the services that it has from its owner.
        let is_lost = |&&service: &&usize| {
            self.is_down[service] && self.plan.steps[service].links.owner == step.links.owner
        };
        if let Some(&service) = step.links.services.iter().find(is_lost) {
            return Some(Unwanted::ServiceDown(service));
        }
        if step.is_clean_up() {
            return None;
        }
        // A service is ended once its users have been.
        let ends_at_once = self.plan.on_failure == OnFailure::EndRunning && step.service.is_none();
        self.halted.then_some(if self.has_failure && ends_at_once {
            Unwanted::FailFast
        } else {
            Unwanted::Halted
        })
    }

    /// How a step whose command is over has done, once nothing is left that needs its slot.
    pub(super) fn result(&self, index: usize) -> Option<Standing> {
        let StepState::Ended(own) = self.states[index] else { return None };
        let step = &self.plan.steps[index];
        let mut clean_up = step.links.clean_up.clone();
        let is_cleaned_up = self.are_over(step.users()) && clean_up.clone().all(|other| self.is_over(other));
        // The clean-up of a step that never started is skipped, which is no fault.
        let is_own_failure =
            |other: usize| self.plan.steps[other].links.owner == Some(index) && self.has_failed(other);
        let has_failed = self.has_started[index] && clean_up.any(is_own_failure);
        is_cleaned_up.then_some(if has_failed { Standing::Unsuccessful } else { own })
    }

    /// Whether some step still has a use for the service.
    pub(super) fn is_needed(&self, service: usize) -> bool {
        let steps = &self.plan.steps;
        let awaits_its_end =
            |user: usize| self.plan.owners_of(user).any(|owner| steps[owner].outlasts.contains(&service));
        steps[service].users().iter().any(|&user| !self.is_over(user) && !awaits_its_end(user))
    }

    /// Whether any step has yet to join the line.
    pub(super) fn has_pending(&self) -> bool {
        let is_pending =
            |(step, state): (&Step, &StepState)| step.invocation.is_some() && *state == StepState::Pending;
        self.plan.steps.iter().zip(&self.states).rev().any(is_pending)
    }

    pub(super) fn note_started(&mut self, step: usize) {
        self.has_started[step] = true;
    }

    pub(super) fn note_compiled(&mut self, step: usize) {
        if self.states[step] == StepState::Active {
            self.set(step, StepState::Compiled);
        }
    }

    pub(super) fn note_ready(&mut self, service: usize) {
        self.set(service, StepState::Ready);
    }

    /// Says whether this is news.
    pub(super) fn note_down(&mut self, service: usize) -> bool {
        let is_news = !std::mem::replace(&mut self.is_down[service], true);
        if is_news {
            self.set(service, self.states[service]);
        }
        is_news
    }

    pub(super) fn note_ended(&mut self, step: usize, standing: Standing) {
        self.is_down[step] |= standing == Standing::Unsuccessful;
        self.active.retain(|&other| other != step);
        self.set(step, StepState::Ended(standing));
    }

    pub(super) fn note_over(&mut self, step: usize, standing: Standing) {
        self.set(step, StepState::Over(standing));
    }

    pub(super) fn note_failure(&mut self) {
        self.has_failure = true;
        self.halted |= self.plan.on_failure != OnFailure::KeepGoing;
    }

    /// From now on every step that has not begun is skipped, unless it cleans up.
    pub(super) fn halt(&mut self) {
        (self.halted, self.cursor, self.has_changed) = (true, 0, true);
    }

    /// Whether any step has moved on since the last call, which may let others do so.
    pub(super) fn take_change(&mut self) -> bool {
        std::mem::take(&mut self.has_changed)
    }

    fn set(&mut self, step: usize, state: StepState) {
        (self.states[step], self.cursor, self.has_changed) = (state, 0, true);
    }

    fn advance_group(&mut self, index: usize) {
        let Step { links, outlasts, .. } = &self.plan.steps[index];
        if let Some(may_run) =
            self.may_run(index).filter(|_| outlasts.iter().all(|&kept| self.has_ended(kept)))
        {
            self.has_started[index] = links.members.iter().any(|&member| self.has_started[member]);
            self.set(
                index,
                StepState::Ended(if may_run { Standing::Passed } else { Standing::Unsuccessful }),
            );
        }
        if let Some(standing) = self.result(index) {
            self.note_over(index, standing);
        }
    }

    /// None unless it is pending, and has nothing more to wait for.
    fn may_run(&self, index: usize) -> Option<bool> {
        let step = &self.plan.steps[index];
        // A service keeps its slot until its users are over, so those cannot wait for that.
        let is_settled = |earlier: usize| match self.states[earlier] {
            StepState::Ready | StepState::Over(_) => true,
            StepState::Ended(_) => self.plan.steps[earlier].service.is_some(),
            StepState::Pending | StepState::Active | StepState::Compiled => false,
        };
        if self.states[index] != StepState::Pending || !step.waits_for().all(is_settled) {
            return None;
        }
        if let Some(owner) = step.links.owner {
            match self.states[owner] {
                StepState::Ended(_) if !self.has_started[owner] => return Some(false),
                StepState::Ended(_) if self.are_over(self.plan.steps[owner].users()) => {}
                StepState::Over(_) => return Some(false),
                _ => return None,
            }
        }
        let has_passed = |&earlier: &usize| {
            !matches!(
                self.states[earlier],
                StepState::Ended(Standing::Unsuccessful) | StepState::Over(Standing::Unsuccessful)
            )
        };
        let is_wanted = step.invocation.is_none() || self.unwanted(index).is_none();
        Some(is_wanted && step.links.after.iter().all(has_passed))
    }

    fn has_room_for(&self, step: &Step) -> bool {
        let is_in_the_way = |&index: &usize| {
            let other = &self.plan.steps[index];
            match self.states[index] {
                // The next step may want its port.
                _ if self.is_unused(index) => true,
                StepState::Ready => other.interactive,
                state => step.excludes(other) || (state == StepState::Active && step.builds_with(other)),
            }
        };
        let working = self.active.iter().filter(|&&index| self.states[index] != StepState::Ready);
        working.count() < self.most_active && !self.active.iter().any(is_in_the_way)
    }

    fn is_unused(&self, index: usize) -> bool {
        let Some(service) = &self.plan.steps[index].service else { return false };
        (!service.is_kept || self.halted) && !self.is_needed(index)
    }

    fn has_ended(&self, step: usize) -> bool {
        matches!(self.states[step], StepState::Ended(_) | StepState::Over(_))
    }

    fn is_over(&self, step: usize) -> bool {
        matches!(self.states[step], StepState::Over(_))
    }

    fn has_failed(&self, step: usize) -> bool {
        self.states[step] == StepState::Over(Standing::Unsuccessful)
    }

    fn are_over(&self, steps: &[usize]) -> bool {
        steps.iter().all(|&step| self.is_over(step))
    }
}
