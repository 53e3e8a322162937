//! The two hidden roles that this binary has in a warm start: it prepares the build folder before it becomes
//! cargo, and it stands in for the compiler in cargo's trial run.

use std::ffi::{OsStr, OsString};
use std::process::Command;

use anstream::ColorChoice;

use crate::cache::{self, WarmNews, WarmTerms, prelude, trial};
use crate::model::{Problem, Result, exit};
use crate::process::{Invocation, child};
use crate::sys::files::with_tilde;
use crate::tools::cargo::CargoInvocation;
use crate::tools::cargo::build::CargoBuild;
use crate::ui::reason::first_few;
use crate::ui::text::{counted, size};
use crate::ui::{Shell, Tone};

/// Does the warm start, and then becomes cargo. This returns only if cargo cannot be run.
pub(super) fn run_before_cargo(words: &[OsString]) -> Result<u8> {
    let Some((terms, name, words @ [program, args @ ..])) = prelude::read(words) else {
        return Err(Problem::new("a warm start cannot read its arguments"));
    };
    let folder = std::env::current_dir().unwrap_or_default();
    warm_up(&terms, &CargoInvocation::new(Invocation::new(words.to_vec(), &folder)));
    let cause = child::become_program(Command::new(program).args(args), name);
    Err(Problem::cannot("run", program.as_ref(), cause))
}

/// Does the warm start. Its messages follow the command's own `--quiet` and `--color`.
pub(super) fn warm_up(terms: &WarmTerms, command: &CargoInvocation) {
    let Some(build) = CargoBuild::new(command) else { return };
    let colour = match build.colour() {
        Some("always") => Some(ColorChoice::Always),
        Some("never") => Some(ColorChoice::Never),
        _ => None,
    };
    let shell = Shell::new(terms.is_quiet || build.is_quiet(), colour);
    cache::warm_up(terms, &build, &mut |news| print_news(shell, news));
}

/// Passes cargo's questions on to the real compiler, and fails every compile.
pub(super) fn act_as_trial_compiler(compiler: &OsStr, args: &[OsString]) -> Result<u8> {
    trial::answer_or_refuse(compiler, args)
        .map_err(|cause| Problem::cannot("run", compiler.as_ref(), cause))?;
    Ok(exit::ERROR)
}

/// Prints what the warm start has to say, in the style of cargo's own lines.
fn print_news(shell: Shell, news: WarmNews) {
    match news {
        WarmNews::OfCargo { verb: verb @ "Blocking", rest } => shell.status(Tone::Busy, verb, rest),
        WarmNews::OfCargo { verb, rest } => shell.status(Tone::Good, verb, rest),
        WarmNews::Took { crates, bytes, from, baked } => {
            let mut message =
                format!("{} ({}) from {}", counted(crates, "compiled crate"), size(bytes), with_tilde(from));
            if !baked.is_empty() {
                let names = first_few(&Vec::from_iter(baked), |name| format!("`{name}`"));
                message += &format!("; left out for having its path: {names}");
            }
            shell.status(Tone::Good, "Took", &message);
        }
        WarmNews::DiskIsShort { needed, free, from } => shell.note(&format!(
            "nothing is taken from {}, since that calls for {} of disk, and {} is free",
            with_tilde(from),
            size(needed),
            size(free)
        )),
    }
}
