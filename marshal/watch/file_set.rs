//! Which files a plan depends on.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::listing::{Listing, is_editors_scratch};
use crate::config::{Config, Project};
use crate::files::step_files::{Overlap, StepMatches};
use crate::files::{TrackedFiles, globs};
use crate::jobs::checkout::redirections;
use crate::model::{Problem, Result};
use crate::plan::{Plan, Step, WatchedGlobs};
use crate::queue::Queue;
use crate::sys::cargo::real_path;
use crate::tools::{git, path_dependencies};

/// The rules from which a [`Listing`] is made.
pub(crate) struct FileSet {
    queue: Queue,
    /// This is set if a step that was asked for has no `sources`, and so may read any file here.
    checkout: Option<PathBuf>,
    pub(super) has_endless_service: bool,
    steps: Vec<StepGlobs>,
    /// `marshal.toml` and the `dotenv` files.
    settings: Vec<PathBuf>,
    /// What marshal itself writes: its state, its redirected output and its summary.
    marshals_own: Vec<PathBuf>,
}

struct StepGlobs {
    folder: PathBuf,
    globs: WatchedGlobs,
    tracked: Option<TrackedFiles>,
}

impl FileSet {
    pub(crate) fn new(queue: &Queue, config: &Config, plan: &Plan) -> Result<Self> {
        let mut set = Self {
            queue: queue.clone(),
            checkout: None,
            has_endless_service: plan.steps.iter().any(Step::is_persistent),
            steps: Vec::new(),
            settings: Vec::new(),
            marshals_own: vec![real_path(queue.path())],
        };
        set.marshals_own.extend(redirections().into_iter().map(PathBuf::from));
        set.marshals_own.extend(plan.summary_file.iter().map(PathBuf::from));
        if let Project::File(file) = &config.project {
            set.settings.push(file.clone());
        }
        set.settings.extend(config.variables.dotenv.iter().map(|(file, _)| config.root().join(file)));
        for step in &plan.steps {
            let Some(invocation) = &step.invocation else { continue };
            let folder = invocation.folder();
            if let Some(declared) =
                config.steps()?.iter().find(|declared| Some(&declared.name) == step.name.as_ref())
            {
                set.settings.extend(declared.variables.dotenv.iter().map(|(file, _)| folder.join(file)));
            }
            // A step that makes another's files must run again too when its own change, whichever those are.
            let is_wanted = step.is_asked_for || plan.wraps_command() || !step.outputs.is_empty();
            if is_wanted && step.watched.sources.is_empty() && set.checkout.is_none() {
                set.checkout = Some(checkout_to_watch(config)?);
            }
            set.steps.push(StepGlobs {
                folder: real_path(folder),
                globs: step.watched.clone(),
                tracked: step.tracked.clone(),
            });
        }
        Ok(set)
    }

    /// Returns the extensions of the files that git tracks in the checkout, or `None` if it tracks none.
    pub(super) fn committed_kinds(&self) -> Option<HashSet<OsString>> {
        let files = git::list_tracked_files(self.checkout.as_ref()?).filter(|files| !files.is_empty())?;
        Some(files.iter().map(|file| file.extension().unwrap_or_default().to_owned()).collect())
    }

