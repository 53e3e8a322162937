//! Follows the compiler's messages to cargo, and finishes each output before cargo hears of it.
//!
//! Cargo starts the crates that are built on a library as soon as its metadata is announced, while the compiler is
//! still at work.

use std::io;
use std::path::PathBuf;

use serde::Deserialize;

use super::call::RustcCall;
use super::crate_note::{CrateNote, Reachable};
use super::dep_info::DepInfo;
use super::remap::Remap;
use super::sources::SourceFacts;
use crate::cache::capture;
use crate::cache::folders::Folders;

/// The compiler's announcement of a file that it has written.
#[derive(Deserialize)]
struct Artifact {
    artifact: PathBuf,
    emit: String,
}

/// What is known once the compiler has read the whole crate.
pub(super) struct Expanded {
    pub(super) dep_info: DepInfo,
    pub(super) sources: SourceFacts,
    pub(super) note: CrateNote,
}

pub(super) struct MessageRelay<'a> {
    call: &'a RustcCall,
    folders: &'a Folders,
    remap: Remap<'a>,
    reachable: &'a Reachable,
    plain_paths: Vec<(String, &'a str)>,
    pub(super) expanded: Option<Expanded>,
    /// Whether the crate has to be compiled again with other arguments. Cargo then hears no more of this try.
    pub(super) must_repeat: bool,
    pub(super) metadata: Option<PathBuf>,
    /// The libraries and programs.
    pub(super) linked: Vec<PathBuf>,
    pub(super) has_warnings: bool,
    /// Why the metadata could not be finished.
    pub(super) failure: Option<io::Error>,
}

impl Expanded {
    pub(super) fn new(dep_info: DepInfo, call: &RustcCall, reachable: &Reachable, folders: &Folders) -> Self {
        let sources = SourceFacts::gather(&dep_info, &call.cwd);
        let note = CrateNote::new(call, reachable.clone(), &sources, folders);
        Self { dep_info, sources, note }
    }
}

impl<'a> MessageRelay<'a> {
    pub(super) fn new(
        call: &'a RustcCall,
        folders: &'a Folders,
        remap: Remap<'a>,
        reachable: &'a Reachable,
    ) -> Self {
        Self {
            call,
            folders,
            remap,
            reachable,
            plain_paths: remap.plain_paths(),
            expanded: None,
            must_repeat: false,
            metadata: None,
            linked: Vec::new(),
            has_warnings: false,
            failure: None,
        }
    }

    /// Takes in a line of the compiler's stderr, gives it plain paths, and passes it on.
    pub(super) fn relay(&mut self, line: &mut Vec<u8>) {
        match serde_json::from_slice::<Artifact>(line) {
            Ok(artifact) => self.handle_artifact(artifact),
            Err(_) => {
                self.has_warnings = true;
                if let Ok(text) = str::from_utf8(line) {
                    let make_plain =
                        |text: String, (padded, plain): &(String, &str)| text.replace(padded, plain);
                    *line = self.plain_paths.iter().fold(text.to_owned(), make_plain).into_bytes();
                }
            }
        }
        if !self.must_repeat {
            capture::pass_on(io::stderr(), line);
        }
    }

    fn handle_artifact(&mut self, Artifact { artifact, emit }: Artifact) {
        match emit.as_str() {
            "dep-info" => {
                let Ok(dep_info) = DepInfo::read(&artifact) else { return };
                let expanded = Expanded::new(dep_info, self.call, self.reachable, self.folders);
                self.must_repeat = self.remap.would_change_program(&expanded.dep_info, &expanded.sources);
                self.expanded = Some(expanded);
            }
            "metadata" => {
                self.failure = self.remap.fill_in(&artifact).err();
                if let Some(expanded) = &self.expanded {
                    expanded.note.attach_to(&artifact, self.folders);
                }
                self.metadata = Some(artifact);
            }
            "link" => self.linked.push(artifact),
            _ => {}
        }
    }
}
