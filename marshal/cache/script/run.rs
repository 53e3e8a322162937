//! What this binary does when a build script hands itself over.

use std::fs;
use std::io;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use walkdir::WalkDir;

use super::timestamps::Timestamps;
use crate::cache::capture::{self, Captured};
use crate::cache::folders::Folders;
use crate::cache::inputs::{Abilities, CompilerCall, Input, InputReader, Observer, UnitInputs};
use crate::cache::miss::Miss;
use crate::cache::run_log::UnitName;
use crate::cache::settings::{SCRIPT_RUNNER_VARIABLE, Settings};
use crate::cache::store::{Entry, Mark, Messages, NewEntry, OutputFile, StoredEntry};
use crate::cache::unit::{Built, Lookup, Unit};
use crate::model::{Digest, Moment, Problem, Result};
use crate::pace::wrapper::measure_children;
use crate::process::signals;
use crate::process::trace::Watcher;

/// The first argument with which a script's hook starts this binary.
pub(crate) const HIDDEN_COMMAND: &str = "__build-script";

/// A script that takes less CPU time than this, and less of the clock's time than the next, is run again in every
/// worktree. Those are the scripts that ask the machine about itself, and running them is safest.
const MIN_CPU_TO_STORE: Duration = Duration::from_millis(300);
const MIN_TIME_TO_STORE: Duration = Duration::from_secs(2);

/// One run of a build script that cargo asks for.
struct ScriptRun<'a> {
    script: &'a Path,
    package: String,
    package_folder: PathBuf,
    out_dir: PathBuf,
    folders: Folders,
    settings: Settings,
}

/// Reuses a run of the script, or runs it. A script whose run cannot be stored replaces this process.
pub(crate) fn run(script: &Path) -> Result<ExitStatus> {
    signals::survive_file_size_limit();
    let run = ScriptRun::new(script);
    let status = match run.as_ref().and_then(|run| Some((run, run.unit()?))) {
        Some((run, (unit, inputs))) => run.reuse_or_run(unit, inputs),
        None => Err(command(script).exec()),
    };
    status.map_err(|cause| Problem::cannot("run", script, cause))
}

fn command(script: &Path) -> Command {
    let mut command = Command::new(script);
    command.env_remove(SCRIPT_RUNNER_VARIABLE);
    signals::restore_for(&mut command);
    command
}

impl<'a> ScriptRun<'a> {
    fn new(script: &'a Path) -> Option<Self> {
        let out_dir = PathBuf::from(std::env::var_os("OUT_DIR")?);
        let run = Self {
            script,
            package: std::env::var("CARGO_PKG_NAME").ok()?,
            package_folder: std::env::current_dir().ok()?,
            folders: Folders::find(&out_dir, std::env::var("TARGET").ok().as_deref())?,
            out_dir,
            settings: Settings::inherited()?,
        };
        (!run.settings.excepts(&run.package, &run.folders)).then_some(run)
    }

    /// Returns the run as a unit, with the one input that is known beforehand, which is the script itself.
    fn unit(&self) -> Option<(Unit<'_>, UnitInputs)> {
        let folders = &self.folders;
        let mut inputs = UnitInputs::default();
        inputs.add(Input::Library, self.script, folders).ok()?;
        let mut reader = InputReader::new(folders, CompilerCall::default());
        let script = reader.digest(inputs.named.first()?)?;
        let places =
            [self.out_dir.to_str()?, self.package_folder.to_str()?].map(|path| folders.portable(path));
        let key = Digest::from_parts(
            places.iter().map(|place| place.as_str().as_bytes()).chain([script.as_bytes()]),
        );
        let name = UnitName { package: self.package.clone(), crate_name: None, is_test: false };
        Some((Unit::new(name, key, reader, folders, &self.settings)?, inputs))
    }

