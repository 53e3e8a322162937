//! Which compiler a call uses.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde::{Deserialize, Serialize};

use crate::cache::folders::Folders;
use crate::cache::memo::{self, Memo};
use crate::model::Digest;
use crate::process::lookup;

/// From this version on, a library's relative source paths stay relative in the crates that are built on it.
const FIRST_TO_KEEP_RELATIVE_PATHS: u32 = 95;
/// Parts of the names of the platforms whose programs are ELF files.
const ELF_PLATFORMS: [&str; 5] = ["-linux-", "bsd", "-none", "-illumos", "-elf"];

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Toolchain {
    /// What `rustc -vV` prints.
    version: String,
    pub(super) sysroot: PathBuf,
    /// Whether the program is the toolchain's own or rustup's proxy, and not a script that may add to the call.
    pub(super) is_standard: bool,
    /// What chose the toolchain, and the state of its files.
    selection: Digest,
}

impl Memo for Toolchain {
    const TOPIC: &str = "toolchain";
}

impl Toolchain {
    /// Returns `None` if the compiler does not answer.
    pub(super) fn of(rustc: &Path, folders: &Folders) -> Option<Self> {
        let program = lookup::on_own_path(rustc.as_os_str())?;
        let is_current = |known: &Self| known.selection == selection(&known.sysroot);
        if let Some(known) = memo::recall(folders, &program).filter(is_current) {
            return Some(known);
        }
        let ask = |question| {
            let mut command = Command::new(&program);
            command.arg(question).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()
        };
        let [version, sysroot] = [ask("-vV"), ask("--print=sysroot")].map(|child| {
            let output = child.ok()?.wait_with_output().ok().filter(|output| output.status.success())?;
            String::from_utf8(output.stdout).ok()
        });
        let sysroot = PathBuf::from(sysroot?.trim_end());
        let identity = |file: &Path| file.metadata().ok().map(|found| (found.dev(), found.ino()));
        let is_standard = [sysroot.join("bin/rustc"), program.with_file_name("rustup")]
            .iter()
            .any(|standard| identity(standard) == identity(&program));
        let toolchain = Self { version: version?, selection: selection(&sysroot), sysroot, is_standard };
        memo::remember(folders, &program, toolchain.clone());
        Some(toolchain)
    }

    pub(super) fn digest(&self) -> Digest {
        Digest::from_parts([self.version.as_bytes(), files_version(&self.sysroot).as_bytes()])
    }

    pub(super) fn host(&self) -> &str {
        self.field("host: ")
    }

    /// Whether programs for the `target`, or else for this machine, are ELF files.
    pub(super) fn makes_elf(&self, target: Option<&str>) -> bool {
        let platform = target.unwrap_or(self.host());
        !platform.starts_with("wasm") && ELF_PLATFORMS.iter().any(|part| platform.contains(part))
    }

    pub(super) fn keeps_relative_paths(&self) -> bool {
        let minor = self.field("release: ").split('.').nth(1).and_then(|minor| minor.parse::<u32>().ok());
        minor >= Some(FIRST_TO_KEEP_RELATIVE_PATHS)
    }

    fn field(&self, start: &str) -> &str {
        self.version.lines().find_map(|line| line.strip_prefix(start)).unwrap_or_default()
    }
}

fn selection(sysroot: &Path) -> Digest {
    let chosen = std::env::var_os("RUSTUP_TOOLCHAIN").unwrap_or_default();
    Digest::from_parts([chosen.as_encoded_bytes(), files_version(sysroot).as_bytes()])
}

/// A toolchain that is built locally keeps its version when it is built again. The standard library's source counts
/// too, because debug information names it if it is installed.
fn files_version(sysroot: &Path) -> Digest {
    let compiler = memo::version_now(&sysroot.join("bin/rustc")).unwrap_or_default();
    let has_source = sysroot.join("lib/rustlib/src").exists();
    Digest::from_parts([sysroot.as_os_str().as_encoded_bytes(), compiler.as_bytes(), &[u8::from(has_source)]])
}
