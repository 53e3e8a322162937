//! The two hidden roles that this binary has in a warm start: it prepares the build folder before it becomes
//! cargo, and it stands in for the compiler in cargo's trial run.

use std::ffi::{OsStr, OsString};
use std::process::Command;

use anstream::ColorChoice;

use crate::cache::{self, WarmTerms, prelude, trial};
use crate::model::{Problem, Result, exit};
use crate::process::{Invocation, child};
use crate::tools::cargo::CargoInvocation;
use crate::tools::cargo::build::CargoBuild;
use crate::ui::{self, Shell};

/// Does the warm start, and then becomes cargo. This returns only if cargo cannot be run.
pub(super) fn before_cargo(words: &[OsString]) -> Result<u8> {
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
    cache::warm_up(terms, &build, &mut |news| ui::warm_start::tell(shell, news));
}

/// Passes cargo's questions on to the real compiler, and fails every compile.
pub(super) fn as_compiler(compiler: &OsStr, args: &[OsString]) -> Result<u8> {
    trial::answer_or_refuse(compiler, args)
        .map_err(|cause| Problem::cannot("run", compiler.as_ref(), cause))?;
    Ok(exit::ERROR)
}
