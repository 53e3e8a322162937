//! The inputs of a compile that only its command line can give.

use std::ffi::OsString;
use std::io;
use std::process::{Command, Stdio};

use crate::process::signals;

/// A build script has the default, and none of these inputs.
#[derive(Default)]
pub(crate) struct CompilerCall {
    pub(crate) message_format: String,
    /// The command line of the compile, without the options that make it write files.
    pub(crate) words: Vec<OsString>,
}

impl CompilerCall {
    /// Has the compiler run the crate's macros, and returns a hash of the code that results.
    ///
    /// The option for this is unstable. If a compiler lacks it, the call fails and the crate is not reused.
    pub(super) fn hash_expansion(&self) -> io::Result<blake3::Hash> {
        let failure = || io::Error::other("the compiler cannot show the output of its macros");
        let (program, arguments) = self.words.split_first().ok_or_else(failure)?;
        let mut command = Command::new(program);
        command.args(arguments).arg("-Zunpretty=expanded").env("RUSTC_BOOTSTRAP", "1");
        // Cargo's jobserver may be gone by now.
        command.env_remove("CARGO_MAKEFLAGS");
        signals::restore_for(&mut command);
        let output = command.stdin(Stdio::null()).stderr(Stdio::null()).output()?;
        if output.status.success() && !output.stdout.is_empty() {
            Ok(blake3::hash(&output.stdout))
        } else {
            Err(failure())
        }
    }
}
