use std::io;
use std::path::Path;

use clap::Args;

use super::Globals;
use super::args::Format;
use crate::config::Project;
use crate::job::{Jobs, exit};
use crate::permit::Lanes;
use crate::problem::{Problem, Result};
use crate::process::{lookup, platform};
use crate::queue::folder::make_private_folder;
use crate::queue::{Need, Queue, has_owner};
use crate::run::shim;
use crate::ui::project::{self, Finding, Verdict};
use crate::ui::text::folder;

#[derive(Args)]
pub(super) struct Doctor {
    #[command(flatten)]
    format: Format,
}

impl Doctor {
    pub(super) fn execute(self, globals: &Globals) -> Result<u8> {
        let queue = Queue::open()?;
        let mut findings = vec![finding("state folder", Verdict::Error, writable(&queue))];
        if findings[0].verdict == Verdict::Ok {
            findings.extend([
                finding("locks", Verdict::Error, locks(&queue)),
                finding("file system", Verdict::Error, local(&queue)),
                finding("records", Verdict::Error, records(&queue)),
            ]);
        }
        findings.extend([
            finding("config", Verdict::Error, config(globals)),
            finding("PATH", Verdict::Warning, on_path()),
            finding("shim", Verdict::Warning, shim()),
        ]);
        if self.format.json {
            globals.shell.json(&findings)?;
        } else {
            project::findings(globals.shell, &findings)?;
        }
        Ok(if findings.iter().any(|finding| finding.verdict == Verdict::Error) {
            exit::ERROR
        } else {
            exit::SUCCESS
        })
    }
}

fn finding(check: &'static str, severity: Verdict, result: Result<String>) -> Finding {
    match result {
        Ok(message) => Finding { check, verdict: Verdict::Ok, message, fix: None },
        Err(problem) => Finding { check, verdict: severity, message: problem.message, fix: problem.help },
    }
}

fn writable(queue: &Queue) -> Result<String> {
    let write = || io::Write::write_all(&mut tempfile::tempfile_in(queue.path())?, b"probe");
    make_private_folder(queue.path()).and_then(|()| write()).map_err(|cause| queue.folder().error(cause))?;
    Ok(format!("{} can be written", folder(queue.path())))
}

/// Both kinds of lock must exclude a second taker, and a FIFO must be possible.
fn locks(queue: &Queue) -> Result<String> {
    let exclude = || -> io::Result<bool> {
        let scratch = tempfile::tempdir_in(queue.path())?;
        let file = tempfile::NamedTempFile::new_in(&scratch)?;
        file.as_file().try_lock()?;
        nix::unistd::mkfifo(&scratch.path().join("bell"), nix::sys::stat::Mode::S_IRUSR)?;
        let lanes = Lanes::new(&scratch, "probe", 1);
        let first = lanes.try_acquire("")?;
        Ok(has_owner(file.path())? && first.is_ok() && lanes.try_acquire("")?.is_err())
    };
    match exclude() {
        Ok(true) => Ok("file locks exclude, and FIFOs work".to_owned()),
        Ok(false) => Err(move_state("a lock lets a second taker in".to_owned())),
        Err(cause) => Err(move_state(format!("cannot lock a file or make a FIFO: {cause}"))),
    }
}

fn local(queue: &Queue) -> Result<String> {
    match platform::network_file_system(queue.path()).map_err(|cause| queue.folder().error(cause))? {
        Some(kind) => {
            Err(move_state(format!("the state folder is on {kind}, where locks cannot be trusted")))
        }
        None => Ok("it is local".to_owned()),
    }
}

fn move_state(message: String) -> Problem {
    Problem::new(message).help("set MARSHAL_DIR to a folder on a local disk, in every shell")
}

fn records(queue: &Queue) -> Result<String> {
    let survey = queue.survey()?;
    survey.usages(&Need::new(""))?;
    survey.gates.into_iter().try_for_each(|gate| gate.map(drop))?;
    match Jobs(queue).newest(usize::MAX)?.1.into_iter().next() {
        Some(problem @ Problem { help: None, .. }) => {
            Err(problem.help("`cargo marshal clean` removes the records of finished jobs"))
        }
        Some(problem) => Err(problem),
        None => Ok("the ledger, gates and jobs can be read".to_owned()),
    }
}

fn config(globals: &Globals) -> Result<String> {
    let config = globals.config().map_err(|problem| problem.help("`cargo marshal check` shows the place"))?;
    let project = if let Project::File(path) = &config.project { Some(path) } else { None };
    let files: Vec<String> = project.into_iter().chain(&config.user_file).map(folder).collect();
    Ok(if files.is_empty() {
        "there is no marshal.toml, so built-in steps serve".to_owned()
    } else {
        files.join(" and ")
    })
}

fn on_path() -> Result<String> {
    let own = std::env::current_exe().unwrap_or_default();
    let home = folder(own.parent().unwrap_or(&own));
    match lookup::candidates("cargo-marshal".as_ref(), std::env::var_os("PATH").as_deref(), Path::new(""))
        .next()
    {
        Some(found) if found.canonicalize().is_ok_and(|real| real == own) => {
            Ok(format!("it leads to {}", folder(found)))
        }
        Some(other) => Err(Problem::new(format!("it leads to another binary, {}", folder(other)))
            .help(format!("remove that one, or put {home} first"))),
        None => Err(Problem::new("cargo-marshal is not on it").help(format!("add {home} to PATH"))),
    }
}

fn shim() -> Result<String> {
    let link = shim::link()?;
    let is_first = shim::cargos().first().is_some_and(|first| shim::is_shim(first));
    if !is_first && link.symlink_metadata().is_err() {
        Ok("it is not installed; with `cargo marshal shim install`, a plain `cargo build` takes turns too"
            .to_owned())
    } else if !is_first && !shim::is_shim(&link) {
        Err(Problem::new(format!("{} no longer leads to cargo-marshal", folder(&link)))
            .help("run `cargo marshal shim install` again"))
    } else if !is_first {
        Err(Problem::new("it is installed, but is not the first cargo on PATH")
            .help(format!("end your shell's profile with: {}", shim::path_line(&link))))
    } else if shim::is_off() {
        Err(Problem::new("MARSHAL_SHIM is off").help("unset it"))
    } else {
        let real = shim::real_cargo().ok_or_else(|| {
            Problem::new("there is no real cargo on PATH").help("add its folder, after the shim's")
        })?;
        Ok(format!("it stands before {}", folder(real)))
    }
}
