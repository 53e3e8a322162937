//! Narrows a plan's cargo steps to the packages that have changed, for `run --affected`.
//!
//! Running a whole step is always right, so any doubt leaves a step as it is.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsString;
use std::path::Path;

use cargo_metadata::Metadata;

use super::narrowing::{KnownChanges, Narrowing};
use super::types::Plan;
use crate::model::{Digest, Problem, Result};
use crate::process::{Expanded, Invocation};
use crate::sys::cargo::{MetadataDetail, read_metadata, real_path};
use crate::sys::git::worktree_root;
use crate::tools::cargo::CargoInvocation;
use crate::tools::cargo::affected::{self, Affected, Changes};
use crate::tools::git;

/// What the worktree is compared with.
#[derive(Debug, Clone)]
pub(crate) enum AffectedBase {
    /// The newest commit that it shares with the default branch.
    MergeBase,
    Revision(String),
}

/// Narrows each step that can be narrowed, and says what was chosen in the plan's `affected_notes`.
pub(super) fn narrow(plan: &mut Plan, base: &AffectedBase) -> Result<()> {
    let (mut changes, comparison) = read_changes(plan.root.as_ref(), base)?;
    changes.changed_files.retain(|file| Some(file.as_os_str()) != plan.summary_file.as_deref());
    if changes.changed_files.is_empty() {
        let problem = Problem::new(format!("no file differs from {comparison}"));
        plan.warnings.push(
            problem.help("on the default branch itself, name an earlier commit, as in `--affected=HEAD~`"),
        );
    }
    let mut notes = vec![format!("by what differs from {comparison}")];
    let mut workspaces = Workspaces { changes, known: HashMap::new() };
    for index in 0..plan.steps.len() {
        let step = &plan.steps[index];
        let Some(command) = step.invocation.clone().map(CargoInvocation::new) else { continue };
        if !command.can_be_narrowed() || step.service.is_some() || step.is_clean_up() {
            continue;
        }
        let label = step.label.clone();
        notes.push(match narrow_step(plan, index, &command, &mut workspaces) {
            Ok(choice) => format!("{label}: {choice}"),
            Err(cause) => format!("{label}: all its packages, since {cause}"),
        });
    }
    if notes.len() == 1 {
        plan.warnings.push(
            Problem::new("`--affected` finds no step to narrow, so every step runs in full")
                .help("it narrows a step such as `cargo = \"test --workspace\"`, but no script"),
        );
    } else {
        plan.affected_notes = notes;
    }
    Ok(())
}

/// Returns what was chosen, or else why the step stays whole.
fn narrow_step(
    plan: &mut Plan,
    index: usize,
    command: &CargoInvocation,
    workspaces: &mut Workspaces,
) -> Result<String, String> {
    if matches!(command.subcommand(), Some("build" | "doc"))
        && let Some(user) = first_user(plan, index)
    {
        return Err(format!("`{user}` may use what it makes"));
    }
    let worktree = workspaces.changes.worktree.clone();
    let shown = |file: &Path| file.strip_prefix(&worktree).unwrap_or(file).display().to_string();
    let (metadata, wanted) = match workspaces.of(command)? {
        (_, Affected::AllByFile(file)) => return Err(format!("`{}` belongs to no package", shown(file))),
        (_, Affected::AllByFeatures(file)) => {
            return Err(format!(
                "`{}` has changed its dependencies or features, which cargo shares among packages",
                shown(file)
            ));
        }
        (metadata, Affected::Packages(wanted)) => (metadata, wanted),
    };
    let narrowed = command
        .narrow(metadata, wanted)
        .ok_or("it selects something that is not a member of the workspace")?;
    let build_folders = affected::build_folders(metadata);
    let (packages, selected_count) = (narrowed.packages, narrowed.selected_count);
    if packages.len() == selected_count {
        return Err(format!("each is affected: {}", packages.join(", ")));
    }
    let choice = match packages.len() {
        0 => "no package, so it is skipped".to_owned(),
        count => format!("{} ({count} of {selected_count} packages)", packages.join(", ")),
    };
    let mut recheck = None;
    if !plan.commands_before(index).is_empty() {
        let Changes { commit, changed_files, .. } = &workspaces.changes;
        let paths =
            changed_files.iter().chain(&build_folders).map(OsString::from).chain(plan.summary_file.clone());
        recheck =
            Some(KnownChanges { worktree: worktree.into(), commit: commit.clone(), paths: paths.collect() });
    }
    let step = &mut plan.steps[index];
    let (whole, whole_shown_words) = (command.invocation().clone(), step.shown_words.clone());
    let shown =
        CargoInvocation::new(Invocation::new(step.shown_words.clone(), command.invocation().folder()));
    step.shown_words.splice(1.., shown.args_for(&packages));
    let args = command.args_for(&packages);
    // The stamp of a narrowed pass must never match the whole step, nor one that is narrowed to other packages.
    if let Some(tracked) = &mut step.tracked {
        tracked.recipe.arguments = Digest::from_parts(args.iter().map(|word| word.as_encoded_bytes()));
    }
    if let Some(invocation) = &mut step.invocation {
        invocation.args = args;
        // Nextest fails if it finds no test, as it may among a few packages.
        if command.subcommand() == Some("nextest") && invocation.variable("NEXTEST_NO_TESTS").is_none() {
            invocation.env.push(("NEXTEST_NO_TESTS".to_owned(), Expanded::text("warn")));
        }
    }
    if packages.is_empty() {
        step.tracked = None;
    } else {
        step.label += " (affected)";
    }
    step.narrowing = Some(Box::new(Narrowing { packages, whole, whole_shown_words, recheck }));
    Ok(choice)
}

