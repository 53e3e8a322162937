//! The `cache` command, which shows the store of compiled crates and explains why a build did not reuse some.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};

use clap::{Args, Subcommand};
use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use super::context::Context;
use super::flags::Format;
use super::lookup::{self, Checkout, FoundRun};
use crate::cache::Miss;
use crate::cache::run_log::{self, UnitName, UnitOutcome};
use crate::cache::store::{Store, StoreSize};
use crate::history::store as history;
use crate::jobs::JobStore;
use crate::model::{Problem, Result, ReuseTotals, RunRecord};
use crate::queue::Queue;
use crate::sys::files::with_tilde;
use crate::ui::Shell;
use crate::ui::identity::short_id;
use crate::ui::table::{Table, faint, plain};
use crate::ui::text::{self, counted};

/// The hit rate covers the runs of this many days.
const RECENT_DAYS: i64 = 7;

#[derive(Args)]
#[command(args_conflicts_with_subcommands = true)]
pub(super) struct CacheArgs {
    #[command(subcommand)]
    action: Option<CacheAction>,

    #[command(flatten)]
    format: Format,
}

#[derive(Subcommand)]
enum CacheAction {
    /// Name each crate that a build had to compile, with the reason
    Explain {
        /// The id of a run or a job, or a step's name [default: this checkout's last build]
        run: Option<OsString>,

        #[command(flatten)]
        format: Format,
    },
}

#[derive(Serialize)]
struct StoreReply {
    /// Whether `warm-start` is on in the current folder.
    enabled: bool,
    path: String,
    bytes: u64,
    max_bytes: u64,
    entries: usize,
    /// What the stores of sandboxed builds take beside the user's own.
    sandbox_bytes: u64,
    #[serde(flatten)]
    recent: ReuseTotals,
    /// The share of the crates of recent builds that were reused, or `None` if there were none.
    hit_rate: Option<f64>,
}

#[derive(Serialize)]
struct ExplainReply {
    /// The ids of the runs, of which a job has one for each step.
    runs: Vec<String>,
    #[serde(flatten)]
    totals: ReuseTotals,
    /// The crates and build scripts that had a reason of their own.
    compiled: Vec<CompiledUnit>,
    /// How many more were built only because one of their dependencies differed.
    dependents: usize,
}

#[derive(Serialize)]
struct CompiledUnit {
    #[serde(flatten)]
    unit: UnitName,
    #[serde(flatten)]
    reason: Miss,
}

impl CacheArgs {
    pub(super) fn execute(self, context: &Context) -> Result<()> {
        let queue = Queue::open()?;
        match self.action {
            None => context.reply(&self.format, &describe_store(context, &queue)?, print_store),
            Some(CacheAction::Explain { run, format }) => {
                let runs = match run {
                    Some(word) => named_runs(context, &queue, &word)?,
                    None => vec![last_build(&queue)?],
                };
                context.reply(&format, &explain(&queue, runs), print_explanation)
            }
        }
    }
}

fn describe_store(context: &Context, queue: &Queue) -> Result<StoreReply> {
    let config = context.load_config()?;
    let store =
        Store::of_user().ok_or_else(|| Problem::new("there is no home folder to keep the cache in"))?;
    let StoreSize { bytes, entries } = StoreSize::of(&store.path);
    let mut recent = ReuseTotals::default();
    let since = Timestamp::now() - SignedDuration::from_hours(24 * RECENT_DAYS);
    history::each(queue, since, |run: RunRecord| recent.add(run.reuse))?;
    let all_crates = recent.reused_crates as f64 + recent.compiled_crates as f64;
    Ok(StoreReply {
        enabled: config.warm_start.exceptions().is_some(),
        path: store.path.to_string_lossy().into_owned(),
        bytes,
        max_bytes: config.cache.max_bytes(),
        entries,
        sandbox_bytes: Store::of_sandboxes(queue).iter().map(|store| StoreSize::of(&store.path).bytes).sum(),
        recent,
        hit_rate: (all_crates > 0.0).then(|| recent.reused_crates as f64 / all_crates),
    })
}

fn named_runs(context: &Context, queue: &Queue, word: &OsStr) -> Result<Vec<String>> {
    match lookup::find_run(context, queue, word)? {
        Some(FoundRun::Live(id)) => Ok(vec![id.to_string()]),
        Some(FoundRun::Past(id)) => Ok(vec![id]),
        Some(FoundRun::Job(folder)) => {
            let is_step = |run: &RunRecord| run.job.is_some_and(|job| JobStore(queue).folder(job) == folder);
            // History has a line for the start of a step, and another for its end.
            let ids: BTreeSet<String> =
                history::recent(queue).into_iter().filter(is_step).map(|run| run.id).collect();
            Ok(ids.into_iter().collect())
        }
        None => Err(Problem::new(format!("there is no run `{}`", word.display()))
            .help("`cargo marshal history` shows the ids of past runs")),
    }
}

/// Returns this checkout's newest run that had any crate to build.
fn last_build(queue: &Queue) -> Result<String> {
    let checkout = Checkout::current()?;
    let is_build =
        |run: &RunRecord| checkout.contains(&run.cwd, &run.provenance) && run_log::exists(queue, &run.id);
    let newest = history::recent(queue).into_iter().filter(is_build).max_by_key(|run| run.queued);
    newest.map(|run| run.id).ok_or_else(|| {
        Problem::new("no recent run in this worktree has built a crate with `warm-start` on").help(
            "put `warm-start = true` at the top of a marshal.toml, and build through marshal or its shim",
        )
    })
}

