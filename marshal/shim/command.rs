//! Classifies a command that was given to a shim, and finds the rule that applies to it.

use std::io::{self, IsTerminal};

use super::program::ShimProgram;
use crate::config::Config;
use crate::config::shim_rules::{QueueSettings, ToolFamily};
use crate::plan::CargoRun;
use crate::process::Invocation;
use crate::tools::cargo::CargoInvocation;
use crate::tools::long_running::{self, Session};
use crate::tools::npm::script_call::ScriptCall;

/// The scripts that are queued by default, together with their `:suffix` forms.
const HEAVY_SCRIPTS: [&str; 4] = ["build", "test", "lint", "typecheck"];

/// A command that was given to a shim, and that a rule could queue.
pub(super) struct ShimCommand {
    program: ShimProgram,
    pub(super) command: CargoInvocation,
    /// The names by which a rule can match the command, the most specific first.
    rule_names: Vec<String>,
    /// Whether the command is queued if no rule matches it.
    pub(super) is_heavy: bool,
    /// This is set if the command compiles a program and then runs it, perhaps for ever.
    pub(super) cargo_run: Option<CargoRun>,
}

impl ShimCommand {
    /// Returns `None` if no rule could queue the command.
    pub(super) fn classify(program: ShimProgram, invocation: Invocation) -> Option<Self> {
        let command = CargoInvocation::new(invocation);
        match program {
            ShimProgram::Cargo => Self::classify_cargo(command),
            ShimProgram::Manager(_) => Self::classify_script(program, command),
        }
    }

    fn classify_script(program: ShimProgram, command: CargoInvocation) -> Option<Self> {
        // `test:unit:fast` also matches the rules for `test:unit` and for `test`.
        let script = script_call(program, command.invocation())?.script;
        let prefixes = script.rmatch_indices(':').map(|(index, _)| &script[..index]);
        let rule_names: Vec<String> = std::iter::once(script).chain(prefixes).map(str::to_owned).collect();
        let is_heavy = rule_names.iter().any(|name| HEAVY_SCRIPTS.contains(&name.as_str()));
        Some(Self { program, command, rule_names, is_heavy, cargo_run: None })
    }

    fn classify_cargo(command: CargoInvocation) -> Option<Self> {
        let subcommand = command.subcommand()?;
        let mut rule_names = command.aliases().to_vec();
        rule_names.push(subcommand.to_owned());
        if rule_names[0] == "marshal" {
            return None;
        }
        // An xtask may compile more while it runs, so it keeps its slot. Any other program is the user's own.
        let is_xtask = rule_names.iter().any(|name| name == "xtask");
        let is_endless =
            (is_xtask || !command.compiles()) && looks_endless(subcommand, &command.subcommand_args());
        let cargo_run = if command.is_run() && (is_endless || !is_xtask) {
            Some(CargoRun::FreesItsNeeds)
        } else if is_endless {
            return None;
        } else {
            None
        };
        let is_heavy = command.compiles() || is_xtask;
        Some(Self { program: ShimProgram::Cargo, command, rule_names, is_heavy, cargo_run })
    }

    /// Returns the needs and the priority with which the rules queue the command, or `None` if they do not.
    pub(super) fn queue_settings(&self, config: &Config) -> Option<QueueSettings> {
        let family = match self.program {
            ShimProgram::Cargo => ToolFamily::Cargo,
            ShimProgram::Manager(_) => ToolFamily::Npm,
        };
        match config.shim.find(family, &self.rule_names) {
            Some(rule) => rule.queue_settings.clone(),
            None if self.is_heavy => Some(QueueSettings::default()),
            None => None,
        }
    }

    /// Returns whether the command runs a script that serves or watches. This reads `package.json`, so ask
    /// last.
    pub(super) fn runs_endless_script(&self) -> bool {
        let invocation = self.command.invocation();
        script_call(self.program, invocation)
            .is_some_and(|call| call.is_endless(invocation.folder(), current_session()))
    }
}

/// Returns whether a subcommand or its arguments suggest a server or a watcher, as `watch` and `xtask serve`
/// do.
fn looks_endless(subcommand: &str, args: &[&str]) -> bool {
    let mut operands = std::iter::once(&subcommand).chain(args).filter(|word| !word.starts_with('-'));
    operands.any(|word| long_running::has_endless_name(word)) || long_running::has_watch_flag(args)
}

fn script_call(program: ShimProgram, invocation: &Invocation) -> Option<ScriptCall<'_>> {
    let ShimProgram::Manager(manager) = program else { return None };
    let words: Vec<&str> = invocation.args.iter().map(|word| word.to_str().unwrap_or("?")).collect();
    ScriptCall::parse(manager, &words)
}

fn current_session() -> Session {
    if std::env::var_os("CI").is_some_and(|value| !value.is_empty() && value != "false") {
        Session::Ci
    } else if io::stdin().is_terminal() {
        Session::Terminal
    } else {
        Session::NoTerminal
    }
}
