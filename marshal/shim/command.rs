//! Classifies a command that was given to a shim, and finds the rule that applies to it.

use std::io::{self, IsTerminal};

use super::program::ShimProgram;
use super::tool::{self, Queued};
use crate::config::Config;
use crate::config::shim_rules::{QueueSettings, ToolFamily};
use crate::plan::CargoRun;
use crate::process::Invocation;
use crate::tools::cargo::CargoInvocation;
use crate::tools::long_running::{self, Session};
use crate::tools::npm::call::{Launcher, PackageCall, Target};
use crate::tools::npm::script_search;
use crate::tools::program_call::without_wrappers;

/// The scripts that are queued by default, together with their `:suffix` forms.
const HEAVY_SCRIPTS: [&str; 4] = ["build", "test", "lint", "typecheck"];

/// A command that was given to a shim, and that a rule could queue.
pub(super) struct ShimCommand {
    /// This is set if the command is a package manager's, or that of `npx` or `bunx`.
    launcher: Option<Launcher>,
    pub(super) command: CargoInvocation,
    /// What the command runs. Only shell text, as in `npx -c 'tsc && jest'`, has more than one part.
    parts: Vec<Part>,
    /// This is set if the command compiles a program and then runs it, perhaps for ever.
    pub(super) cargo_run: Option<CargoRun>,
}

/// One cargo command, script or tool, as the rules see it.
struct Part {
    /// The names by which a rule can match it, the most specific first.
    rule_names: Vec<(ToolFamily, String)>,
    /// Whether it is queued if no rule matches it.
    is_heavy: bool,
}

impl Part {
    fn for_script(script: &str) -> Self {
        // `test:unit:fast` also matches the rules for `test:unit` and for `test`.
        let prefixes = script.rmatch_indices(':').map(|(index, _)| &script[..index]);
        let names: Vec<&str> = std::iter::once(script).chain(prefixes).collect();
        Self {
            is_heavy: names.iter().any(|name| HEAVY_SCRIPTS.contains(name)),
            rule_names: names.into_iter().map(|name| (ToolFamily::Npm, name.to_owned())).collect(),
        }
    }

    /// Returns `None` for a call that is never queued.
    fn for_tool(name: &str, args: &[&str]) -> Option<Self> {
        let is_heavy = match tool::classify(name, args) {
            Queued::ByDefault => true,
            Queued::ByRule => false,
            Queued::Never => return None,
        };
        Some(Self { rule_names: vec![(ToolFamily::Tools, name.to_owned())], is_heavy })
    }

    fn queue_settings(&self, config: &Config) -> Option<QueueSettings> {
        match self.rule_names.iter().find_map(|(family, name)| config.shim.find(*family, name)) {
            Some(rule) => rule.queue_settings.clone(),
            None if self.is_heavy => Some(QueueSettings::default()),
            None => None,
        }
    }
}

impl ShimCommand {
    /// Returns `None` if no rule could queue the command.
    pub(super) fn classify(program: ShimProgram, invocation: Invocation) -> Option<Self> {
        let command = CargoInvocation::new(invocation);
        match program {
            ShimProgram::Cargo => Self::classify_cargo(command),
            ShimProgram::Launcher(launcher) => Self::classify_package_call(launcher, command),
            ShimProgram::Tool(name) => Self::classify_tool(name, command),
        }
    }

    fn classify_package_call(launcher: Launcher, command: CargoInvocation) -> Option<Self> {
        let call = PackageCall::parse(launcher, &arguments(command.invocation()))?;
        let mut parts = Vec::from_iter(call.script().map(Part::for_script));
        for words in call.programs() {
            if let [name, args @ ..] = without_wrappers(&words).as_slice() {
                parts.extend(Part::for_tool(name, args));
            }
        }
        // `yarn jest` is one thing with two names, so a rule of `false` for either of them must hold.
        if call.target == Target::ScriptOrProgram {
            let is_heavy = parts.iter().any(|part| part.is_heavy);
            parts = vec![Part {
                rule_names: parts.into_iter().flat_map(|part| part.rule_names).collect(),
                is_heavy,
            }];
        }
        if parts.is_empty() {
            return None;
        }
        Some(Self { launcher: Some(launcher), command, parts, cargo_run: None })
    }

    fn classify_tool(name: &str, command: CargoInvocation) -> Option<Self> {
        let args = arguments(command.invocation());
        let words: Vec<String> = std::iter::once(&name).chain(&args).map(|&word| word.to_owned()).collect();
        if long_running::is_endless_command(&words, current_session()) {
            return None;
        }
        // The shim may have been made for another project's rule, so it queues nothing without a rule here.
        let part = Part { is_heavy: false, ..Part::for_tool(name, &args)? };
        Some(Self { launcher: None, command, parts: vec![part], cargo_run: None })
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
        let is_endless = (is_xtask || !command.compiles())
            && long_running::is_endless_subcommand(subcommand, &command.subcommand_args());
        let cargo_run = if command.is_run() && (is_endless || !is_xtask) {
            Some(CargoRun::FreesItsNeeds)
        } else if is_endless {
            return None;
        } else {
            None
        };
        let is_heavy = command.compiles() || is_xtask;
        let rule_names = rule_names.into_iter().map(|name| (ToolFamily::Cargo, name)).collect();
        Some(Self { launcher: None, command, parts: vec![Part { rule_names, is_heavy }], cargo_run })
    }

    /// Returns whether the command is queued if no rule matches it.
    pub(super) fn is_heavy(&self) -> bool {
        self.parts.iter().any(|part| part.is_heavy)
    }

    /// Returns how the rules queue the command, or `None` if they do not. The first part that is queued decides.
    pub(super) fn queue_settings(&self, config: &Config) -> Option<QueueSettings> {
        self.parts.iter().find_map(|part| part.queue_settings(config))
    }

    /// Returns whether a package manager is asked to run something that serves or watches. This reads
    /// `package.json`, so ask last.
    pub(super) fn launches_endless_work(&self, config: &Config) -> bool {
        let invocation = self.command.invocation();
        let Some(call) =
            self.launcher.and_then(|launcher| PackageCall::parse(launcher, &arguments(invocation)))
        else {
            return false;
        };
        // Whoever wrote a rule for this very script knows it better than a guess does. But the rule says
        // nothing about a `--watch` that is added on the command line.
        if call.script().is_some_and(|script| config.shim.find(ToolFamily::Npm, script).is_some()) {
            return long_running::has_watch_flag(&call.args);
        }
        script_search::is_endless(&call, invocation.folder(), current_session())
    }
}

fn arguments(invocation: &Invocation) -> Vec<&str> {
    invocation.args.iter().map(|word| word.to_str().unwrap_or("?")).collect()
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
