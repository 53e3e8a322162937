//! The checks of `doctor`. Each returns a description of what it found, or a problem whose help is the fix.

use std::io;
use std::path::Path;
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;
use uuid::Uuid;

use super::setup_checks;
use crate::config::{Config, DeclaredWarmStart, Project, ResourceKey, value};
use crate::history::store;
use crate::jobs::JobStore;
use crate::model::{BUILD, Problem, Result, RunRecord, WaitReason};
use crate::permit::Lanes;
use crate::process::lookup;
use crate::queue::{Queue, faults};
use crate::sys::files::with_tilde;
use crate::sys::git::{other_worktrees, within_worktree};
use crate::sys::lock::has_owner;
use crate::sys::{agent, platform};
use crate::team::{SCHEMA_VERSION, ServerReport, TeamClient};

const WEEK: Duration = Duration::from_secs(7 * 24 * 3600);
/// Less waiting than this in a week is not worth a warning.
const NOTICEABLE: Duration = Duration::from_millis(500);
const WARM_START_ADVICE: &str =
    "put `warm-start = true` at the top of a marshal.toml, or run `cargo marshal setup`";

/// The result of one check.
#[derive(Serialize)]
pub(crate) struct Finding {
    pub(crate) check: &'static str,
    pub(crate) verdict: Health,
    pub(crate) message: String,
    pub(crate) fix: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Health {
    Ok,
    Warning,
    Error,
}

/// Runs every check that applies. A config that could not be `loaded` is itself a finding.
pub(crate) fn examine(queue: &Queue, loaded: Result<Config>) -> Vec<Finding> {
    let tools = loaded.as_ref().map(|config| config.shim.queued_tools()).unwrap_or_default();
    let mut findings = vec![finding("state folder", Health::Error, check_writable(queue))];
    let is_writable = findings[0].verdict == Health::Ok;
    if agent::is_sandboxed() {
        findings.push(finding("sandbox", Health::Error, check_sandbox(is_writable)));
    }
    if is_writable {
        let faults = faults::find(queue.path()).into_iter();
        findings.extend(faults.map(|fault| finding("state folder", Health::Error, Err(fault))));
    }
    if findings.iter().all(|finding| finding.verdict == Health::Ok) {
        findings.extend([
            finding("locks", Health::Error, check_locks(queue)),
            finding("file system", Health::Error, check_file_system(queue)),
            finding("records", Health::Error, check_records(queue)),
        ]);
    }
    let capacity = loaded.as_ref().ok().and_then(|config| check_build_capacity(queue, config));
    let team = loaded.as_ref().ok().and_then(check_team);
    let warm_start = loaded.as_ref().ok().and_then(check_warm_start);
    findings.extend([
        finding("config", Health::Error, check_config(loaded)),
        finding("PATH", Health::Warning, check_path()),
    ]);
    findings.extend(team);
    let setup_results = setup_checks::examine(queue, &tools).into_iter();
    findings.extend(setup_results.map(|(check, result)| finding(check, Health::Warning, result)));
    findings.extend(capacity.map(|result| finding("build", Health::Warning, result)));
    findings.extend(warm_start);
    findings
}

/// The finding has the `severity` only if the check failed.
fn finding(check: &'static str, severity: Health, result: Result<String>) -> Finding {
    match result {
        Ok(message) => Finding { check, verdict: Health::Ok, message, fix: None },
        Err(problem) => Finding { check, verdict: severity, message: problem.message, fix: problem.help },
    }
}

fn check_writable(queue: &Queue) -> Result<String> {
    let write = || io::Write::write_all(&mut tempfile::tempfile_in(queue.path())?, b"probe");
    queue
        .folder()
        .root()
        .make_folder()
        .and_then(|()| write())
        .map_err(|cause| queue.folder().error(cause))?;
    Ok(format!("{} can be written", with_tilde(queue.path())))
}

fn check_sandbox(reaches_the_queue: bool) -> Result<String> {
    if !reaches_the_queue {
        return Err(Problem::new(
            "this runs in a sandbox that cannot reach the queue, so nothing here takes turns",
        )
        .help("run `cargo marshal setup` outside it, and start the agent again"));
    }
    let jobs = if platform::is_in_passing_namespace() { "; a job dies with its command here" } else { "" };
    Ok(format!("this runs in one that can write the state folder{jobs}"))
}

/// Checks that both kinds of lock keep out a second holder, and that a FIFO can be made.
fn check_locks(queue: &Queue) -> Result<String> {
    let scratch = queue.folder().root().join(format!(".probe{}", Uuid::new_v4().simple()));
    let probe = || -> io::Result<bool> {
        let file = scratch.join("lock").create_new()?;
        file.try_lock()?;
        scratch.join("fifo").make_fifo()?;
        let lanes = Lanes::within(scratch.clone(), "probe", 1);
        let first = lanes.try_acquire("")?;
        Ok(has_owner(&scratch.join("lock"))? && first.is_ok() && lanes.try_acquire("")?.is_err())
    };
    let excludes = probe();
    let _ = scratch.remove_tree();
    match excludes {
        Ok(true) => Ok("file locks and FIFOs work".to_owned()),
        Ok(false) => Err(unfit_state_folder("two processes can hold one file lock at once".to_owned())),
        Err(cause) => Err(unfit_state_folder(format!("cannot lock a file or make a FIFO: {cause}"))),
    }
}

fn check_file_system(queue: &Queue) -> Result<String> {
    match platform::network_file_system(queue.path()).map_err(|cause| queue.folder().error(cause))? {
        Some(kind) => {
            Err(unfit_state_folder(format!("the state folder is on {kind}, where locks cannot be trusted")))
        }
        None => Ok("it is local".to_owned()),
    }
}

fn unfit_state_folder(message: String) -> Problem {
    Problem::new(message).help("set MARSHAL_DIR to a folder on a local disk, in every shell")
}

fn check_records(queue: &Queue) -> Result<String> {
    let inspection = queue.inspect()?;
    inspection.ledger?;
    inspection.gates.into_iter().try_for_each(|gate| gate.map(drop))?;
    match JobStore(queue).newest(usize::MAX)?.1.into_iter().next() {
        Some(problem @ Problem { help: None, .. }) => {
            Err(problem.help("`cargo marshal clean` removes the records of finished jobs"))
        }
        Some(problem) => Err(problem),
        None => Ok("the records of budgets, closed resources and jobs can be read".to_owned()),
    }
}

fn check_config(loaded: Result<Config>) -> Result<String> {
    let config = loaded.map_err(|problem| problem.help("`cargo marshal check` shows the place"))?;
    let project = if let Project::File(path) = &config.project { Some(path) } else { None };
    let files: Vec<String> = project.into_iter().chain(&config.user_file).map(with_tilde).collect();
    Ok(if files.is_empty() {
        "there is no marshal.toml, so the built-in steps apply".to_owned()
    } else {
        files.join(" and ")
    })
}

/// Returns `None` if there is neither a server nor a resource that needs one.
fn check_team(config: &Config) -> Option<Finding> {
    let Some(server) = config.server() else {
        return config.missing_server().map(|problem| finding("team", Health::Error, Err(problem)));
    };
    Some(match TeamClient::new(server).examine() {
        Ok(ServerReport { server, is_exposed: false }) => {
            let message =
                format!("{server} answers, has schema version {SCHEMA_VERSION}, and can be written");
            finding("team", Health::Ok, Ok(message))
        }
        Ok(ServerReport { server, is_exposed: true }) => {
            let problem = Problem::new(format!("{server} can be used, but its certificate is not verified"));
            finding(
                "team",
                Health::Warning,
                Err(problem.help("set `sslmode=verify-full` in its URL, or remove `sslmode`")),
            )
        }
        Err(error) => finding("team", Health::Error, Err(error.into())),
    })
}

/// Reports how much waiting a fixed capacity of `build` has caused. Returns `None` unless a file sets one.
fn check_build_capacity(queue: &Queue, config: &Config) -> Option<Result<String>> {
    let build = config.resource(BUILD).filter(|build| build.has_fixed_capacity())?;
    let (_, origin) = build.origins().into_iter().find(|(key, _)| *key == ResourceKey::Capacity)?;
    let file = with_tilde(origin.file()?);
    let mut runs = 0;
    let mut waited = Duration::ZERO;
    let add_run = |run: RunRecord| {
        let is_full = matches!(
            run.blocked,
            Some(
                WaitReason::Full { .. }
                    | WaitReason::NoMemory { .. }
                    | WaitReason::AwaitingCrates { .. }
                    | WaitReason::Behind { .. }
            )
        );
        let queued_ms = run.waited_for_ms.get(BUILD).map_or(0, |total| total.saturating_sub(run.paced_ms));
        if is_full && queued_ms > 0 {
            runs += 1;
            waited = waited.saturating_add(Duration::from_millis(queued_ms));
        }
    };
    store::each(queue, Timestamp::now().checked_sub(WEEK).ok()?, add_run).ok()?;
    Some(if waited < NOTICEABLE {
        Ok(format!("{file} gives it a fixed capacity, which has cost no time in the last 7 days"))
    } else {
        let cost = format!(
            "{} in {runs} of the last 7 days' runs",
            value::format_duration(Duration::from_secs(waited.as_secs().max(1)))
        );
        Err(Problem::new(format!("{file} gives it a fixed capacity, and waiting for it has cost {cost}"))
            .help("set its `capacity = \"auto\"`, with which short work seldom waits"))
    })
}

/// Returns `None` outside a cargo project with several worktrees.
fn check_warm_start(config: &Config) -> Option<Finding> {
    within_worktree(&config.here).find(|folder| folder.join("Cargo.toml").exists())?;
    let worktrees = other_worktrees(&config.here).count() + 1;
    if worktrees == 1 {
        return None;
    }
    let (message, fix) = match config.warm_start {
        DeclaredWarmStart::On { .. } => (format!("the {worktrees} worktrees share compiled crates"), None),
        DeclaredWarmStart::Off => ("it is turned off".to_owned(), None),
        DeclaredWarmStart::Unset => (
            format!("each of the {worktrees} worktrees compiles the same crates for itself"),
            Some(WARM_START_ADVICE.to_owned()),
        ),
    };
    Some(Finding { check: "warm start", verdict: Health::Ok, message, fix })
}

fn check_path() -> Result<String> {
    let own = std::env::current_exe().unwrap_or_default();
    let own_folder = with_tilde(own.parent().unwrap_or(&own));
    let path = std::env::var_os("PATH");
    match lookup::candidates("cargo-marshal".as_ref(), path.as_deref(), Path::new("")).next() {
        Some(found) if found.canonicalize().is_ok_and(|real| real == own) => {
            Ok(format!("it leads to {}", with_tilde(found)))
        }
        Some(other) => Err(Problem::new(format!("it leads to another binary, {}", with_tilde(other)))
            .help(format!("remove that one, or put {own_folder} first"))),
        None => Err(Problem::new("cargo-marshal is not on it").help(format!("add {own_folder} to PATH"))),
    }
}
