//! A pseudo-terminal with an emulated screen, for tests of what a person sees.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::process::{Child, ExitStatus};
use std::sync::{Arc, Mutex};

use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::libc;
use nix::pty::{Winsize, openpty};
use nix::sys::signal::{Signal, killpg};
use nix::sys::termios::LocalFlags;
use nix::unistd::Pid;

use super::{World, eventually};

/// The screen is tall enough that nothing scrolls away.
const ROWS: u16 = 100;
const CURSOR_POSITION_QUERY: &[u8] = b"\x1b[6n";

/// A command that runs on a terminal of its own.
pub struct Terminal {
    child: Child,
    keyboard: File,
    screen: Arc<Mutex<vt100::Parser>>,
}

impl Terminal {
    pub fn open(world: &World, columns: u16, line: &str) -> Self {
        let pair =
            openpty(&Winsize { ws_row: ROWS, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 }, None).unwrap();
        for end in [&pair.master, &pair.slave] {
            fcntl(end, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC)).unwrap();
        }
        let words = shlex::split(line).unwrap();
        let mut command = world.command(&words[0]);
        command.args(&words[1..]).envs([("TERM", "xterm"), ("PS1", "ready> "), ("HISTFILE", "/dev/null")]);
        command
            .stdin(pair.slave.try_clone().unwrap())
            .stdout(pair.slave.try_clone().unwrap())
            .stderr(pair.slave);
        let take_terminal = || {
            nix::unistd::setsid()?;
            // SAFETY: the request takes an integer.
            unsafe { libc::ioctl(0, libc::TIOCSCTTY as _, 0) };
            Ok(())
        };
        // SAFETY: both calls are safe after a fork.
        let child = unsafe { command.pre_exec(take_terminal) }.spawn().unwrap();

        let keyboard = File::from(pair.master);
        let [height, width] = [ROWS, columns].map(|cells| cells.try_into().unwrap());
        let screen = Arc::new(Mutex::new(vt100::Parser::new(height, width, 0)));
        let mut output = keyboard.try_clone().unwrap();
        let shared_screen = screen.clone();
        std::thread::spawn(move || {
            let mut bytes = [0; 4096];
            while let Ok(length @ 1..) = output.read(&mut bytes) {
                let mut parser = shared_screen.lock().unwrap();
                for piece in bytes[..length].split_inclusive(|&byte| byte == b'n') {
                    parser.process(piece);
                    if piece.ends_with(CURSOR_POSITION_QUERY) {
                        let (row, column) = parser.screen().cursor_position();
                        let _ = output.write_all(format!("\x1b[{};{}R", row + 1, column + 1).as_bytes());
                    }
                }
            }
        });
        Self { child, keyboard, screen }
    }

    pub fn press(&self, keys: &str) {
        (&self.keyboard).write_all(keys.as_bytes()).unwrap();
    }

    /// Tells the programs on the terminal of a new width. The screen's contents stay as they are.
    pub fn resize(&self, columns: u16) {
        self.resize_both(ROWS, columns);
    }

    pub fn resize_both(&self, rows: u16, columns: u16) {
        let size = Winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 };
        // SAFETY: the request takes a pointer to one `winsize`.
        assert_eq!(unsafe { libc::ioctl(self.keyboard.as_raw_fd(), libc::TIOCSWINSZ, &raw const size) }, 0);
    }

    /// Whether the main screen is shown, with a cursor, and typed lines are echoed.
    pub fn is_in_order(&self) -> bool {
        let modes = nix::sys::termios::tcgetattr(&self.keyboard).unwrap().local_flags;
        let has_main_screen = !self.screen.lock().unwrap().screen().alternate_screen();
        has_main_screen && !self.hides_cursor() && modes.contains(LocalFlags::ICANON | LocalFlags::ECHO)
    }

    /// Whether the screen has any colour or other style.
    pub fn has_styles(&self) -> bool {
        let codes = self.screen.lock().unwrap().screen().contents_formatted();
        codes.split("\x1b[").any(|code| {
            code.trim_start_matches(|c| "0123456789;".contains(c)).starts_with('m') && !code.starts_with('m')
        })
    }

    pub fn hides_cursor(&self) -> bool {
        self.screen.lock().unwrap().screen().hide_cursor()
    }

    /// Waits until the words are on the screen, and returns its rows.
    #[track_caller]
    pub fn shows(&self, words: &str) -> Vec<String> {
        eventually(&format!("the screen shows {words:?}"), || {
            let rows = self.rows();
            rows.join("\n").contains(words).then_some(rows)
        })
    }

    pub fn rows(&self) -> Vec<String> {
        let parser = self.screen.lock().unwrap();
        let rows: Vec<String> =
            parser.screen().rows(0, u16::MAX).map(|row| row.trim_end().to_owned()).collect();
        rows.join("\n").trim_end().lines().map(str::to_owned).collect()
    }

    /// Checks that the cursor is visible, and returns its row and column.
    pub fn cursor(&self) -> (u16, u16) {
        let parser = self.screen.lock().unwrap();
        assert!(!parser.screen().hide_cursor());
        parser.screen().cursor_position()
    }

    #[track_caller]
    pub fn finish(&mut self) -> ExitStatus {
        eventually("the command ends", || self.child.try_wait().unwrap())
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("the screen:\n{}", self.rows().join("\n"));
        }
        if self.child.try_wait().unwrap().is_none() {
            let _ = killpg(Pid::from_raw(self.child.id() as i32), Signal::SIGKILL);
            let _ = self.child.wait();
        }
    }
}