/// Returns the label of a command that comes after the step, and that does not build for itself as cargo does.
fn first_user(plan: &Plan, index: usize) -> Option<&str> {
    let mut later = BTreeSet::from([index]);
    for (position, step) in plan.steps.iter().enumerate().skip(index + 1) {
        if !step.waits_for().any(|earlier| later.contains(&earlier)) {
            continue;
        }
        if step.invocation.as_ref().is_some_and(|command| !command.is_cargo()) {
            return Some(&step.label);
        }
        later.insert(position);
    }
    None
}

/// Returns the changes, and words for the commit that they are measured from.
fn read_changes(project: &Path, base: &AffectedBase) -> Result<(Changes, String)> {
    let project = real_path(project);
    let worktree = worktree_root(&project)
        .ok_or_else(|| Problem::new("`--affected` compares with a commit, and this project is not in git"))?;
    let shallow = "a shallow clone, as in CI, must fetch that history first";
    let (commit, name) = match base {
        AffectedBase::Revision(revision) => {
            let commit = git::commit_id(worktree, revision);
            let missing = || {
                Problem::new(format!("git knows no commit `{revision}`"))
                    .help(format!("name one commit, and no range; {shallow}"))
            };
            (commit.ok_or_else(missing)?, format!("`{revision}`"))
        }
        AffectedBase::MergeBase => {
            let help = format!("name a commit with `--affected=REV`; {shallow}");
            let branch = git::default_branch(worktree)
                .ok_or_else(|| Problem::new("cannot tell which branch is the default").help(&help))?;
            let commit = git::merge_base(worktree, branch).ok_or_else(|| {
                Problem::new(format!("git finds no merge base with `{branch}`")).help(&help)
            })?;
            (commit, format!("the merge base with {branch}"))
        }
    };
    let (changed_files, all_files) = git::list_changed_files(worktree, &commit)
        .zip(git::list_files(worktree))
        .ok_or_else(|| Problem::new(format!("git cannot list what differs from {name}")).help(shallow))?;
    let comparison = format!("{name} ({commit:.8})");
    Ok((Changes { worktree: worktree.to_owned(), commit, changed_files, all_files }, comparison))
}

/// Asks cargo once for each distinct way of reaching a workspace.
struct Workspaces {
    changes: Changes,
    known: HashMap<Vec<OsString>, Result<(Metadata, Affected), String>>,
}

impl Workspaces {
    fn of(&mut self, command: &CargoInvocation) -> Result<&(Metadata, Affected), String> {
        let mut question = command.metadata_command(MetadataDetail::Graph);
        let key = question.get_args().map(OsString::from).chain([command.invocation().cwd.clone()]).collect();
        let answer = self.known.entry(key).or_insert_with(|| {
            let metadata = read_metadata(&mut question)?;
            let affected = affected::find(&metadata, &self.changes);
            Ok((metadata, affected))
        });
        answer.as_ref().map_err(|cause| cause.lines().next().unwrap_or_default().to_owned())
    }
}
