//! A command that was typed to a shim, as far as that decides whether it takes a turn.

use std::ffi::{OsStr, OsString};
use std::io::{self, IsTerminal};
use std::path::Path;

use crate::config::Config;
use crate::config::shim_rules::{Family, Terms};
use crate::model::Result;
use crate::plan::{Plan, Planner, WarmStart};
use crate::process::Invocation;
use crate::tools::cargo::command::CargoCommand;
use crate::tools::long_running::{self, Session};
use crate::tools::npm::package::Manager;
use crate::tools::npm::script_call::ScriptCall;

const HEAVY_SCRIPTS: [&str; 4] = ["build", "test", "lint", "typecheck"];

/// A program that has a shim.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum ShimProgram {
    Cargo,
    Manager(Manager),
}

pub(crate) struct ShimCommand {
    pub(super) program: ShimProgram,
    pub(super) invocation: Invocation,
    /// What a rule may call it, the most particular first.
    names: Vec<String>,
    /// It takes a turn unless a rule says otherwise.
    pub(crate) is_heavy: bool,
    /// It compiles a program, which may then run for ever.
    pub(super) runs_a_program: bool,
}

/// A command that takes a turn.
pub(crate) struct QueuedCommand {
    pub(super) typed: ShimCommand,
    pub(super) terms: Terms,
}

impl ShimProgram {
    pub(crate) fn all() -> impl Iterator<Item = Self> {
        std::iter::once(Self::Cargo).chain(Manager::ALL.into_iter().rev().map(Self::Manager))
    }

    pub(crate) fn at(path: &OsStr) -> Option<Self> {
        Self::all().find(|program| Path::new(path).ends_with(program.name()))
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Cargo => "cargo",
            Self::Manager(manager) => manager.program(),
        }
    }
}

impl ShimCommand {
    /// None if no rule could make it take a turn.
    pub(crate) fn read(program: ShimProgram, real: &Path, args: &[OsString], here: &Path) -> Option<Self> {
        let invocation = Invocation::new([&[real.into()], args].concat(), here);
        let (names, is_heavy, runs_a_program) = match program {
            ShimProgram::Cargo => {
                let command = CargoCommand::of(&invocation);
                let names = command.names().filter(|names| names[0] != "marshal")?;
                // A task compiles what it likes, where a program that is run by name is the user's own.
                let is_a_task = names.iter().any(|name| name == "xtask");
                let mut words = names.last().map(String::as_str).into_iter().chain(command.arguments());
                let serves = (is_a_task || !command.compiles())
                    && (words.any(|word| !word.starts_with('-') && long_running::has_endless_name(word))
                        || long_running::has_watch_flag(&command.arguments()));
                if serves && !command.is_run() {
                    return None;
                }
                (names, command.compiles() || is_a_task, command.is_run() && (!is_a_task || serves))
            }
            ShimProgram::Manager(manager) => {
                let script = ScriptCall::parse(manager, &words(args))?.script;
                let stems = script.rmatch_indices(':').map(|(index, _)| &script[..index]);
                let names: Vec<String> = std::iter::once(script).chain(stems).map(str::to_owned).collect();
                let is_heavy = names.iter().any(|name| HEAVY_SCRIPTS.contains(&name.as_str()));
                (names, is_heavy, false)
            }
        };
        Some(Self { program, invocation, names, is_heavy, runs_a_program })
    }

    /// None if it goes straight through.
    pub(crate) fn under(self, config: &Config) -> Option<QueuedCommand> {
        let family = if self.program == ShimProgram::Cargo { Family::Cargo } else { Family::Npm };
        let terms = match config.shim.find(family, &self.names) {
            Some(rule) => rule.terms.clone(),
            None => self.is_heavy.then(Terms::default),
        };
        terms.filter(|_| !self.is_an_endless_script()).map(|terms| QueuedCommand { typed: self, terms })
    }

    /// It is asked last, since it reads `package.json`.
    fn is_an_endless_script(&self) -> bool {
        match self.program {
            ShimProgram::Cargo => false,
            ShimProgram::Manager(manager) => ScriptCall::parse(manager, &words(&self.invocation.args))
                .is_some_and(|call| call.is_endless(self.invocation.folder(), audience())),
        }
    }
}

impl QueuedCommand {
    pub(crate) fn plan(self, planner: &mut Planner) -> Result<Plan> {
        let ShimCommand { program, invocation, runs_a_program, .. } = self.typed;
        planner.shimmed(program.name(), invocation, runs_a_program, self.terms)
    }

    pub(crate) fn warm_start(&self, planner: &mut Planner) -> Option<WarmStart> {
        planner.warm_start(&self.typed.invocation)
    }

    /// Whether a rule has it need something, which a run around it may not hold.
    pub(crate) fn has_own_needs(&self) -> bool {
        self.terms.needs.is_some()
    }
}

fn words(args: &[OsString]) -> Vec<&str> {
    args.iter().map(|word| word.to_str().unwrap_or("?")).collect()
}

fn audience() -> Session {
    match std::env::var_os("CI").is_some_and(|value| !value.is_empty() && value != "false") {
        true => Session::Ci,
        false if io::stdin().is_terminal() => Session::Terminal,
        false => Session::NoTerminal,
    }
}
