//! What this binary does when cargo calls it in place of the compiler.
//!
//! The wrapper stays alive as the compiler's parent, for two reasons. It holds the lane itself, so that a
//! server which the compiler leaves behind cannot inherit it. And it measures the compiler's memory and CPU time.
//!
//! Nothing here may log, because cargo stores the wrapper's stderr and replays it in later builds.

use std::ffi::{OsStr, OsString};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitStatus};
use std::sync::mpsc::{self, RecvTimeoutError};

use nix::unistd::Pid;

use super::compilation::Compilation;
use super::compiler_permit::CompilerPermit;
use super::wrapper_path::UsersWrapper;
use crate::history::crates;
use crate::model::{Moment, Problem, Result, Usage};
use crate::policy::{CratePeaks, CrateTimes, Heartbeat, Meter};
use crate::process::child::{self, Exit};
use crate::process::shared_pages::SharedPages;
use crate::process::{signals, usage};
use crate::queue::Queue;
use crate::sys::platform;

/// The compiler caches that sleep while their server compiles, so that measuring them shows nothing.
pub(crate) const CACHES_WITH_SERVERS: [&str; 2] = ["sccache", "cachepot"];

/// Runs the compiler once it has a permit, and returns its exit status. A compiler that is not paced replaces
/// this process.
pub(crate) fn wrap(own_path: &OsStr, compiler: &OsStr, args: &[OsString]) -> Result<ExitStatus> {
    signals::survive_file_size_limit();
    let users_wrapper = UsersWrapper::find(own_path.as_ref());
    let mut command = Command::new(users_wrapper.program().unwrap_or(compiler));
    if users_wrapper.program().is_some() {
        command.arg(compiler);
    }
    command.args(args);
    users_wrapper.restore_variables(&mut command);
    signals::restore_for(&mut command);
    let cannot_run =
        |command: &Command, cause| Problem::cannot("run", Path::new(command.get_program()), cause);

    let compilation = Compilation::parse(args).zip(Queue::open().ok());
    let permit = compilation.as_ref().and_then(|(compilation, queue)| {
        let expected_bytes = crates::read::<CratePeaks>(queue, compilation.key).expected(compilation.kind);
        CompilerPermit::wait(queue.folder(), compilation, expected_bytes)
    });
    let (Some((compilation, queue)), Some(mut permit)) = (&compilation, permit) else {
        let cause = command.exec();
        return Err(cannot_run(&command, cause));
    };
    let name = users_wrapper.program().and_then(|program| Path::new(program).file_stem());
    let has_server = CACHES_WITH_SERVERS.iter().any(|known| name == Some(known.as_ref()));

    let mut meter = Meter::new(Moment::now(), platform::memory_kills());
    let child = command.spawn().map_err(|cause| cannot_run(&command, cause))?;
    let report = |usage: Usage| permit.report(Usage { is_busy: usage.is_busy || has_server, ..usage });
    let exit = measure_until_exit(Pid::from_raw(child.id().cast_signed()), &mut meter, report);
    let exit = exit.ok_or_else(|| Problem::new("the compiler's exit status is lost"))?;

    let ran_out_of_memory = usage::note_exit(&mut meter, exit, None);
    permit.release(ran_out_of_memory);
    if (exit.status.success() || ran_out_of_memory) && !has_server {
        crates::learn(queue, compilation.key, |known: CratePeaks| {
            known.with_compile(compilation.kind, meter.peak_bytes, ran_out_of_memory)
        });
    }
    if let Some(unit) = &compilation.unit
        && exit.status.success()
        && !has_server
    {
        let with_compile = |known: CrateTimes| known.with_compile(compilation.kind, exit.cpu);
        crates::learn(queue, crates::unit_key(&unit.name), with_compile);
    }
    Ok(exit.status)
}

/// Waits for the compiler while a second thread measures it. If no thread can be started, this only waits.
fn measure_until_exit(pid: Pid, meter: &mut Meter, mut report: impl FnMut(Usage) + Send) -> Option<Exit> {
    let (is_running, ended) = mpsc::channel::<()>();
    let measure = move || {
        let mut shared_pages = SharedPages::default();
        while ended.recv_timeout(Heartbeat::USAGE.period()) == Err(RecvTimeoutError::Timeout) {
            meter.add(usage::read(vec![pid], &[], &mut shared_pages).whole, Moment::now());
            report(meter.usage);
        }
    };
    std::thread::scope(|scope| {
        let _ = std::thread::Builder::new().spawn_scoped(scope, measure);
        let exit = child::wait_for(pid);
        drop(is_running);
        exit
    })
}
