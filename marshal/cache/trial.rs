//! Asking cargo which units a command needs.
//!
//! Cargo makes a folder for each before it compiles any. So the command is tried in an empty build
//! folder, with a compiler wrapper that refuses all work.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::io::{self, BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

use super::layout::{UnitId, units_in};
use super::variables::CargoVariables;
use crate::sys::process_info::TRIAL_VARIABLE;
use crate::tools::cargo::build::CargoBuild;

/// Cargo does these things once, so only the trial can tell of them.
const DONE_ONCE: [&str; 9] = [
    "Adding",
    "Blocking",
    "Downgrading",
    "Downloaded",
    "Downloading",
    "Locking",
    "Removing",
    "Unpacking",
    "Updating",
];

pub(super) struct Trial {
    /// None of them, if the layout is unknown.
    pub(super) units: BTreeSet<UnitId>,
    /// As `rustc -V` prints it.
    pub(super) compiler: Option<String>,
    pub(super) variables: CargoVariables,
}

impl Trial {
    /// None if cargo did not get as far as compiling. `tell` gets the verb and the rest of a line of cargo's.
    pub(super) fn run(build: &CargoBuild, tell: &mut dyn FnMut(&str, &str)) -> Option<Self> {
        let temporary = tempfile::Builder::new().prefix("marshal-trial").tempdir().ok()?;
        let place = temporary.path().canonicalize().ok()?;
        let (scratch, refused) = (place.join("target"), place.join("refused"));
        let mut command = build.redirected(&scratch);
        command.env("RUSTC_WRAPPER", std::env::current_exe().ok()?).env(TRIAL_VARIABLE, &refused);
        command.env("RUSTDOC", "false").env("MARSHAL_SHIM", "off").env("CARGO_TERM_PROGRESS_WHEN", "never");
        let mut cargo =
            command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().ok()?;
        // It says the same each time that it meets a lock, and the real cargo may say it again.
        let mut told = BTreeSet::new();
        for line in BufReader::new(cargo.stderr.take()?).split(b'\n').map_while(Result::ok) {
            let line = anstream::adapter::strip_str(&String::from_utf8_lossy(&line)).to_string();
            let words = line.trim_start().split_once(' ').filter(|(verb, _)| DONE_ONCE.contains(verb));
            words.into_iter().filter(|_| told.insert(line.clone())).for_each(|(verb, rest)| tell(verb, rest));
        }
        // The wait fails where SIGCHLD is ignored, and cargo's failure is what is expected.
        let _ = cargo.wait();
        let (units, variables) = (units_in(&scratch), CargoVariables::read(&refused));
        // With only documentation to make, no compiler is asked for.
        (variables.is_some() || !units.is_empty()).then(|| Self {
            units,
            compiler: compiler_version(&scratch),
            variables: variables.unwrap_or_default(),
        })
    }
}

/// Whether this binary was started as a trial's compiler wrapper.
pub(crate) fn is_under_way() -> bool {
    std::env::var_os(TRIAL_VARIABLE).is_some()
}

/// Becomes the compiler if cargo only has a question for it, and otherwise returns.
pub(crate) fn answer_or_refuse(compiler: &OsStr, args: &[OsString]) -> io::Result<()> {
    // Some flags that print leave the compiler working, so only the lack of a place for its work will do.
    match std::env::var_os(TRIAL_VARIABLE).filter(|_| args.iter().any(|word| word == "--out-dir")) {
        Some(refused) => CargoVariables::write(refused.as_ref()),
        None => Err(Command::new(compiler).args(args).exec()),
    }
}

/// From cargo's note of the compiler's answers.
fn compiler_version(scratch: &Path) -> Option<String> {
    let note: serde_json::Value =
        serde_json::from_slice(&fs::read(scratch.join(".rustc_info.json")).ok()?).ok()?;
    let mut answers = note["outputs"].as_object()?.values().filter_map(|answer| answer["stdout"].as_str());
    Some(answers.find(|text| text.starts_with("rustc "))?.lines().next()?.to_owned())
}
