//! What this binary does on its way to being a cold cargo command, and under that command's trial.

use std::ffi::{OsStr, OsString};
use std::process::Command;

use anstream::ColorChoice;

use crate::cache::{self, WarmTerms, prelude, trial};
use crate::model::{Problem, Result, exit};
use crate::process::{Invocation, child};
use crate::tools::cargo::build::CargoBuild;
use crate::ui::{self, Shell};

/// It returns only if the command cannot be run.
pub(super) fn before_cargo(words: &[OsString]) -> Result<u8> {
    let Some((terms, name, words @ [program, args @ ..])) = prelude::read(words) else {
        return Err(Problem::new("a warm start cannot read its arguments"));
    };
    warm_up(&terms, words.to_vec());
    Err(Problem::cannot(
        "run",
        program.as_ref(),
        child::become_program(Command::new(program).args(args), name),
    ))
}

/// It speaks as quietly and as colourfully as the command would.
pub(super) fn warm_up(terms: &WarmTerms, words: Vec<OsString>) {
    let invocation = Invocation::new(words, &std::env::current_dir().unwrap_or_default());
    let Some(build) = CargoBuild::of(&invocation) else { return };
    let colour = match build.colour() {
        Some("always") => Some(ColorChoice::Always),
        Some("never") => Some(ColorChoice::Never),
        _ => None,
    };
    let shell = Shell::new(terms.is_quiet || build.is_quiet(), colour);
    cache::warm_up(terms, &build, &mut |news| ui::warm_start::tell(shell, news));
}

pub(super) fn as_compiler(compiler: &OsStr, args: &[OsString]) -> Result<u8> {
    trial::answer_or_refuse(compiler, args)
        .map_err(|cause| Problem::cannot("run", compiler.as_ref(), cause))?;
    Ok(exit::ERROR)
}