    pub(super) fn list(&self) -> Result<Listing> {
        let mut listing = Listing::default();
        if let Some(checkout) = &self.checkout {
            if !checkout.is_dir() {
                return Err(Problem::cannot("watch", checkout, "it is gone"));
            }
            listing.add_tree(checkout);
            let manifests: Vec<PathBuf> =
                listing.files.iter().filter(|file| path_dependencies::is_manifest(file)).cloned().collect();
            for dependency in path_dependencies::outside(checkout, &manifests) {
                listing.add_folder_of(&dependency);
                listing.add_tree(&dependency);
            }
        }
        for step in &self.steps {
            step.add_sources(&mut listing)?;
        }
        // The outputs are listed last, so that they include every file that the step has made meanwhile.
        for step in &self.steps {
            let outputs: HashSet<PathBuf> = step.find(&step.globs.outputs)?.into_iter().collect();
            listing.declared_inputs.retain(|file| !outputs.contains(file));
            if listing.files.iter().any(|file| outputs.contains(file))
                && step.generates_its_outputs(&self.queue)
            {
                listing.leave_out(|file| outputs.contains(file));
            }
        }
        // A `dotenv` file may be a pipe, which changes each time that it is read.
        for file in
            self.settings.iter().filter(|file| file.is_file() || !file.exists()).map(|file| real_path(file))
        {
            listing.add_folder_of(&file);
            listing.declared_inputs.insert(file.clone());
            listing.add_file(file, false);
        }
        listing.leave_out(|file| self.marshals_own.iter().any(|own| file.starts_with(own)));
        listing.folders.retain(|folder| !self.marshals_own.iter().any(|own| folder.starts_with(own)));
        let Listing { ignored, files, folders, .. } = &mut listing;
        ignored.retain(|path| !files.contains(path) && !folders.contains(path));
        Ok(listing)
    }
}

impl StepGlobs {
    fn add_sources(&self, listing: &mut Listing) -> Result<()> {
        // Marshal adds the script that the step runs to the sources that it tracks.
        let sources = self.tracked.as_ref().map_or(&self.globs.sources, |tracked| &tracked.sources);
        let starts: Vec<PathBuf> =
            globs::starts(sources).iter().map(|start| real_path(&self.folder.join(start))).collect();
        let build_folders: Vec<PathBuf> =
            starts.iter().flat_map(|start| listing.add_folders_from(start)).collect();
        // A wide glob is not meant for what is in `target`, unless another glob leads there.
        let is_by_accident = |file: &Path| {
            build_folders.iter().any(|folder| {
                file.starts_with(folder)
                    && !starts.iter().any(|start| start.starts_with(folder) && file.starts_with(start))
            })
        };
        for file in self.find(sources)? {
            if !is_by_accident(&file) && !file.file_name().is_some_and(is_editors_scratch) {
                listing.add_folder_of(&file);
                listing.declared_inputs.insert(file.clone());
                let is_link = file.is_symlink();
                listing.add_file(file, is_link);
            }
        }
        Ok(())
    }

    /// A formatter's outputs are files that people edit too, so they stay watched.
    fn generates_its_outputs(&self, queue: &Queue) -> bool {
        let Some(tracked) = &self.tracked else { return true };
        let matches = StepMatches::find(&self.folder, &tracked.sources, &tracked.outputs, Vec::new());
        matches.is_ok_and(|matches| tracked.overlap(queue, &matches) == Overlap::Generated)
    }

    fn find(&self, globs: &[String]) -> Result<Vec<PathBuf>> {
        let found = globs::find(&self.folder, globs)
            .map_err(|cause| Problem::cannot("watch", &self.folder, cause))?;
        let mut real_folders: HashMap<PathBuf, PathBuf> = HashMap::new();
        let mut files = Vec::new();
        for file in found.iter().map(|file| self.folder.join(&file.path)) {
            if let (Some(folder), Some(name)) = (file.parent(), file.file_name()) {
                files.push(
                    real_folders.entry(folder.to_owned()).or_insert_with(|| real_path(folder)).join(name),
                );
            }
        }
        Ok(files)
    }
}

fn checkout_to_watch(config: &Config) -> Result<PathBuf> {
    if !config.has_checkout() {
        return Err(Problem::new("there is no worktree here for `--watch` to watch")
            .help("run it in a git worktree, or in a project with a marshal.toml"));
    }
    let (checkout, project) = (config.checkout(), real_path(config.root()));
    // A project that lies ignored in a repository of dotfiles would never seem to change.
    let is_ignored =
        checkout.join(".git").exists() && project != checkout && git::ignores(&checkout, &project);
    Ok(if is_ignored { project } else { checkout })
}
