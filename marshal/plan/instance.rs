//! The identity of a node in a plan.

use std::ffi::OsString;

/// What makes one use of a declared step differ from another.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Parameters<'a> {
    /// The arguments that follow `--` on the command line.
    pub(super) extra_args: &'a [OsString],
}

/// A request to run a declared step with certain parameters. Calls sort in the order of the config file.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct StepCall<'a> {
    /// The step's index among the declared steps.
    pub(super) declared: usize,
    pub(super) parameters: Parameters<'a>,
}

/// The part of a plan in which a step is called.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Context {
    /// The steps on the command line, and all that they depend on.
    Main,
    /// The `finally` of the step that has this index in the plan.
    CleanUpOf(usize),
}

/// One node of a plan. Equal calls in the same context are one node, which runs once.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct StepInstance<'a> {
    pub(super) call: StepCall<'a>,
    pub(super) context: Context,
}

impl StepCall<'_> {
    pub(super) fn without_parameters(declared: usize) -> Self {
        Self { declared, parameters: Parameters::default() }
    }
}

impl Context {
    /// Returns the plan index of the step that this context cleans up after.
    pub(super) fn cleans_up_after(self) -> Option<usize> {
        match self {
            Self::Main => None,
            Self::CleanUpOf(index) => Some(index),
        }
    }
}
