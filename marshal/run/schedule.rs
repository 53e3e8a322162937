//! Which steps may join the queue next.

use crate::project::Plan;

/// A generous count for a ticket, its watches, its pipes and its jobserver.
const DESCRIPTORS_PER_STEP: u64 = 16;

#[derive(Clone, Copy, PartialEq, Eq)]
enum StepState {
    Pending,
    Active,
    /// `cargo run`, which has no more use for its workspace.
    Compiled,
    Succeeded,
    /// Failed or skipped.
    Unsuccessful,
}

pub(super) enum Next {
    Begin(usize),
    Skip(usize),
}

pub(super) struct Schedule<'a> {
    plan: &'a Plan,
    states: Vec<StepState>,
    active: Vec<usize>,
    most_active: usize,
    /// No step before this one can move until another ends.
    cursor: usize,
    halted: bool,
}

impl<'a> Schedule<'a> {
    pub(super) fn new(plan: &'a Plan) -> Self {
        let descriptors = nix::sys::resource::getrlimit(nix::sys::resource::Resource::RLIMIT_NOFILE)
            .map_or(256, |(soft, _)| soft);
        let most_active = usize::try_from((descriptors / DESCRIPTORS_PER_STEP).saturating_sub(2))
            .unwrap_or(usize::MAX)
            .max(1);
        let states = vec![StepState::Pending; plan.steps.len()];
        Self { plan, states, active: Vec::new(), most_active, cursor: 0, halted: false }
    }

    pub(super) fn next(&mut self) -> Option<Next> {
        while let Some(step) = self.plan.steps.get(self.cursor) {
            let index = self.cursor;
            self.cursor += 1;
            let is_over = |earlier: usize| {
                matches!(self.states[earlier], StepState::Succeeded | StepState::Unsuccessful)
            };
            if self.states[index] != StepState::Pending || !step.waits_for().all(is_over) {
                continue;
            }
            let may_run = !self.halted
                && step.after.iter().all(|&earlier| self.states[earlier] == StepState::Succeeded);
            let is_in_the_way = |&index: &usize| {
                let other = &self.plan.steps[index];
                step.excludes(other) || (self.states[index] == StepState::Active && step.builds_with(other))
            };
            let has_room = self.active.len() < self.most_active && !self.active.iter().any(is_in_the_way);
            match (may_run, &step.invocation) {
                (true, None) => self.states[index] = StepState::Succeeded,
                (false, None) => self.states[index] = StepState::Unsuccessful,
                (false, Some(_)) => {
                    self.states[index] = StepState::Unsuccessful;
                    return Some(Next::Skip(index));
                }
                (true, Some(_)) if has_room => {
                    self.states[index] = StepState::Active;
                    self.active.push(index);
                    return Some(Next::Begin(index));
                }
                (true, Some(_)) => {}
            }
        }
        None
    }

    pub(super) fn note_compiled(&mut self, step: usize) {
        (self.states[step], self.cursor) = (StepState::Compiled, 0);
    }

    pub(super) fn end(&mut self, step: usize, succeeded: bool) {
        self.states[step] = if succeeded { StepState::Succeeded } else { StepState::Unsuccessful };
        self.active.retain(|&other| other != step);
        self.halted |= !succeeded && !self.plan.keep_going;
        self.cursor = 0;
    }

    /// From now on every step that has not begun is skipped.
    pub(super) fn halt(&mut self) {
        (self.halted, self.cursor) = (true, 0);
    }

    pub(super) fn is_halted(&self) -> bool {
        self.halted
    }
}
