//! What this binary does when cargo calls it in place of the compiler.
//!
//! The wrapper stays alive as the compiler's parent, for two reasons. It holds the lane itself, so that a
//! server which the compiler leaves behind cannot inherit it. And it measures the compiler's memory and CPU time.
//!
//! Nothing here may log, because cargo stores the wrapper's stderr and replays it in later builds.

use std::ffi::{OsStr, OsString};
use std::io;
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
use crate::process::children::ChildLookup;
use crate::process::shared_pages::SharedPages;
use crate::process::{signals, usage};
use crate::queue::Queue;
use crate::sys::platform;

/// The compiler caches that sleep while their server compiles, so that measuring them shows nothing.
const CACHES_WITH_SERVERS: [&str; 2] = ["sccache", "cachepot"];

/// A call that cargo has made of the compiler, through marshal.
pub(crate) struct WrappedCompiler<'a> {
    users_wrapper: UsersWrapper,
    pub(crate) compiler: &'a OsStr,
    pub(crate) args: &'a [OsString],
    /// This is `None` if the call compiles no crate for cargo, or the state folder cannot be used.
    compilation: Option<(Compilation, Queue)>,
}

impl<'a> WrappedCompiler<'a> {
    /// `own_path` is the path by which cargo started this binary.
    pub(crate) fn new(own_path: &OsStr, compiler: &'a OsStr, args: &'a [OsString]) -> Self {
        signals::survive_file_size_limit();
        let compilation = Compilation::parse(args).and_then(|found| Some((found, Queue::open().ok()?)));
        Self { users_wrapper: UsersWrapper::find(own_path.as_ref()), compiler, args, compilation }
    }

    /// Runs the compiler once it has a permit, and returns its exit status. A compiler that is not paced
    /// replaces this process.
    pub(crate) fn run(&self) -> Result<ExitStatus> {
        let Some(permit) = self.wait_for_permit() else { return Err(self.cannot_run(self.command().exec())) };
        let compile = || child::wait_for(child::pid_of(&self.command().spawn()?));
        Ok(self.supervise(Some(permit), |_| {}, |exit| *exit, compile)?.status)
    }

    /// Returns the command that cargo would have run without marshal.
    pub(crate) fn command(&self) -> Command {
        let mut command = Command::new(self.users_wrapper().unwrap_or(self.compiler));
        if self.users_wrapper().is_some() {
            command.arg(self.compiler);
        }
        command.args(self.args);
        self.users_wrapper.restore_variables(&mut command);
        signals::restore_for(&mut command);
        command
    }

    pub(crate) fn users_wrapper(&self) -> Option<&OsStr> {
        self.users_wrapper.program()
    }

    /// Whether the user's wrapper hands the compile to a server.
    pub(crate) fn has_server(&self) -> bool {
        let name = self.users_wrapper().and_then(|program| Path::new(program).file_stem());
        CACHES_WITH_SERVERS.iter().any(|known| name == Some(known.as_ref()))
    }

    /// Waits until the compiler may start. Returns `None` at once if it is not paced.
    pub(crate) fn wait_for_permit(&self) -> Option<CompilerPermit<'_>> {
        let (compilation, queue) = self.compilation.as_ref()?;
        let expected_bytes = crates::read::<CratePeaks>(queue, compilation.key).expected(compilation.kind);
        CompilerPermit::wait(queue.folder(), compilation, expected_bytes)
    }

    /// Calls `compile`, which must run the compiler to its end. Meanwhile the compiler's usage is published
    /// under the `permit`, and given to `on_usage`.
    pub(crate) fn supervise<T>(
        &self,
        mut permit: Option<CompilerPermit>,
        mut on_usage: impl FnMut(Usage) + Send,
        exit_of: impl FnOnce(&T) -> Exit,
        compile: impl FnOnce() -> io::Result<T>,
    ) -> Result<T> {
        let has_server = self.has_server();
        let report = |usage: Usage| {
            let usage = Usage { is_busy: usage.is_busy || has_server, ..usage };
            permit.iter_mut().for_each(|permit| permit.report(usage));
            on_usage(usage);
        };
        let (result, mut meter) = measure_children(report, compile);
        let result = result.map_err(|cause| self.cannot_run(cause))?;
        let exit = exit_of(&result);
        let (Some(permit), Some((compilation, queue))) = (permit, &self.compilation) else {
            return Ok(result);
        };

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
        Ok(result)
    }

    fn cannot_run(&self, cause: io::Error) -> Problem {
        Problem::cannot("run", Path::new(self.users_wrapper().unwrap_or(self.compiler)), cause)
    }
}

/// Calls `work` while a second thread measures this process's children. If no thread can be started, this only
/// does the work.
pub(crate) fn measure_children<T>(
    mut report: impl FnMut(Usage) + Send,
    work: impl FnOnce() -> T,
) -> (T, Meter) {
    let mut meter = Meter::new(Moment::now(), platform::memory_kills());
    let (is_running, ended) = mpsc::channel::<()>();
    let borrowed_meter = &mut meter;
    let measure = move || {
        let mut shared_pages = SharedPages::default();
        while ended.recv_timeout(Heartbeat::USAGE.period()) == Err(RecvTimeoutError::Timeout) {
            let children = ChildLookup::new().children_of(Pid::this());
            borrowed_meter.add(usage::read(children, &[], &mut shared_pages).whole, Moment::now());
            report(borrowed_meter.usage);
        }
    };
    let result = std::thread::scope(|scope| {
        let _ = std::thread::Builder::new().spawn_scoped(scope, measure);
        let result = work();
        drop(is_running);
        result
    });
    (result, meter)
}
