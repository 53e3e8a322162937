//! Arguments in, exit code out.

mod args;
mod bump;
mod cancel;
mod candidates;
mod check;
mod clean;
mod complete;
mod completions;
mod context;
mod doctor;
mod flags;
mod followed;
mod gate;
mod history;
mod init;
mod jobs;
mod list;
mod logs;
mod manual;
mod report;
mod run;
mod setup;
mod shim;
mod spend;
mod status;
mod team;
mod wait;
mod warm_start;
mod why;

use std::ffi::{OsStr, OsString};
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitCode, ExitStatus};

use anstream::ColorChoice;
use clap::Parser;
use clap::error::{ContextKind, ContextValue};

use crate::cache::{prelude, trial};
use crate::exec::Surface;
use crate::jobs::{prune, supervisor};
use crate::model::{Problem, Result, exit};
use crate::ops::{self, Caller};
use crate::pace::{wrapper, wrapper_path};
use crate::process::helper::Role;
use crate::process::{capture, signals, watchdog};
use crate::shim::ShimProgram;
use crate::sys::debug_log;
use crate::team::lease_holder;
use crate::tools::cargo::toolchain::{self, Rustup};
use crate::ui::{RunView, Shell, Verbosity, project};
use args::{Arguments, Command};
use context::Context;

/// Runs the command line that this process was given.
pub fn main() -> ExitCode {
    let mut words: Vec<OsString> = std::env::args_os().collect();
    let mut shell = None;
    let role = words.get(1).and_then(|word| Role::from_argument(word));
    let result = match (words.first().and_then(|name| ShimProgram::from_path(name)), words.as_slice()) {
        (Some(program), [_, args @ ..]) => shim::act_as(program, args),
        (_, [_, compiler, args @ ..]) if trial::is_under_way() => warm_start::as_compiler(compiler, args),
        (_, [_, hidden, rest @ ..]) if hidden == prelude::WARM_START => warm_start::before_cargo(rest),
        (_, [name, compiler, args @ ..]) if wrapper_path::is_wrapping(name, compiler) => {
            wrapper::wrap(name, compiler, args).map(end_as)
        }
        (_, [_, _, rest @ ..]) if role.is_some() => {
            role.map_or(Ok(exit::ERROR), |role| run_helper(role, rest))
        }
        (_, [_, hidden, rest @ ..]) if hidden == complete::COMPLETE => complete::complete(rest),
        _ => {
            let is_through_cargo = words.get(1).is_some_and(|word| word == "marshal");
            if is_through_cargo {
                words.remove(1);
            }
            signals::survive_file_size_limit();
            Arguments::try_parse_from(words).map_or_else(usage, |arguments| {
                if is_through_cargo {
                    let runs_steps = matches!(arguments.command, Command::Run(_));
                    let rustup = if runs_steps { Rustup::MayBeAsked } else { Rustup::NotWorthAsking };
                    // SAFETY: no other thread exists.
                    unsafe { toolchain::forget_cargos_choices(rustup) };
                }
                let shell = *shell.insert(Shell::new(arguments.quiet, arguments.colour()));
                dispatch(
                    arguments.command,
                    &Context { shell, caller: Caller { config_file: arguments.config } },
                )
            })
        }
    };
    ExitCode::from(result.unwrap_or_else(|problem| {
        shell.unwrap_or_default().error(&problem);
        exit::ERROR
    }))
}

fn dispatch(command: Command, context: &Context) -> Result<u8> {
    let done = |result: Result<()>| result.map(|()| exit::SUCCESS);
    match command {
        Command::Run(args) => args.execute(context),
        Command::Status(args) => done(args.execute(context)),
        Command::Why(args) => args.execute(context),
        Command::Jobs(args) => done(args.execute(context)),
        Command::Wait(args) => args.execute(context),
        Command::Logs(args) => done(args.execute(context)),
        Command::Cancel(args) => done(args.execute(context)),
        Command::Bump(args) => done(args.execute(context)),
        Command::Close(args) => done(args.execute(context)),
        Command::Open(args) => done(args.execute(context)),
        Command::Spend(args) => done(args.execute(context)),
        Command::History(args) => done(args.execute(context)),
        Command::Report(args) => done(args.execute(context)),
        Command::Init(args) => done(args.execute(context)),
        Command::Check(args) => args.execute(context),
        Command::List(args) => done(args.execute(context)),
        Command::Team(args) => done(args.execute(context)),
        Command::Doctor(args) => args.execute(context),
        Command::Clean(args) => done(args.execute(context)),
        Command::Setup(args) => args.execute(context),
        Command::Shim(args) => done(args.execute(context)),
        Command::Completions(args) => done(args.execute(context)),
        Command::Schema => done(manual::schema(context.shell)),
        Command::Man => done(manual::man_page(context.shell)),
        Command::Pick(_) => done(context.shell.json(&ops::pick::pick(std::io::stdin())?)),
    }
}

/// Cargo reports the signal that ended a compiler, so its wrapper ends the same way.
fn end_as(status: ExitStatus) -> u8 {
    status.signal().and_then(|signal| signal.try_into().ok()).into_iter().for_each(signals::die_by);
    status.code().map_or(exit::ERROR, |code| code as u8)
}

fn usage(error: clap::Error) -> Result<u8> {
    if let Some(ContextValue::String(word)) = error.get(ContextKind::InvalidSubcommand)
        && let Ok(listed) = ops::project::list(&Caller::default())
        && listed.steps.iter().any(|step| step.name == *word)
    {
        return Err(Problem::new(format!("`{word}` is a step, not a command"))
            .help(format!("run it with `cargo marshal run {word}`")));
    }
    if error.use_stderr() {
        project::usage_error(Shell::default(), &error.render().to_string());
        return Ok(exit::ERROR);
    }
    // Help piped to a reader that leaves early is no error.
    let _ = error.print();
    Ok(exit::SUCCESS)
}

fn run_helper(role: Role, arguments: &[OsString]) -> Result<u8> {
    match role {
        Role::OutputDrainer => capture::drainer_main().map_err(Problem::cannot_print)?,
        Role::Watchdog => watchdog::main(),
        Role::LeaseHolder => lease_holder::main().map_err(Problem::cannot_print)?,
        Role::Supervisor => return supervise(&arguments.first().cloned().unwrap_or_default()),
        Role::Pruner => prune::main()?,
    }
    Ok(exit::SUCCESS)
}

fn supervise(id: &OsStr) -> Result<u8> {
    let _ = debug_log::start();
    let id = id.to_string_lossy().parse().map_err(|cause| Problem::new(format!("bad job id: {cause}")))?;
    signals::survive_file_size_limit();
    let shell = Shell::new(false, Some(ColorChoice::Never));
    supervisor::main(id, |plan| {
        Box::new(RunView::new(shell, plan, Surface::Log, Verbosity::of(plan, Surface::Log)))
    })?;
    Ok(exit::SUCCESS)
}
