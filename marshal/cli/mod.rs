//! Arguments in, exit code out.

mod args;
mod cancel;
mod check;
mod clean;
mod completions;
mod doctor;
mod gate;
mod history;
mod init;
mod jobs;
mod list;
mod logs;
mod manual;
mod pick;
mod report;
mod run;
mod shim;
mod spend;
mod status;
mod wait;
mod why;

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anstream::ColorChoice;
use clap::Parser;
use clap::error::{ContextKind, ContextValue};

use crate::config::Config;
use crate::job::exit;
use crate::problem::{Problem, Result};
use crate::process::{capture, signals};
use crate::run::{Surface, supervisor};
use crate::ui::{Live, Shell, Voice, project};
use args::{Arguments, Command};

/// The flags that every command takes.
struct Globals {
    shell: Shell,
    config_file: Option<PathBuf>,
}

impl Globals {
    fn config(&self) -> Result<Config> {
        Config::load(self.config_file.as_deref())
    }
}

/// Runs the command line that this process was given.
pub fn main() -> ExitCode {
    let mut words: Vec<OsString> = std::env::args_os().collect();
    let mut shell = None;
    let result = match words.as_slice() {
        [name, rest @ ..] if Path::new(name).ends_with("cargo") => shim::stand_in(rest),
        [_, hidden] if hidden == capture::KEEP => {
            capture::keep().map(|()| exit::SUCCESS).map_err(Problem::cannot_print)
        }
        [_, hidden, id] if hidden == supervisor::SUPERVISE => supervise(id),
        [_, hidden, rest @ ..] if hidden == completions::COMPLETE => completions::complete(rest),
        _ => {
            if words.get(1).is_some_and(|word| word == "marshal") {
                words.remove(1);
                forget_cargos_choices();
            }
            signals::survive_file_size_limit();
            Arguments::try_parse_from(words).map_or_else(usage, |arguments| {
                let shell = *shell.insert(Shell::new(arguments.quiet, arguments.colour()));
                dispatch(arguments.command, &Globals { shell, config_file: arguments.config })
            })
        }
    };
    ExitCode::from(result.unwrap_or_else(|problem| {
        shell.unwrap_or_else(default_shell).error(&problem);
        exit::ERROR
    }))
}

fn dispatch(command: Command, globals: &Globals) -> Result<u8> {
    let done = |result: Result<()>| result.map(|()| exit::SUCCESS);
    match command {
        Command::Run(args) => args.execute(globals),
        Command::Status(args) => done(args.execute(globals)),
        Command::Why(args) => args.execute(globals),
        Command::Jobs(args) => done(args.execute(globals)),
        Command::Wait(args) => args.execute(globals),
        Command::Logs(args) => done(args.execute(globals)),
        Command::Cancel(args) => done(args.execute(globals)),
        Command::Close(args) => done(args.execute(globals)),
        Command::Open(args) => done(args.execute(globals)),
        Command::Spend(args) => done(args.execute(globals)),
        Command::History(args) => done(args.execute(globals)),
        Command::Report(args) => done(args.execute(globals)),
        Command::Init(args) => done(args.execute(globals)),
        Command::Check(args) => args.execute(globals),
        Command::List(args) => done(args.execute(globals)),
        Command::Doctor(args) => args.execute(globals),
        Command::Clean(args) => done(args.execute(globals)),
        Command::Shim(args) => done(args.execute(globals)),
        Command::Completions(args) => done(args.execute(globals)),
        Command::Schema => done(manual::schema(globals.shell)),
        Command::Man => done(manual::man_page(globals.shell)),
        Command::Pick(_) => done(pick::execute(globals.shell)),
    }
}

fn default_shell() -> Shell {
    Shell::new(false, ColorChoice::Auto)
}

fn usage(error: clap::Error) -> Result<u8> {
    if let Some(ContextValue::String(word)) = error.get(ContextKind::InvalidSubcommand)
        && Config::load(None)
            .is_ok_and(|config| config.steps().into_iter().flatten().any(|step| step.name == *word))
    {
        return Err(Problem::new(format!("`{word}` is a step, not a command"))
            .help(format!("run it with `cargo marshal run {word}`")));
    }
    if error.use_stderr() {
        project::usage_error(default_shell(), &error.render().to_string());
        return Ok(exit::ERROR);
    }
    // Help piped to a reader that leaves early is no error.
    let _ = error.print();
    Ok(exit::SUCCESS)
}

fn supervise(id: &OsStr) -> Result<u8> {
    let id = id.to_string_lossy().parse().map_err(|cause| Problem::new(format!("bad job id: {cause}")))?;
    signals::survive_file_size_limit();
    let shell = Shell::new(false, ColorChoice::Never);
    supervisor::supervise(id, |plan| {
        Box::new(Live::new(shell, plan, Surface::Log, Voice::of(plan, Surface::Log)))
    })?;
    Ok(exit::SUCCESS)
}

/// On the way here rustup and cargo chose a toolchain for this folder, and left it in the
/// environment, where it would overrule the `rust-toolchain.toml` of a step's own folder.
fn forget_cargos_choices() {
    let was_asked_for =
        std::env::var_os("RUSTUP_TOOLCHAIN_SOURCE").is_none_or(|source| source == "cli" || source == "env");
    let toolchain = ["RUSTUP_TOOLCHAIN", "RUSTUP_TOOLCHAIN_SOURCE"].into_iter().filter(|_| !was_asked_for);
    for name in toolchain.chain(["CARGO"]) {
        // SAFETY: no other thread exists.
        unsafe { std::env::remove_var(name) };
    }
}
