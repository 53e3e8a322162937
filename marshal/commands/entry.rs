//! Where the process starts. This one binary is also the shims, the compiler wrapper and the helper
//! processes, so it first decides what it was started as.

use std::ffi::{OsStr, OsString};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{ExitCode, ExitStatus};

use anstream::ColorChoice;
use clap::Parser;

use super::args::{Arguments, Command};
use super::context::Context;
use super::{complete, dispatch, help, run, shim_call};
use crate::cache::{compiler, script};
use crate::exec::{self, Surface};
use crate::gc::automatic;
use crate::jobs::{prune, supervisor};
use crate::model::{Problem, Result, exit};
use crate::pace::wrapper::WrappedCompiler;
use crate::pace::wrapper_path;
use crate::process::helper::Role;
use crate::process::{capture, signals, trace};
use crate::shim::{ShimProgram, link};
use crate::sys::debug_log::{self, LOG_VARIABLE};
use crate::team::lease_holder;
use crate::tools::cargo::toolchain::{self, Rustup};
use crate::ui::{RunView, Shell, Verbosity};

/// Runs the command line that this process was given.
pub fn main() -> ExitCode {
    let words: Vec<OsString> = std::env::args_os().collect();
    let result = match StartedAs::classify(&words) {
        StartedAs::Shim { program, args } => {
            start_debug_log(Shell::default);
            shim_call::act_as(program, args)
        }
        // The wrapper must not log, because cargo stores a compiler's stderr and replays it in later builds.
        StartedAs::CompilerWrapper { name, compiler, args } => {
            compiler::run(&WrappedCompiler::new(name, compiler, args)).map(end_like_child)
        }
        StartedAs::BuildScript { script } => script::run(script).map(end_like_child),
        StartedAs::Tracer { args } => match trace::tracer::main(args) {
            Ok(()) => Ok(exit::SUCCESS),
            Err(cause) => Err(Problem::new(format!("cannot trace a command: {cause}"))),
        },
        StartedAs::Helper { role, args } => run_helper(role, args),
        StartedAs::Completion { typed_words } => complete::print_candidates(typed_words),
        StartedAs::Command => run_command(words),
    };
    ExitCode::from(result.unwrap_or_else(|problem| report_error(Shell::default(), &problem)))
}

/// What this process was started as.
enum StartedAs<'a> {
    /// A shim, such as the link named `cargo`.
    Shim { program: ShimProgram<'a>, args: &'a [OsString] },
    /// The wrapper that paces or reuses a compile. `name` is the path by which cargo started it.
    CompilerWrapper { name: &'a OsStr, compiler: &'a OsStr, args: &'a [OsString] },
    /// The stand-in for a build script, which has handed itself over.
    BuildScript { script: &'a Path },
    /// The process that watches a compiler or a build script.
    Tracer { args: &'a [OsString] },
    /// A helper process of another marshal.
    Helper { role: Role, args: &'a [OsString] },
    /// The hidden command that a shell's completion script calls.
    Completion { typed_words: &'a [OsString] },
    /// An ordinary command, such as `cargo marshal run`.
    Command,
}

impl<'a> StartedAs<'a> {
    /// The order of the tests matters. A shim's name wins, because its arguments belong to the real program.
    fn classify(words: &'a [OsString]) -> Self {
        let [name, args @ ..] = words else { return Self::Command };
        if let Some(program) = link::started_as(name) {
            return Self::Shim { program, args };
        }
        let [first, rest @ ..] = args else { return Self::Command };
        if let [script] = rest
            && first == script::HIDDEN_COMMAND
        {
            Self::BuildScript { script: script.as_ref() }
        } else if first == trace::HIDDEN_COMMAND {
            Self::Tracer { args: rest }
        } else if wrapper_path::is_wrapping(name, first) {
            Self::CompilerWrapper { name, compiler: first, args: rest }
        } else if let Some(role) = Role::from_argument(first) {
            Self::Helper { role, args: rest }
        } else if first == complete::HIDDEN_COMMAND {
            Self::Completion { typed_words: rest }
        } else {
            Self::Command
        }
    }
}

fn run_command(mut words: Vec<OsString>) -> Result<u8> {
    let is_through_cargo = words.get(1).is_some_and(|word| word == "marshal");
    if is_through_cargo {
        words.remove(1);
    }
    signals::survive_file_size_limit();
    let arguments = match Arguments::try_parse_from(&words) {
        Ok(arguments) => arguments,
        Err(error) => {
            // A request for help arrives as an error too, and only the full description has the examples.
            let error = help::command().try_get_matches_from(words).err().unwrap_or(error);
            return dispatch::show_usage(&error);
        }
    };
    let shell = Shell::new(arguments.quiet, arguments.colour());
    start_debug_log(|| shell);
    if is_through_cargo {
        let runs_steps = matches!(arguments.command, Command::Run(_));
        let rustup = if runs_steps { Rustup::MayBeAsked } else { Rustup::NotWorthAsking };
        // SAFETY: no other thread exists.
        unsafe { toolchain::forget_cargos_choices(rustup) };
    }
    let context = Context { shell, config_file: arguments.config };
    // The error is reported here, where `--color` is known.
    Ok(dispatch::execute(arguments.command, &context).unwrap_or_else(|problem| report_error(shell, &problem)))
}

fn run_helper(role: Role, args: &[OsString]) -> Result<u8> {
    match role {
        Role::OutputDrainer => capture::drainer_main().map_err(Problem::cannot_print)?,
        Role::Watchdog => exec::watchdog_main(),
        Role::CleanUpWatcher => run::watch_clean_up()?,
        Role::LeaseHolder => lease_holder::main().map_err(Problem::cannot_print)?,
        Role::Supervisor => supervise(args)?,
        Role::Pruner => prune::main()?,
        Role::Collector => automatic::main(args)?,
    }
    Ok(exit::SUCCESS)
}

fn supervise(args: &[OsString]) -> Result<()> {
    // Stderr is still the job's lock, so no warning can be printed. The submitter has checked the variable.
    let _ = debug_log::start();
    let id = args.first().map(|id| id.to_string_lossy()).unwrap_or_default();
    let id = id.parse().map_err(|cause| Problem::new(format!("bad job id: {cause}")))?;
    signals::survive_file_size_limit();
    let shell = Shell::new(false, Some(ColorChoice::Never));
    supervisor::main(id, |plan| {
        Box::new(RunView::new(shell, plan, Surface::Log, Verbosity::for_plan(plan, Surface::Log)))
    })
}

/// Starts the debug log if `MARSHAL_LOG` asks for it. A value that does not parse gets a warning and is then
/// unset, so that the shims and nested runs below this process do not repeat the warning.
fn start_debug_log(shell: impl FnOnce() -> Shell) {
    if let Err(cause) = debug_log::start() {
        let problem = Problem::new(format!("{LOG_VARIABLE} is ignored: {cause}"));
        shell().warn(&problem.help(format!("set it to a level, as in `{LOG_VARIABLE}=debug`")));
        // SAFETY: this file calls this function before the process has started any other thread.
        unsafe { std::env::remove_var(LOG_VARIABLE) };
    }
}

/// Cargo reports the signal that ended a compiler or a build script, so the wrapper ends in the same way.
fn end_like_child(status: ExitStatus) -> u8 {
    if let Some(signal) = status.signal().and_then(|signal| signal.try_into().ok()) {
        signals::die_by(signal);
    }
    status.code().map_or(exit::ERROR, |code| code as u8)
}

/// Prints the error, and returns the exit code for it.
fn report_error(shell: Shell, problem: &Problem) -> u8 {
    shell.error(problem);
    exit::ERROR
}