fn explain(queue: &Queue, runs: Vec<String>) -> ExplainReply {
    let units: Vec<_> = runs.iter().flat_map(|run| run_log::read(queue, run)).collect();
    let mut reply =
        ExplainReply { runs, totals: run_log::totals(&units), compiled: Vec::new(), dependents: 0 };
    for record in units {
        match record.outcome {
            UnitOutcome::Reused { .. } => {}
            UnitOutcome::Built(Miss::Dependency(_)) => reply.dependents += 1,
            UnitOutcome::Built(reason) => reply.compiled.push(CompiledUnit { unit: record.unit, reason }),
        }
    }
    reply
}

fn print_store(shell: Shell, reply: &StoreReply) -> Result<()> {
    let ReuseTotals { reused_crates, compiled_crates, saved_cpu_ms } = reply.recent;
    let mut table = Table::default();
    table.row([faint("Folder"), plain(with_tilde(&reply.path))]);
    let size = format!("{} of {}", text::size(reply.bytes), text::size(reply.max_bytes));
    table.row([faint("Size"), plain(format!("{size}, in {}", counted(reply.entries, "result")))]);
    if reply.sandbox_bytes > 0 {
        table.row([
            faint("Sandboxes"),
            plain(format!("{} more, in the caches of sandboxed builds", text::size(reply.sandbox_bytes))),
        ]);
    }
    let hits = match reply.hit_rate {
        Some(rate) => {
            format!("{:.0}%: {reused_crates} crates reused and {compiled_crates} compiled", rate * 100.0)
        }
        None => "no builds".to_owned(),
    };
    table.row([faint("Hit rate"), plain(format!("{hits} in the last {RECENT_DAYS} days"))]);
    table.row([faint("Saved"), plain(format!("{} of CPU time", text::milliseconds(saved_cpu_ms)))]);
    shell.print(&table.render(shell.out, 0))?;
    if !reply.enabled {
        shell.note("builds here reuse nothing, since `warm-start` is off");
    }
    Ok(())
}

fn print_explanation(shell: Shell, reply: &ExplainReply) -> Result<()> {
    let ReuseTotals { reused_crates, compiled_crates, .. } = reply.totals;
    let runs = Vec::from_iter(reply.runs.iter().map(short_id)).join(", ");
    shell.line(&format!(
        "Run {runs} reused {} and compiled {compiled_crates}.",
        counted(reused_crates as usize, "crate")
    ))?;
    let mut table = Table::default();
    for CompiledUnit { unit, reason } in &reply.compiled {
        table.row([plain(unit_text(unit)), plain(reason_text(reason))]);
    }
    shell.print(&table.render(shell.out, 2))?;
    if reply.dependents > 0 {
        shell
            .line(&format!("{} more had to be built only because a dependency differs.", reply.dependents))?;
    }
    Ok(())
}

fn unit_text(UnitName { package, crate_name, is_test }: &UnitName) -> String {
    let is_main_crate = |name: &str| name == package.replace('-', "_");
    match (crate_name.as_deref(), is_test) {
        (None, _) => format!("{package} (run of its build script)"),
        (Some(name), _) if name.starts_with("build_script_") => format!("{package} (build script)"),
        (Some(name), false) if is_main_crate(name) => package.clone(),
        (Some(name), true) if is_main_crate(name) => format!("{package} (tests)"),
        (Some(name), false) => format!("{package} ({name})"),
        (Some(name), true) => format!("{package} (tests of {name})"),
    }
}

fn reason_text(reason: &Miss) -> String {
    match reason {
        Miss::New => {
            "the cache has no build of it with this compiler, these features and these flags".to_owned()
        }
        Miss::Dependency(name) => format!("its dependency `{name}` differs"),
        Miss::File(path) => format!("the file `{path}` differs"),
        Miss::Variable(name) => format!("the variable `{name}` differs"),
        Miss::Program(name) => format!("the program `{name}` differs"),
        Miss::MessageFormat => "its warnings were cached in another `--message-format`".to_owned(),
        Miss::EmbedsPath => {
            "it embeds its worktree's path, as `env!(\"CARGO_MANIFEST_DIR\")` does".to_owned()
        }
        Miss::MacroOutput => "one of its macros gives different code in this worktree".to_owned(),
        Miss::Damaged => "its cached build was damaged, or could not be copied".to_owned(),
        Miss::Excepted => "`warm-start.except` names it, or a package that it depends on".to_owned(),
        Miss::Option(option) => format!("builds with `{option}` are not cached"),
        Miss::NotObserved => "marshal could not watch what its macros or its build script read".to_owned(),
        Miss::Writes(path) => format!("building it writes `{path}`"),
        Miss::StartsProgram(name) => format!("one of its macros starts `{name}`"),
        Miss::UsesNetwork => "building it talks to a server".to_owned(),
        Miss::ReadsClock(name) => format!("building it runs `{name}`, which can read the time"),
        Miss::NotFromScratch => "its output folder still had the files of its last run".to_owned(),
        Miss::ChangedMeanwhile(path) => format!("`{path}` changed while it was being built"),
        Miss::NotStored(cause) => format!("it could not be cached: {cause}"),
    }
}
