//! The controlling terminal, which a command may take over, change, and leave in any state.

use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::time::Duration;

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::sys::signal::killpg;
use nix::sys::termios::{LocalFlags, SetArg, Termios, tcgetattr, tcsetattr};
use nix::unistd::{Pid, getpgrp, tcgetpgrp, tcsetpgrp};

use crate::sys::lineage::lineage;
use crate::sys::process_info::ProcessState;
use crate::sys::stdio::even_in_background;
use crate::sys::{Backoff, platform};

/// How long a terminal gets to begin its answer, and to go on with it.
const FIRST_BYTE_WAIT: Duration = Duration::from_secs(1);
const NEXT_BYTE_WAIT: Duration = Duration::from_millis(20);
/// The terminal is read again and again, because `poll` cannot wait for `/dev/tty` on macOS.
const READ_PAUSES: Backoff = Backoff::fixed(Duration::from_millis(2));
const MAX_ANSWER_BYTES: usize = 1024;

pub(crate) struct Terminal {
    device: File,
    /// The modes to restore. This is `None` if another program was in charge of them.
    saved: Option<Modes>,
}

struct Modes {
    settings: Termios,
    /// The file status flags of stdin, which it shares with stdout and stderr. Node makes it non-blocking.
    flags: Option<OFlag>,
}

/// The input mode that a command left the terminal in.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum LeftIn {
    LineMode,
    /// Single keys are read, as by a program that takes over the screen.
    KeyMode,
}

impl Terminal {
    /// Opens the terminal and saves its modes. Returns `None` if there is no terminal.
    pub(crate) fn open() -> Option<Self> {
        let device = File::options().read(true).custom_flags(nix::libc::O_NONBLOCK).open("/dev/tty").ok()?;
        let mut terminal = Self { device, saved: None };
        // In the background the modes are the shell's, and in a pipeline they may be a pager's.
        let are_ours =
            |settings: &Termios| terminal.is_ours() && (reads_lines(settings) || io::stdout().is_terminal());
        let settings = tcgetattr(&terminal.device).ok().filter(are_ours);
        let flags = fcntl(io::stdin(), FcntlArg::F_GETFL).ok().map(OFlag::from_bits_retain);
        terminal.saved = settings.map(|settings| Modes { settings, flags });
        Some(terminal)
    }

    /// Whether marshal's process group is in the foreground.
    pub(crate) fn is_ours(&self) -> bool {
        self.foreground_is(getpgrp())
    }

    pub(crate) fn foreground_is(&self, group: Pid) -> bool {
        tcgetpgrp(&self.device) == Ok(group)
    }

    pub(crate) fn give_to(&self, group: Pid) {
        let _ = even_in_background(|| tcsetpgrp(&self.device, group));
    }

    /// Takes the foreground back from a `command` that has ended, or from a process group that is gone.
    pub(crate) fn take_back(&self, command: Pid) {
        let Ok(group) = tcgetpgrp(&self.device) else { return };
        let is_abandoned = self.saved.is_some() && killpg(group, None) == Err(Errno::ESRCH);
        if group == command || is_abandoned {
            self.give_to(getpgrp());
        }
    }

    /// Restores the saved modes. Returns `None` if the terminal is not marshal's to change.
    pub(crate) fn restore(&self) -> Option<LeftIn> {
        let Modes { settings, flags } = self.saved.as_ref()?;
        if !self.is_ours() || is_shared() {
            return None;
        }
        let left = tcgetattr(&self.device).ok()?;
        tcsetattr(&self.device, SetArg::TCSANOW, settings).ok()?;
        let _ = flags.map(|flags| fcntl(io::stdin(), FcntlArg::F_SETFL(flags)));
        Some(if reads_lines(settings) && !reads_lines(&left) { LeftIn::KeyMode } else { LeftIn::LineMode })
    }

    /// Has `ask` write a query, and returns the terminal's answer. The answer is empty if some program has
    /// set the terminal up to read it itself.
    pub(crate) fn answer_to(&self, ask: impl FnOnce()) -> Vec<u8> {
        let before = tcgetattr(&self.device).ok().filter(|before| reads_lines(before) && self.is_ours());
        let Some(before) = before else {
            ask();
            return Vec::new();
        };
        let mut listening = before.clone();
        listening.local_flags.remove(LocalFlags::ICANON | LocalFlags::ECHO);
        let _ = tcsetattr(&self.device, SetArg::TCSANOW, &listening);
        ask();
        let mut answer = Vec::new();
        let mut bytes = [0; 256];
        let mut pauses = READ_PAUSES.within(FIRST_BYTE_WAIT);
        while answer.len() < MAX_ANSWER_BYTES {
            if let Ok(length @ 1..) = (&self.device).read(&mut bytes) {
                answer.extend(&bytes[..length]);
                pauses = READ_PAUSES.within(NEXT_BYTE_WAIT);
            } else if !pauses.sleep() {
                break;
            }
        }
        let _ = tcsetattr(&self.device, SetArg::TCSANOW, &before);
        answer
    }
}

/// Whether a pager or an editor beside marshal may be the one that has changed the modes.
fn is_shared() -> bool {
    if io::stdout().is_terminal() {
        return false;
    }
    let callers: Vec<Pid> = lineage().collect();
    let mut others = platform::pids().filter(|pid| !callers.contains(pid)).filter_map(platform::process);
    others.any(|process| {
        process.group == getpgrp() && process.state != ProcessState::Ended && process.follows_window_size
    })
}

fn reads_lines(settings: &Termios) -> bool {
    settings.local_flags.contains(LocalFlags::ICANON)
}

/// The queries in a command's output that a terminal answers: for the cursor's position, for the
/// window's size, for what kind of terminal it is, and for its colours.
pub(crate) fn queries(output: &[u8]) -> impl Iterator<Item = &'static [u8]> {
    const QUERIES: [&[u8]; 12] = [
        b"\x1b[6n",
        b"\x1b[5n",
        b"\x1b[c",
        b"\x1b[0c",
        b"\x1b[>c",
        b"\x1b[?u",
        b"\x1b[14t",
        b"\x1b[18t",
        b"\x1b]10;?\x07",
        b"\x1b]10;?\x1b\\",
        b"\x1b]11;?\x07",
        b"\x1b]11;?\x1b\\",
    ];

    let escapes = (0..output.len()).filter(|&index| output[index] == 0x1b);
    escapes.filter_map(|start| QUERIES.into_iter().find(|query| output[start..].starts_with(query)))
}
