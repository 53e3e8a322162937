//! A `run` that is a job and follows it: `--share`, `--durable` and `--tail`.

use super::context::Context;
use super::flags::Format;
use super::logs::skip_to_tail;
use crate::jobs::sharing::Submitted;
use crate::jobs::submit::FollowedJob;
use crate::jobs::{State, StoredJob};
use crate::model::{Ending, Problem, Result, WaitReason, exit};
use crate::ops;
use crate::ops::follow::{Followed, Patience, copy, follow};
use crate::ops::jobs::JobReply;
use crate::ops::run::Following;
use crate::plan::Plan;
use crate::policy::CheckoutState;
use crate::process::signals;
use crate::sys::TimeLimit;
use crate::ui::jobs::{self, Detail, JobView};
use crate::ui::{self, Shell, Tone, reason};

pub(super) struct FollowedRun<'a> {
    pub(super) context: &'a Context,
    pub(super) plan: &'a Plan,
    pub(super) how: Following,
    pub(super) tail: Option<u64>,
    pub(super) format: Format,
}

impl FollowedRun<'_> {
    pub(super) fn execute(&self) -> Result<u8> {
        let &Context { shell, ref caller } = self.context;
        let sandbox_warning = ops::run::sandbox_warning();
        shell.warn_of_each(sandbox_warning.iter().filter(|_| self.how == Following::Durable));
        shell.warn_of_each(ops::run::unread_input_warning().iter().filter(|_| self.how != Following::Bound));
        loop {
            let mut attached = match ops::run::submit(caller, self.plan, self.how)? {
                Submitted::Follow(attached) => attached,
                Submitted::Second(attached) => {
                    let problem = Problem::new(
                        "an identical job still runs, but the checkout has changed since, so this is a new one",
                    );
                    shell.warn(&problem.help("`cargo marshal status` shows both"));
                    attached
                }
                Submitted::AlreadyStarted(job, checkout) => return self.leave_it_running(&job, checkout),
                Submitted::Refused(blocked) => return self.refuse(blocked),
            };
            if self.tail.is_none() {
                jobs::announce(shell, &attached, sandbox_warning.is_none());
            }
            if let Some(code) = self.see_through(&mut attached)? {
                return Ok(code);
            }
        }
    }

    /// None if it is another's job, and has come to nothing for a reason that this run need not share.
    fn see_through(&self, attached: &mut FollowedJob) -> Result<Option<u8>> {
        let &Context { shell, ref caller } = self.context;
        let is_a_guest = self.how == Following::Shared && attached.is_joined();
        let max_wait = self.plan.longest_wait().filter(|_| is_a_guest);
        let patience = max_wait.map(TimeLimit::new).map_or(Patience::Endless, Patience::InLine);
        let detail = if self.tail.is_some() { Detail::Waits } else { Detail::States };
        let mut view = JobView::new(shell, ui::surface(shell), detail);
        let log = Some(&mut attached.log).filter(|_| self.tail.is_none());
        let followed = follow(caller, attached.job.clone(), log, patience, &mut view)?;

        let Followed { job, signal } = &followed;
        let ending = job.status.ending.as_ref();
        if let Some(signal) = *signal {
            match self.how {
                Following::Bound => _ = view.leave(Some(signal)),
                Following::Durable => view.conclude(&followed),
                Following::Shared => view
                    .leave(Some(signal))
                    .note("the job is left to go on; run the same command again for its result"),
            }
            signals::die_by(signal);
            return Ok(Some(job.exit_code()));
        }
        if let Some(blocked) = job.blocked().filter(|_| job.is_in_flight()) {
            drop(view);
            return self.refuse(blocked.clone()).map(Some);
        }
        if is_a_guest && (job.state == State::Dead || ending.is_some_and(Ending::was_not_admitted)) {
            drop(view);
            shell.note("the job that this run had joined has come to nothing, so it asks again");
            return Ok(None);
        }
        if let Some(lines) = self.tail {
            skip_to_tail(shell, &mut attached.log, lines)?;
            copy(&mut attached.log, &mut view)?;
        }
        view.conclude(&followed);
        if self.tail.is_some() {
            shell.status(Tone::Good, "Log", &job.log().shown().to_string_lossy());
        }
        ending.map(|ending| conclude(shell, &self.format, ending)).transpose()?;
        ops::wait::note_told(caller, job)?;
        Ok(Some(job.exit_code()))
    }

    fn leave_it_running(&self, job: &StoredJob, checkout: CheckoutState) -> Result<u8> {
        let wait = format!("run `cargo marshal wait {}`", job.id());
        let problem = Problem::new("an identical job has already started, so this one was not run");
        self.context.shell.error(&problem.help(match checkout {
            CheckoutState::Unchanged => format!("for its result, {wait}"),
            _ => format!(
                "marshal cannot tell whether its files have changed since; if they have, use `--share`, and only if not, {wait}"
            ),
        }));
        if self.format.json {
            self.context.shell.json(&JobReply::from(job))?;
        }
        Ok(exit::STILL_RUNNING)
    }

    fn refuse(&self, blocked: WaitReason) -> Result<u8> {
        let refusal = reason::refusal(&self.plan.label, &blocked);
        self.context.shell.error(&match blocked {
            WaitReason::Cycle { .. } => refusal.help("inside a step, leave out `--durable` and `--share`"),
            _ => refusal,
        });
        conclude(self.context.shell, &self.format, &Ending::not_admitted(blocked))
    }
}

/// Prints a refusal if JSON is asked for, and returns the exit code.
pub(super) fn conclude(shell: Shell, format: &Format, ending: &Ending) -> Result<u8> {
    if let Some(blocked) = ending.refusal().filter(|_| format.json) {
        shell.json(blocked)?;
    }
    Ok(ending.exit_code)
}
