//! Has the compiler write placeholders for a worktree's folders, and then puts the real folders into its outputs.
//! `padded_paths` explains the idea.

use std::fs::{self, File, Permissions};
use std::io;
use std::ops::Range;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

use object::read::ReadCache;
use object::read::archive::ArchiveFile;
use object::{CompressionFormat, Object, ObjectSection};
use walkdir::WalkDir;

use super::call::RustcCall;
use super::dep_info::DepInfo;
use super::generated_code::can_record_location;
use super::sources::{SourceFacts, is_named_like_rust};
use super::toolchain::Toolchain;
use crate::cache::folders::Folders;
use crate::cache::padded_paths::{self, PathKind, PathSlot};

/// The sections in which a string is found by its offset, and so may be cut short.
const STRING_SECTIONS: [&str; 2] = [".debug_str", ".debug_line_str"];
const METADATA_MEMBER: &[u8] = b"lib.rmeta";

/// Which folders a compile gets placeholders for.
#[derive(Clone, Copy)]
pub(super) struct Remap<'a> {
    call: &'a RustcCall,
    folders: &'a Folders,
    has_workspace_placeholder: bool,
    generated: Generated,
    /// Whether the placeholder is kept out of everything but debug information, at the price that the crate's
    /// metadata then names the worktree.
    is_for_debug_info_only: bool,
}

/// What is done about the files that the package's build script has generated.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Generated {
    Nothing,
    GetPlaceholder,
    /// The files may put their paths into a program, so those must be the true ones.
    KeepTheirPaths,
}

/// Whether the call's outputs have paths in a form that can be neither found nor replaced.
pub(super) fn hides_paths(call: &RustcCall, toolchain: &Toolchain) -> bool {
    let compresses = |argument: &str| argument.contains("compress-debug") || argument.starts_with("-gz");
    call.is_on("instrument-coverage")
        || call.linker_arguments().any(compresses)
        || splits_debug_info(call, toolchain)
}

/// Whether debug information goes into files that the compiler does not announce. An Apple library keeps its own.
pub(super) fn splits_debug_info(call: &RustcCall, toolchain: &Toolchain) -> bool {
    call.is_on("split-debuginfo")
        && call.emits("link")
        && call.codegen("debuginfo").next_back().is_some_and(|level| level != "0" && level != "none")
        && (call.links() || toolchain.makes_elf(call.values("--target").next()))
}

impl<'a> Remap<'a> {
    pub(super) fn choose(call: &'a RustcCall, toolchain: &Toolchain, folders: &'a Folders) -> Self {
        let is_elf = toolchain.makes_elf(call.values("--target").next());
        let has_room = |kind: PathKind| kind.padded(folders, call.workspace()).is_some();
        // A program of Apple's is signed, and so cannot be changed after its link.
        let can_remap =
            !call.has("--remap-path-prefix") && !hides_paths(call, toolchain) && (is_elf || !call.links());
        let has_workspace_placeholder = can_remap
            && has_room(PathKind::Workspace)
            && toolchain.keeps_relative_paths()
            && (is_elf || !call.emits("link"));

        let out_dir = std::env::var_os("OUT_DIR").into_iter().flat_map(WalkDir::new).flatten();
        let files: Vec<_> =
            out_dir.filter(|found| found.file_type().is_file()).map(|found| found.into_path()).collect();
        let has_code =
            || files.iter().any(|file| is_named_like_rust(file) && can_record_location(file, folders));
        let generated = if files.is_empty() || !can_remap {
            Generated::Nothing
        } else if !has_room(PathKind::Build) || (call.emits("link") && has_code()) {
            Generated::KeepTheirPaths
        } else {
            Generated::GetPlaceholder
        };
        Self { call, folders, has_workspace_placeholder, generated, is_for_debug_info_only: false }
    }

    /// Returns the choice for a crate whose program this one would change.
    pub(super) fn for_debug_info_only(self) -> Self {
        Self { generated: Generated::Nothing, is_for_debug_info_only: true, ..self }
    }

    /// Whether a placeholder could reach the program, through code that the crate includes by its whole path.
    pub(super) fn would_change_program(&self, dep_info: &DepInfo, sources: &SourceFacts) -> bool {
        let gets_placeholder = |file: &Path| match self.generated {
            Generated::GetPlaceholder if file.starts_with(&self.folders.build) => true,
            Generated::KeepTheirPaths if file.starts_with(&self.folders.build) => false,
            _ => self.has_workspace_placeholder && file.starts_with(&self.call.cwd),
        };
        let mut files = dep_info.files().filter(|file| gets_placeholder(file));
        self.call.emits("link")
            && !self.is_for_debug_info_only
            && files.any(|file| {
                (sources.has_include || is_named_like_rust(&file)) && can_record_location(&file, self.folders)
            })
    }

