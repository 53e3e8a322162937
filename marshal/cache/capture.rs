//! Runs a unit's command, passes on what it prints, and keeps a copy.

use std::io::{self, BufRead, BufReader, PipeReader, Write};
use std::process::Command;

use super::folders::{Folders, PortableText};
use super::inputs::UnitInputs;
use super::miss::Miss;
use crate::model::milliseconds;
use crate::process::child::Exit;
use crate::process::trace::{self, Watcher};

/// A unit that prints more than this is not stored.
const MAX_STORED_BYTES: usize = 16 << 20;

/// How a unit's command ended, and what it printed.
pub(super) struct Captured {
    pub(super) exit: Exit,
    stdout: Vec<u8>,
    stderr: Vec<u8>,
}

/// Runs the command. `on_stderr` gets each line of its stderr, which it must pass on, and may change before it is
/// kept. Its stdout is only kept, since the caller may yet discard the run.
pub(super) fn run(
    command: Command,
    watcher: Option<&mut dyn Watcher>,
    on_stderr: impl FnMut(&mut Vec<u8>) + Send,
) -> io::Result<Captured> {
    let (stdout_reader, stdout_writer) = io::pipe()?;
    let (stderr_reader, stderr_writer) = io::pipe()?;
    std::thread::scope(move |scope| {
        let stdout =
            std::thread::Builder::new().spawn_scoped(scope, move || read_lines(stdout_reader, |_| {}))?;
        let stderr =
            std::thread::Builder::new().spawn_scoped(scope, move || read_lines(stderr_reader, on_stderr))?;
        let exit = trace::run(command, [stdout_writer, stderr_writer], watcher)?;
        let [stdout, stderr] = [stdout, stderr].map(|thread| thread.join().unwrap_or_default());
        Ok(Captured { exit, stdout, stderr })
    })
}

/// Writes to cargo. An error is ignored, since it means that cargo is gone.
pub(super) fn pass_on(mut stream: impl Write, bytes: &[u8]) {
    let _ = stream.write_all(bytes).and_then(|()| stream.flush());
}

fn read_lines(pipe: PipeReader, mut on_line: impl FnMut(&mut Vec<u8>)) -> Vec<u8> {
    let mut reader = BufReader::new(pipe);
    let (mut kept, mut line) = (Vec::new(), Vec::new());
    while reader.read_until(b'\n', &mut line).is_ok_and(|length| length > 0) {
        on_line(&mut line);
        kept.append(&mut line);
    }
    kept
}

impl Captured {
    pub(super) fn pass_on_stdout(&self) {
        pass_on(io::stdout(), &self.stdout);
    }

    pub(super) fn cpu_ms(&self) -> u64 {
        milliseconds(self.exit.cpu)
    }

    /// Returns stdout and stderr for the store. If either names the worktree in a way that cannot be replaced, that
    /// is noted in the `inputs`.
    pub(super) fn portable_text(
        &self,
        folders: &Folders,
        inputs: &mut UnitInputs,
    ) -> Result<(PortableText, PortableText), Miss> {
        let mut portable = |bytes: &[u8]| {
            let text = str::from_utf8(bytes)
                .ok()
                .filter(|text| text.len() <= MAX_STORED_BYTES && !text.contains('\0'));
            let text =
                folders.portable(text.ok_or_else(|| io::Error::other("it printed too much, or not text"))?);
            inputs.uses_worktree_path |= folders.are_named_in(text.as_str());
            Ok::<_, Miss>(text)
        };
        Ok((portable(&self.stdout)?, portable(&self.stderr)?))
    }
}
