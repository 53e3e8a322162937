//! Runs a plan as a job. `--detach` returns at once, while `--share`, `--durable` and `--tail` follow the
//! job.

use std::io;
use std::os::fd::AsFd;

use nix::libc::{S_IFIFO, S_IFMT, S_IFREG};
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::stat::fstat;
use serde::Serialize;
use uuid::Uuid;

use super::report::RunReport;
use crate::commands::context::Context;
use crate::commands::flags::Format;
use crate::commands::jobs::follow::{FollowLimit, Followed, copy_log, follow, skip_to_tail};
use crate::commands::jobs::list::JobReply;
use crate::commands::jobs::view::{Detail, JobView};
use crate::exec::RunSummary;
use crate::history::savings::{self, SavingKind};
use crate::jobs::sharing::{self, Submitted};
use crate::jobs::submit::{self, FollowedJob};
use crate::jobs::{JobStore, State, StoredJob};
use crate::model::{Ending, Problem, Result, WaitReason, exit};
use crate::plan::Plan;
use crate::policy::CheckoutState;
use crate::process::signals;
use crate::queue::Queue;
use crate::sys::{TimeLimit, platform};
use crate::ui::{self, Shell, Tone, reason};

#[derive(Serialize)]
struct DetachReply {
    id: Uuid,
    dir: String,
    log: String,
    pid: Option<u32>,
}

/// Starts the job, and prints its id.
pub(super) fn detach(context: &Context, format: &Format, plan: &Plan) -> Result<()> {
    context.shell.warn_of_each(&sandbox_warning());
    let job = submit::detach(&Queue::open()?, plan)?;
    let reply = DetachReply {
        id: job.id(),
        dir: job.folder.shown().to_string_lossy().into_owned(),
        log: job.log().shown().to_string_lossy().into_owned(),
        pid: job.status.pid,
    };
    context.reply(format, &reply, |shell, reply| shell.line(&reply.id.to_string()))
}

/// How a caller follows a job.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum FollowMode {
    /// The job belongs to the caller, and ends when the caller does.
    Bound,
    /// The job outlives the caller, and a retry of the same command attaches to it.
    Durable,
    /// The caller joins an identical job if there is one.
    Shared,
}

impl FollowMode {
    /// Returns the mode that gives the right result if input is waiting. Only a job that ends with its caller
    /// can read that input, and a run with other input is another run.
    pub(super) fn for_stdin(self) -> Result<Self> {
        match self {
            Self::Shared if has_input() => Ok(Self::Bound),
            Self::Durable if has_input() => Err(Problem::new(
                "a `--durable` job has no stdin, so it would lose this input",
            )
            .help("name a file in its arguments, or add `< /dev/null` if the input is not meant for it")),
            mode => Ok(mode),
        }
    }
}

/// A `run` that starts or joins a job, and follows it.
pub(super) struct FollowedRun<'a> {
    pub(super) shell: Shell,
    pub(super) plan: &'a Plan,
    pub(super) report: &'a RunReport,
    pub(super) mode: FollowMode,
    /// The value of `--tail`.
    pub(super) tail: Option<u64>,
    pub(super) format: Format,
}

