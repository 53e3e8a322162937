//! The command that a chaos job runs.
//!
//! Every such command appends to one file while it runs, so the order of the lines is the order in time.

use std::ffi::OsString;
use std::fs::File;
use std::io::Write;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum};

pub const LOG: &str = "commands.log";
const NOT_ADMITTED: i32 = 4;

#[derive(Args)]
pub struct Work {
    job: usize,
    milliseconds: u64,
    #[arg(long)]
    nested: bool,
    /// A `spend` command to run, as its four words
    #[arg(long, num_args = 4)]
    spend: Vec<OsString>,
    /// A marshal run to start from inside
    #[arg(last = true)]
    inner: Vec<OsString>,
}

/// How far a command had got when it wrote a line.
#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Mark {
    Began,
    Working,
    Spending,
    Spent,
    Ended,
}

/// One line of the log.
#[derive(Clone, Copy)]
pub struct Entry {
    pub job: usize,
    pub nested: bool,
    pub mark: Mark,
}

impl Work {
    pub fn run(self) -> Result<()> {
        let log = File::options().append(true).open(LOG)?;
        // Lines of one size never cross a page, which is where a kill could tear a write.
        let mark = |mark: Mark| {
            let line = format!("{} {} {mark:?}", self.job, self.nested);
            (&log).write_all(format!("{line:31}\n").as_bytes())
        };
        mark(Mark::Began)?;
        File::create(began_file(self.job))?;
        for _ in 0..self.milliseconds {
            std::thread::sleep(Duration::from_millis(1));
            mark(Mark::Working)?;
        }
        if let [marshal, args @ ..] = self.spend.as_slice() {
            mark(Mark::Spending)?;
            ensure!(Command::new(marshal).args(args).status()?.success(), "`spend` failed");
            mark(Mark::Spent)?;
        }
        if let [marshal, args @ ..] = self.inner.as_slice() {
            let inner = Command::new(marshal).args(args).output()?;
            let is_cycle =
                inner.status.code() == Some(NOT_ADMITTED) && inner.stdout.starts_with(br#"{"kind":"cycle""#);
            ensure!(inner.status.success() || is_cycle, "the nested run failed: {inner:?}");
        }
        Ok(mark(Mark::Ended)?)
    }
}

/// Returns the name of the file that appears when the job's command has begun.
pub fn began_file(job: usize) -> String {
    format!("{job}.began")
}

pub fn read_log(text: &str) -> Result<Vec<Entry>> {
    let entry = |line: &str| {
        let [job, nested, mark] = line.split_whitespace().collect::<Vec<_>>().try_into().ok()?;
        Some(Entry {
            job: job.parse().ok()?,
            nested: nested.parse().ok()?,
            mark: Mark::from_str(mark, true).ok()?,
        })
    };
    text.lines().map(|line| entry(line).with_context(|| format!("bad line in the log: {line}"))).collect()
}
