//! What `setup` would change, the question, and what it has changed.

use std::io::{self, IsTerminal};
use std::path::Path;

use similar::{ChangeTag, TextDiff};

use super::shell::{Palette, Shell, Tone, say};
use crate::model::Result;
use crate::ops::setup::Direction;
use crate::setup::machine::{Change, Proposal};
use crate::setup::user_file::FileEdit;
use crate::sys::files::with_tilde;

/// Few, since the lines around a change may hold keys and tokens.
const CONTEXT_LINES: usize = 1;

pub(crate) fn show(shell: Shell, proposal: &Proposal) -> Result<()> {
    for change in &proposal.changes {
        let (verb, _, path) = words(change);
        shell.print(&(shell.out.paint(Tone::Strong, &format!("{verb} {}", with_tilde(path))) + "\n"))?;
        if let Change::AddSettings(edit, _) | Change::RemoveSettings(edit, _) = change {
            shell.print(&difference(edit, shell.out))?;
        }
    }
    proposal.problems.iter().for_each(|problem| shell.error(problem));
    if proposal.changes.is_empty() && proposal.problems.is_empty() {
        shell.note("there is nothing to change");
    }
    Ok(())
}

/// The end of the input is a no.
pub(crate) fn is_agreed() -> bool {
    say("Make these changes? [y/N] ");
    let mut answer = String::new();
    let _ = io::stdin().read_line(&mut answer);
    if !(io::stdin().is_terminal() && answer.ends_with('\n')) {
        say("\n");
    }
    ["y", "yes"].contains(&answer.trim().to_lowercase().as_str())
}

pub(crate) fn report(shell: Shell, proposal: &Proposal, results: &[Result<()>], direction: Direction) {
    let made = proposal.changes.iter().zip(results).filter(|(_, result)| result.is_ok());
    let made: Vec<_> = made.map(|(change, _)| words(change)).collect();
    made.iter().for_each(|(_, verb, path)| shell.status(Tone::Good, verb, &with_tilde(path)));
    results.iter().filter_map(|result| result.as_ref().err()).for_each(|problem| shell.error(problem));
    match direction {
        _ if made.is_empty() => {}
        Direction::SetUp => {
            shell.note("new shells and agents take turns; `cargo marshal doctor` checks that")
        }
        Direction::Undo => shell.note("a shell that is open may need `hash -r`"),
    }
}

/// Its verb before and after, and what it changes.
fn words(change: &Change) -> (&'static str, &'static str, &Path) {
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

fn difference(edit: &FileEdit, palette: Palette) -> String {
    let [before, after] =
        [&edit.before, &edit.after].map(|text| String::from_utf8_lossy(text.as_deref().unwrap_or_default()));
    let (diff, mut shown) = (TextDiff::from_lines(&*before, &*after), String::new());
    for change in diff.grouped_ops(CONTEXT_LINES).iter().flatten().flat_map(|step| diff.iter_changes(step)) {
        let (tone, sign) = match change.tag() {
            ChangeTag::Equal => (Tone::Faint, ' '),
            ChangeTag::Delete => (Tone::Bad, '-'),
            ChangeTag::Insert => (Tone::Good, '+'),
        };
        let line = format!("  {sign} {}", change.value().replace('\t', "    "));
        shown += &(palette.paint(tone, line.trim_end()) + "\n");
    }
    shown
}