    fn reuse_or_run(&self, mut unit: Unit, inputs: UnitInputs) -> io::Result<ExitStatus> {
        if let Lookup::Reused = unit.reuse_or_claim(&inputs, |stored| self.restore(stored), || (), drop) {
            return Ok(ExitStatus::default());
        }
        let is_from_scratch = fs::read_dir(&self.out_dir).is_ok_and(|mut entries| entries.next().is_none());
        let refusal = if is_from_scratch {
            Abilities::check(self.script, "build.rs", &self.folders).map(drop)
        } else {
            Err(Miss::NotFromScratch)
        };
        // Watching slows a script down, so one that was not worth it the last time is only timed.
        let was_quick = unit.has_mark(Mark::Quick);
        let mut observer = Observer::new(&self.folders, [self.out_dir.clone()]);
        let (began, began_at) = (Moment::now(), Timestamp::now());
        let mut captured =
            self.run_once(&mut unit, (!was_quick && refusal.is_ok()).then_some(&mut observer))?;
        if observer.was_hindered {
            self.empty_out_dir()?;
            captured = self.run_once(&mut unit, None)?;
        }
        captured.pass_on_stdout();

        if captured.exit.status.success() {
            let is_quick = captured.exit.cpu < MIN_CPU_TO_STORE && began.elapsed() < MIN_TIME_TO_STORE;
            unit.set_mark(Mark::Quick, is_quick);
            if !is_quick && !was_quick {
                let timestamps = Timestamps::between(began_at, Timestamp::now(), &TimeZone::system());
                unit.finish(
                    refusal.and_then(|()| self.result(&observer, inputs, &captured, &timestamps)).map(Some),
                );
            }
        }
        Ok(captured.exit.status)
    }

    fn run_once(&self, unit: &mut Unit, observer: Option<&mut Observer>) -> io::Result<Captured> {
        let report = |usage| unit.claim.iter_mut().for_each(|claim| claim.report(usage));
        let watcher = observer.map(|observer| observer as &mut dyn Watcher);
        let run = || capture::run(command(self.script), watcher, |line| capture::pass_on(io::stderr(), line));
        measure_children(report, run).0
    }

    /// Leaves `OUT_DIR` as a run from scratch would, or else empty.
    fn restore(&self, stored: &StoredEntry) -> io::Result<()> {
        self.empty_out_dir()?;
        stored.restore(&self.out_dir, &self.folders, None).inspect_err(|_| _ = self.empty_out_dir())?;
        stored.entry.messages.replay(&self.folders);
        Ok(())
    }

    fn empty_out_dir(&self) -> io::Result<()> {
        fs::remove_dir_all(&self.out_dir).and_then(|()| fs::create_dir(&self.out_dir))
    }

    fn result(
        &self,
        observer: &Observer,
        mut inputs: UnitInputs,
        captured: &Captured,
        timestamps: &Timestamps,
    ) -> Result<Built, Miss> {
        // The programs that a script starts have no hook, and may read any variable.
        inputs.add_whole_environment();
        observer.add_to(&mut inputs)?;
        let (stdout, stderr) = captured.portable_text(&self.folders, &mut inputs)?;
        let mut has_time = timestamps.appear_in(stdout.as_str().as_bytes());
        let mut outputs = Vec::new();
        for found in WalkDir::new(&self.out_dir).min_depth(1).sort_by_file_name() {
            let found = found.map_err(io::Error::other)?;
            let is_log = found.path().extension().is_some_and(|extension| extension == "log");
            has_time |=
                found.file_type().is_file() && !is_log && timestamps.appear_in(&fs::read(found.path())?);
            outputs.push(OutputFile::new(&self.out_dir, found.path())?);
        }
        if has_time {
            return Err(Miss::ReadsClock("build.rs".to_owned()));
        }
        let messages = Messages { stdout, stderr, dep_info: Vec::new() };
        let entry = Entry { cpu_ms: captured.cpu_ms(), messages, ..Entry::default() };
        Ok(Built { inputs, result: NewEntry { entry, outputs } })
    }
}