    /// Returns the compiler's arguments. Of several prefixes that fit a path, the last one wins.
    pub(super) fn arguments(&self) -> Vec<String> {
        let prefix = |from: &str, to: &str| format!("--remap-path-prefix={from}={to}");
        let build = &self.folders.build;
        let mut arguments = Vec::new();
        if let Some(workspace) = self.workspace() {
            arguments.push(prefix(workspace, &PathKind::Workspace.placeholder()));
            if self.is_for_debug_info_only {
                arguments.push("--remap-path-scope=debuginfo".to_owned());
            } else if self.generated == Generated::KeepTheirPaths {
                arguments.push(prefix(build, build));
            }
        }
        if self.generated == Generated::GetPlaceholder {
            arguments.push(prefix(build, &PathKind::Build.placeholder()));
        }
        arguments
    }

    /// Returns each placeholder and padded path that a message may have, with the plain folder that it stands for.
    pub(super) fn plain_paths(&self) -> Vec<(String, &'a str)> {
        let folders = [
            (PathKind::Build, Some(self.folders.build.as_str())),
            (PathKind::Workspace, self.call.workspace()),
        ];
        let mut pairs = Vec::new();
        for (kind, folder) in folders.into_iter().filter_map(|(kind, folder)| Some((kind, folder?))) {
            let spellings = [kind.placeholder()].into_iter().chain(kind.padded(self.folders, Some(folder)));
            pairs.extend(spellings.map(|spelling| (spelling, folder)));
        }
        pairs
    }

    /// Puts this worktree's folders into an output. Returns `false` if its debug information is compressed, and so
    /// may have paths that cannot be seen.
    pub(super) fn fill_in(&self, output: &Path) -> io::Result<bool> {
        let file = File::open(output)?;
        let whole = 0..file.metadata()?.len();
        let is_metadata = output.extension().is_some_and(|extension| extension == "rmeta");
        let mut slots = Vec::new();
        if self.generated == Generated::GetPlaceholder {
            let found = padded_paths::find(&file, whole, &[PathKind::Build.placeholder()])?;
            slots.extend(found.into_iter().map(|(offset, _)| PathSlot { offset, kind: PathKind::Build }));
        }
        let parts = if is_metadata { DebugParts::default() } else { DebugParts::of(&file) };
        if let Some(padded) = PathKind::Workspace.padded(self.folders, self.workspace()) {
            let spellings = [PathKind::Workspace.placeholder(), padded];
            for part in parts.ranges {
                for (offset, ends_string) in padded_paths::find(&file, part, &spellings)? {
                    // A library keeps the padding, which the program that it goes into needs in order to be moved.
                    let kind = if ends_string && parts.is_linked {
                        PathKind::CutWorkspace
                    } else {
                        PathKind::Workspace
                    };
                    slots.push(PathSlot { offset, kind });
                }
            }
        }
        if !slots.is_empty() {
            // The compiler goes on reading the metadata, and another tool's cache may share any file.
            let metadata = file.metadata()?;
            let is_shared = is_metadata || metadata.nlink() > 1 || metadata.permissions().readonly();
            let fill = |file: &File| {
                padded_paths::fill(file, &slots, |kind| kind.padded(self.folders, self.workspace()))
            };
            if is_shared {
                change_a_copy(output, metadata.mode(), fill)
            } else {
                fill(&File::options().write(true).open(output)?)
            }?;
        }
        Ok(!parts.is_compressed)
    }

    fn workspace(&self) -> Option<&'a str> {
        if self.has_workspace_placeholder { self.call.workspace() } else { None }
    }
}

/// The parts of an output in which debug information names the workspace.
#[derive(Default)]
struct DebugParts {
    ranges: Vec<Range<u64>>,
    is_linked: bool,
    is_compressed: bool,
}

impl DebugParts {
    fn of(file: &File) -> Self {
        let data = ReadCache::new(file);
        let range = |(start, length): (u64, u64)| start..start.saturating_add(length);
        if let Ok(archive) = ArchiveFile::parse(&data) {
            let objects =
                archive.members().map_while(Result::ok).filter(|member| member.name() != METADATA_MEMBER);
            return Self {
                ranges: objects.map(|member| range(member.file_range())).collect(),
                ..Self::default()
            };
        }
        let Ok(program) = object::File::parse(&data) else { return Self::default() };
        let sections =
            Vec::from_iter(STRING_SECTIONS.iter().filter_map(|name| program.section_by_name(name)));
        let is_compressed = |section: &object::Section<_>| {
            section.compressed_file_range().is_ok_and(|range| range.format != CompressionFormat::None)
        };
        Self {
            ranges: sections.iter().filter_map(|section| section.file_range()).map(range).collect(),
            is_linked: true,
            is_compressed: sections.iter().any(is_compressed),
        }
    }
}

fn change_a_copy(output: &Path, mode: u32, change: impl FnOnce(&File) -> io::Result<()>) -> io::Result<()> {
    let draft = output.with_added_extension("marshal-draft");
    let _ = fs::remove_file(&draft);
    fs::copy(output, &draft)?;
    fs::set_permissions(&draft, Permissions::from_mode(mode | 0o200))?;
    change(&File::options().write(true).open(&draft)?)?;
    fs::rename(draft, output)
}
