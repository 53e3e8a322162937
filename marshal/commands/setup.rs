//! The `setup` command. It shows what it would change, asks, and says what it has changed.

use std::path::Path;

use clap::Args;

use super::confirm;
use super::context::Context;
use crate::model::{Result, exit};
use crate::queue::Queue;
use crate::setup::machine::{Change, Proposal};
use crate::setup::masked_diff::{ChangedLine, changed_lines};
use crate::setup::new_shell::{self, NewShell};
use crate::setup::user_file::FileEdit;
use crate::sys::files::with_tilde;
use crate::ui::{Palette, Shell, Tone};

#[derive(Args)]
pub(super) struct SetupArgs {
    /// Do not ask
    #[arg(short, long)]
    yes: bool,

    /// Show the change, and make none
    #[arg(long)]
    dry_run: bool,

    /// Remove what `setup` has added
    #[arg(long)]
    undo: bool,
}

impl SetupArgs {
    pub(super) fn execute(self, context: &Context) -> Result<u8> {
        let shell = context.shell;
        let proposal = if self.undo {
            Proposal::for_undo()?
        } else {
            Proposal::for_setup(&Queue::open()?, &context.tools_to_shim())?
        };
        print_proposal(shell, &proposal)?;
        let mut has_failed = !proposal.problems.is_empty();
        if !self.dry_run {
            if !self.yes && !proposal.changes.is_empty() {
                confirm::ask("Make these changes?")?;
            }
            let results = proposal.apply(&Queue::open()?)?;
            print_results(shell, &proposal, &results);
            has_failed |= results.iter().any(Result::is_err);
            let has_changed = results.iter().any(Result::is_ok);
            if !self.undo {
                match new_shell::check()? {
                    NewShell::FindsShims if has_changed && !has_failed => {
                        shell
                            .note("open a new terminal, restart your agents, and run `cargo marshal doctor`");
                    }
                    NewShell::FindsShims => {}
                    NewShell::GaveNoAnswer(problem) => shell.warn(&problem),
                    NewShell::MissesShims(problem) => {
                        shell.error(&problem);
                        has_failed = true;
                    }
                }
            } else if has_changed {
                shell.note("a shell that is open may need `hash -r`");
            }
        }
        Ok(if has_failed { exit::ERROR } else { exit::SUCCESS })
    }
}

/// `results` has one result for each of the proposal's changes.
fn print_results(shell: Shell, proposal: &Proposal, results: &[Result<()>]) {
    for (change, result) in proposal.changes.iter().zip(results) {
        if result.is_ok() {
            let (_, past_verb, path) = describe(change);
            shell.status(Tone::Good, past_verb, &with_tilde(path));
        }
    }
    for problem in results.iter().filter_map(|result| result.as_ref().err()) {
        shell.error(problem);
    }
}

fn print_proposal(shell: Shell, proposal: &Proposal) -> Result<()> {
    for change in &proposal.changes {
        let (verb, _, path) = describe(change);
        shell.print(&(shell.out.paint(Tone::Strong, &format!("{verb} {}", with_tilde(path))) + "\n"))?;
        if let Change::AddSettings(edit, _) | Change::RemoveSettings(edit, _) = change {
            shell.print(&render_diff(edit, shell.out))?;
        }
    }
    for problem in &proposal.problems {
        shell.error(problem);
    }
    if proposal.changes.is_empty() && proposal.problems.is_empty() {
        shell.note("there is nothing to change");
    }
    Ok(())
}

/// Returns the verb that proposes the change, the verb that reports it, and the path that it changes.
fn describe(change: &Change) -> (&'static str, &'static str, &Path) {
    match change {
        Change::MakeStateFolder(path) => ("create the state folder", "Created", path),
        Change::InstallShim(path) => ("install the shim", "Installed", path),
        Change::RemoveShim(path) => ("remove the shim", "Removed", path),
        Change::AddSettings(edit, _) | Change::RemoveSettings(edit, _) => match (&edit.before, &edit.after) {
            (None, _) => ("create", "Created", &edit.path),
            (_, None) => ("remove", "Removed", &edit.path),
            _ => ("edit", "Edited", &edit.path),
        },
    }
}

fn render_diff(edit: &FileEdit, palette: Palette) -> String {
    let mut shown = String::new();
    for changed in changed_lines(edit) {
        let (tone, marker, text) = match changed {
            ChangedLine::Removed(text) => (Tone::Bad, '-', text),
            ChangedLine::Added(text) => (Tone::Good, '+', text),
        };
        let line = format!("  {marker} {}", text.replace('\t', "    "));
        shown += &(palette.paint(tone, line.trim_end()) + "\n");
    }
    shown
}