impl FollowedRun<'_> {
    pub(super) fn execute(&self) -> Result<u8> {
        let shell = self.shell;
        let sandbox_warning = sandbox_warning();
        if self.mode == FollowMode::Durable {
            shell.warn_of_each(&sandbox_warning);
        }
        loop {
            let queue = Queue::open()?;
            let submitted = match self.mode {
                FollowMode::Bound => Submitted::Follow(submit::bound(&queue, self.plan)?),
                FollowMode::Durable => sharing::durable(&queue, self.plan)?,
                FollowMode::Shared => sharing::share(&queue, self.plan)?,
            };
            let mut attached = match submitted {
                Submitted::Follow(attached) => attached,
                Submitted::Second(attached) => {
                    let problem = Problem::new(
                        "an identical job still runs, but the worktree has changed since, so this is a new one",
                    );
                    shell.warn(&problem.help("`cargo marshal status` shows both"));
                    attached
                }
                Submitted::AlreadyStarted(job, checkout) => {
                    return self.report_already_started(&job, checkout);
                }
                Submitted::Refused(blocked) => return self.refuse(blocked),
            };
            if self.tail.is_none() {
                shell.status(Tone::Good, "Following", &describe(&attached, sandbox_warning.as_ref()));
            }
            if let Some(code) = self.follow_to_end(&queue, &mut attached)? {
                return Ok(code);
            }
        }
    }

    /// Returns the exit code. Returns `None` if this run must submit again, because it had joined another
    /// run's job, which then died or was not admitted.
    fn follow_to_end(&self, queue: &Queue, attached: &mut FollowedJob) -> Result<Option<u8>> {
        let shell = self.shell;
        let has_joined = self.mode == FollowMode::Shared && attached.is_joined();
        // A joined job has the time-out of the run that submitted it, so this run keeps to its own here.
        let limit = match self.plan.longest_wait() {
            Some(max_wait) if has_joined => FollowLimit::WhileQueued(TimeLimit::new(max_wait)),
            _ => FollowLimit::None,
        };
        let (detail, log) = match self.tail {
            Some(_) => (Detail::Waits, None),
            None => (Detail::States, Some(&mut attached.log)),
        };
        let mut view = JobView::new(shell, ui::choose_surface(shell), detail);
        let Followed { job, signal } = follow(queue, attached.job.clone(), log, limit, &mut view)?;

        if let Some(signal) = signal {
            match self.mode {
                FollowMode::Bound => _ = view.close(Some(signal)),
                FollowMode::Durable => view.conclude(&job, Some(signal)),
                FollowMode::Shared => view
                    .close(Some(signal))
                    .note("the job goes on; run the same command again for its result"),
            }
            signals::die_by(signal);
            return Ok(Some(job.exit_code()));
        }
        if job.is_in_flight()
            && let Some(blocked) = job.blocked()
        {
            drop(view);
            return self.refuse(blocked.clone()).map(Some);
        }
        let ending = job.status.ending.as_ref();
        if has_joined && (job.state == State::Dead || ending.is_some_and(Ending::was_not_admitted)) {
            drop(view);
            shell.note("the job that this run had joined ended without a result, so it starts again");
            return Ok(None);
        }
        if let Some(lines) = self.tail {
            skip_to_tail(shell, &mut attached.log, lines)?;
            copy_log(&mut attached.log, &mut view)?;
        }
        view.conclude(&job, None);
        if self.tail.is_some() {
            shell.status(Tone::Good, "Log", &job.log().shown().to_string_lossy());
        }
        if let Some(ending) = ending {
            print_refusal_as_json(shell, &self.format, ending)?;
        }
        if !job.is_in_flight() {
            let summarize =
                || JobStore(queue).summary(&job).unwrap_or_else(|| RunSummary::new(self.plan, &[]));
            self.report.end(self.plan, summarize)?;
            let is_first = JobStore(queue).mark_result_delivered(job.id());
            // A caller that was cut off and has asked again is the only one to get the result, which saves no run.
            if !is_first
                && self.mode == FollowMode::Shared
                && attached.job.is_in_flight()
                && job.reflects_the_work()
            {
                savings::add(queue, SavingKind::SharedRun, job.description.all_needs());
            }
        }
        Ok(Some(job.exit_code()))
    }

    fn report_already_started(&self, job: &StoredJob, checkout: CheckoutState) -> Result<u8> {
        let wait = format!("run `cargo marshal wait {}`", job.id());
        let problem = Problem::new("an identical job has already started, so this one was not run");
        self.shell.error(&problem.help(match checkout {
            CheckoutState::Unchanged => format!("for its result, {wait}"),
            _ => format!(
                "marshal cannot tell whether its files have changed since; if they have, use `--share`, and only if not, {wait}"
            ),
        }));
        if self.format.json {
            self.shell.json(&JobReply::from(job))?;
        }
        Ok(exit::STILL_RUNNING)
    }

    fn refuse(&self, blocked: WaitReason) -> Result<u8> {
        let refusal = reason::refusal(&self.plan.label, &blocked);
        self.shell.error(&match blocked {
            WaitReason::Cycle { .. } => refusal.help("inside a step, leave out `--durable` and `--share`"),
            _ => refusal,
        });
        let ending = Ending::not_admitted(blocked);
        print_refusal_as_json(self.shell, &self.format, &ending)?;
        Ok(ending.exit_code)
    }
}

/// Prints why the run was not admitted, if it was not and `format` asks for JSON.
pub(super) fn print_refusal_as_json(shell: Shell, format: &Format, ending: &Ending) -> Result<()> {
    match ending.refusal() {
        Some(blocked) if format.json => shell.json(blocked),
        _ => Ok(()),
    }
}

/// Says which job is followed, and what becomes of it if this command ends.
fn describe(attached: &FollowedJob, sandbox_warning: Option<&Problem>) -> String {
    let remark = if attached.is_joined() && !attached.job.is_in_flight() {
        "which did the same work on the same files, and whose result nobody has received"
    } else if attached.is_joined() {
        "which does the same, and goes on if this command ends"
    } else if sandbox_warning.is_some() {
        "which ends with this sandbox"
    } else {
        "which goes on if this command ends"
    };
    format!("job {}, {remark}", attached.job.id())
}

/// Returns a warning if a job cannot outlive its caller here.
fn sandbox_warning() -> Option<Problem> {
    if !platform::is_in_passing_namespace() {
        return None;
    }
    let problem =
        Problem::new("this runs in a sandbox, and the job will die when the sandboxed command ends");
    Some(problem.help("wait for it within that command, as `cargo marshal run --share` does"))
}

/// Returns whether input is waiting on stdin.
fn has_input() -> bool {
    let Ok(stdin) = fstat(io::stdin()) else { return false };
    match stdin.st_mode & S_IFMT {
        S_IFREG => stdin.st_size > 0,
        S_IFIFO => {
            let stdin = io::stdin();
            let mut fds = [PollFd::new(stdin.as_fd(), PollFlags::POLLIN)];
            poll(&mut fds, 0_u8).is_ok()
                && fds[0].revents().is_some_and(|events| events.contains(PollFlags::POLLIN))
        }
        _ => false,
    }
}
